//! The handlers for every action's form. An action takes two POSTs: the first leads to a page that
//! shows what it would do, and the second, whose `confirmed` field has that page's ID, does it.

use std::sync::Arc;

use axum::{extract::State, response::Response};

use super::{
    action::{ParsedAction, read_targets},
    action_run,
    error::Result,
    pages::selection::Selection,
    posted_form::PostedForm,
    saved_page::{SavedId, SavedPage},
};
use crate::engine::Gateway;

pub async fn submit(State(gateway): State<Arc<Gateway>>, posted: PostedForm) -> Response {
    let handled = match (posted.form.text("stop"), posted.form.text("confirmed")) {
        (Some(_), _) => stop(&posted).await,
        (None, Some(_)) => apply(&gateway, &posted).await,
        (None, None) => review(&posted).await,
    };
    posted.answer(handled).await
}

async fn review(PostedForm { session, form, .. }: &PostedForm) -> Result<Response> {
    let mut form = form.clone().without(&["selection"]);
    if form.text("all_matching").is_some() {
        let id = SavedId::random();
        id.save(&session.ops, &Selection::of_every_match(&session.ops, &form).await?).await?;
        form = form.without(&["row"]).with("selection", id.0);
    } else {
        read_targets(&form)?;
    }
    SavedPage::Confirmation(form).save_and_redirect(&session.ops).await
}

async fn apply(
    gateway: &Gateway,
    PostedForm { session, form, .. }: &PostedForm,
) -> Result<Response> {
    let ops = &session.ops;
    let result = SavedId(form.require("confirmed")?).result();
    if result.exists(ops).await? {
        return Ok(result.redirect());
    }
    let targets = match form.get("selection")? {
        Some(id) => SavedId(id).load::<Selection>(ops).await?.targets,
        None => read_targets(form)?,
    };
    let action = ParsedAction::read(ops, form, &targets).await?;
    action_run::start(result, ops.clone(), action, targets, gateway.draining.clone()).await?;
    Ok(result.redirect())
}

async fn stop(PostedForm { session, form, .. }: &PostedForm) -> Result<Response> {
    let id = SavedId(form.require("stop")?);
    action_run::request_stop(&session.ops, id).await?;
    Ok(id.redirect())
}
