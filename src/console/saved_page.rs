//! The pages that a form leads to. Every POST ends in a redirect to one of them, so that reloading a
//! page or going back never posts a form again. They are kept in the ledger, because the redirect
//! may reach another gateway.

use std::time::Duration;

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use maud::Markup;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{
    error::{ErrorPage, Result},
    fields::Fields,
    parts::page_url,
};
use crate::{
    model::Time,
    ops::{
        Ops,
        notifications::cancel_all::CancelReport,
        resource::{ItemResult, Target},
        suppressions::ImportReport,
    },
};

/// A saved value may hold a recipient or a corrected message, so it is not kept for long.
const LIFETIME: Duration = Duration::from_secs(2 * 3600);

#[derive(Serialize, Deserialize)]
pub enum SavedPage {
    /// Holds the form that started the action.
    Confirmation(Fields),
    Progress(Progress),
    Cancelled {
        report: CancelReport,
        back_url: String,
    },
    Imported(ImportReport),
    Refused(RefusedForm),
}

/// How far a confirmed action has come.
#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    /// The form that confirmed it, without its rows.
    pub form: Fields,
    pub total: usize,
    pub done: usize,
    pub refused: usize,
    /// The first of the rows that were refused.
    pub refusals: Vec<ItemResult<String>>,
    /// The first of the rows that were done.
    pub results: Vec<ItemResult<String>>,
    /// If the run ended early, the first of the rows that it did not reach.
    pub unreached: Vec<Target<String>>,
    pub status: RunStatus,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum RunStatus {
    Running {
        reported_at: Time,
    },
    Finished,
    /// It ended before its last row. The text says why.
    Stopped(String),
}

/// A form that did nothing, and can be sent again.
#[derive(Serialize, Deserialize)]
pub struct RefusedForm {
    pub status: u16,
    pub why: String,
    pub path: String,
    pub form: Fields,
}

/// Names a saved value. Only the operator who saved it can load it.
#[derive(Clone, Copy)]
pub struct SavedId(pub Uuid);

impl SavedId {
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }

    /// The ID of another value that belongs with this one.
    pub fn related(self, purpose: &str) -> Self {
        Self(Uuid::new_v5(&self.0, purpose.as_bytes()))
    }

    fn name(self, ops: &Ops) -> String {
        format!("saved/{}/{}", ops.principal.actor.0, self.0)
    }

    pub async fn save(self, ops: &Ops, value: &impl Serialize) -> Result<()> {
        let json = serde_json::json!(value).to_string();
        Ok(ops
            .ledger
            .put_console_state(&self.name(ops), &json, ops.ledger.now() + LIFETIME)
            .await?)
    }

    pub async fn find<T: DeserializeOwned>(self, ops: &Ops) -> Result<Option<T>> {
        let json = ops.ledger.console_state(&self.name(ops)).await?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    pub async fn load<T: DeserializeOwned>(self, ops: &Ops) -> Result<T> {
        let why = "this page is over two hours old, or is another operator's; the Log has all that was done";
        self.find(ops).await?.ok_or_else(|| ErrorPage::new(StatusCode::NOT_FOUND, why))
    }

    /// For a confirmation, the ID of its result. So a confirmation can be used only once.
    pub fn result(self) -> Self {
        self.related("result")
    }

    pub async fn exists(self, ops: &Ops) -> Result<bool> {
        Ok(ops.ledger.console_state(&self.name(ops)).await?.is_some())
    }

    pub fn url(self) -> String {
        page_url("action", [("id", self.0.to_string().as_str())])
    }

    pub fn redirect(self) -> Response {
        Redirect::to(&self.url()).into_response()
    }
}

impl SavedPage {
    /// For the result of work that is already done. If it cannot be saved, `page` is shown at once,
    /// because an error would say that nothing was done.
    pub async fn redirect_or_show(&self, ops: &Ops, page: Markup) -> Response {
        self.save_and_redirect(ops).await.unwrap_or_else(|_| page.into_response())
    }

    pub async fn save_and_redirect(&self, ops: &Ops) -> Result<Response> {
        let id = SavedId::random();
        id.save(ops, self).await?;
        Ok(id.redirect())
    }
}
