//! The operator's console: pages made on the server, from the same `ops` as the command line.

mod act;
mod charts;
mod diff;
mod fields;
mod frame;
mod pages;
mod parts;
mod session;
mod verb;

use std::sync::Arc;

use axum::{
    Router,
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Redirect, Response},
    routing::{get, post},
};

use self::frame::Trouble;
use crate::engine::Gateway;

/// No inline script or style, and nothing from elsewhere.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const STYLES: &str = concat!(
    include_str!("assets/base.css"),
    include_str!("assets/parts.css"),
    include_str!("assets/pages.css"),
    include_str!("assets/widths.css"),
);

type Result<T, E = Trouble> = std::result::Result<T, E>;

pub fn router() -> Router<Arc<Gateway>> {
    let asset = |media_type: &'static str, text: &'static str| {
        get(async move || ([(header::CONTENT_TYPE, media_type)], text))
    };
    let home = || get(async || Redirect::to("/console"));
    let lost = async || Trouble::new(StatusCode::NOT_FOUND, "there is no such page");
    Router::new()
        .route("/", home())
        .route("/console/", home())
        .route("/console", get(pages::overview::show))
        .route("/console/triage", get(pages::triage::show))
        .route("/console/search", get(pages::search::show))
        .route("/console/notification", get(pages::notification::show))
        .route("/console/archive", get(pages::archive::list))
        .route("/console/entry", get(pages::archive::show))
        .route("/console/approvals", get(pages::approvals::show))
        .route("/console/log", get(pages::log::show))
        .route("/console/act", home().post(act::take))
        .route("/console/cancel", get(pages::cancel::show).post(pages::cancel::submit))
        .route("/console/sign-in", get(pages::sign_in::show).post(pages::sign_in::submit))
        .route("/console/sign-out", post(pages::sign_in::sign_out))
        .route("/console/console.css", asset("text/css", STYLES))
        .route("/console/console.js", asset("text/javascript", include_str!("assets/console.js")))
        .route("/console/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/console/{*unknown}", get(lost))
        .route_layer(middleware::from_fn(guard))
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || is_from_here(request.headers()) {
        next.run(request).await
    } else {
        Trouble::new(StatusCode::FORBIDDEN, "another site sent this form, so nothing was done")
            .into_response()
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, it)| (name, HeaderValue::from_static(it))));
    response
}

/// Browsers send `Sec-Fetch-Site` only over HTTPS and on loopback, and `Origin` with every form.
fn is_from_here(headers: &HeaderMap) -> bool {
    let text = |name| headers.get(name).map(|it: &HeaderValue| it.to_str().unwrap_or_default());
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin" || site == "none",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|it| Some(it.1) == text("host"))
        }
        (None, None) => true,
    }
}
