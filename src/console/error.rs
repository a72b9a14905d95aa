//! The error that every handler returns, and the page that shows it.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use maud::html;

use super::{document::document, text::sentence};
use crate::{api::Problem, ledger::LedgerError, ops::OpError};

pub type Result<T, E = ErrorPage> = std::result::Result<T, E>;

/// An error page. It has the same status and text that the API would give for the error.
pub struct ErrorPage(pub Problem);

impl ErrorPage {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self(Problem::new(status, detail))
    }
}

impl From<Problem> for ErrorPage {
    fn from(problem: Problem) -> Self {
        Self(problem)
    }
}

impl From<OpError> for ErrorPage {
    fn from(error: OpError) -> Self {
        Self(error.into())
    }
}

impl From<LedgerError> for ErrorPage {
    fn from(error: LedgerError) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let Problem { title, detail, .. } = &self.0;
        let content = html! {
            section.card.narrow {
                h1 { (title) }
                p #trouble { (sentence(detail)) }
                p { a href="/console" { "Go to the overview" } }
            }
        };
        (self.0.status_code(), document(title, html! {}, content)).into_response()
    }
}
