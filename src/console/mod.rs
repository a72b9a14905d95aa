//! The operator's console. Its pages are rendered on the server, from the same `ops` that the
//! command line and the API use.
//!
//! `console` may use `api`, `ops` and everything below them. It does not use `cli`.
//!
//! Handling a request:
//! - `security`: refuses forms from other sites, and sets the security headers
//! - `session`: who is signed in
//! - `fields`: reads a query or a form
//! - `error`: the error page
//! - `pages/`: a file for each page
//!
//! Handling a form:
//! - `posted_form`: receives it. `refused_form`, `sign_in_form`: give it back if it did nothing
//! - `saved_page`: the page that it redirects to
//! - `act`: the handler of an action's two steps
//! - `action`: previews or applies an action. `action_run`: applies it to many rows, with progress
//!
//! What the pages are made of:
//! - `document`: the HTML document
//! - `navigation`: the navigation bar
//! - `action_kind`: the actions, with their labels and risks
//! - `action_forms`: the buttons that start an action
//! - `correction`, `diff`: a correction to an archived message, and what it changes
//! - `lists`: filters and paging
//! - `parts`: links, badges and other small components
//! - `text`: formats text, times and numbers
//! - `advice`: names a button in place of a command
//! - `charts`: the overview's charts
//! - `assets/`: the styles, the script and the icon

mod act;
mod action;
mod action_forms;
mod action_kind;
mod action_run;
mod advice;
mod charts;
mod correction;
mod diff;
mod document;
mod error;
mod fields;
mod lists;
mod navigation;
mod pages;
mod parts;
mod posted_form;
mod refused_form;
mod saved_page;
mod security;
mod session;
mod sign_in_form;
mod text;

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header},
    middleware,
    response::Redirect,
    routing::{get, post},
};

use self::error::ErrorPage;
use crate::engine::Gateway;

const STYLES: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/pages.css"),
    include_str!("assets/widths.css"),
);

pub fn router() -> Router<Arc<Gateway>> {
    let asset = |media_type: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, media_type)], text))
    };
    let home = || get(async || Redirect::to("/console"));
    let not_found = async || ErrorPage::new(StatusCode::NOT_FOUND, "there is no such page");
    Router::new()
        .route("/", home())
        .route("/console/", home())
        .route("/console", get(pages::overview::show))
        .route("/console/triage", get(pages::triage::show))
        .route("/console/alert", get(pages::alert::show))
        .route("/console/runbooks/{name}", get(pages::runbook::show))
        .route("/console/mine", get(pages::search::mine))
        .route("/console/campaigns", get(pages::campaigns::show))
        .route("/console/action", get(pages::saved::show))
        .route("/console/search", get(pages::search::show))
        .route("/console/notification", get(pages::notification::show))
        .route("/console/archive", get(pages::archive::list))
        .route("/console/entry", get(pages::archive::show))
        .route("/console/approvals", get(pages::approvals::show))
        .route(
            "/console/suppressions",
            get(pages::suppressions::show).post(pages::suppressions::submit),
        )
        .route("/console/log", get(pages::log::show))
        .route("/console/act", home().post(act::submit))
        .route("/console/cancel", get(pages::cancel::show).post(pages::cancel::submit))
        .route("/console/sign-in", get(pages::sign_in::show).post(pages::sign_in::submit))
        .route("/console/sign-out", post(pages::sign_in::sign_out))
        .route("/console/console.css", asset("text/css", STYLES))
        .route("/console/console.js", asset("text/javascript", include_str!("assets/console.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/console/{*unknown}", get(not_found))
        .route_layer(middleware::from_fn(security::guard))
}
