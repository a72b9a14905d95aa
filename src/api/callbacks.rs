//! `POST /v1/callbacks/{vendor}`. Each vendor authenticates in its own way, so the API's key, Host
//! and Origin checks do not apply.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    routing::post,
};

use super::{Problem, Shared, body};
use crate::{
    engine::{Gateway, Heard},
    providers::{Incoming, REPLY_LIMIT},
};

pub const PATH: &str = "/v1/callbacks/{vendor}";

pub fn router() -> Router<Arc<Gateway>> {
    let wrong_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "a callback is a POST");
    Router::new().route(PATH, post(receive).fallback(wrong_method))
}

/// A 200 follows the commit. It has no body, which every vendor accepts.
async fn receive(State(gateway): Shared, request: Request) -> Result<StatusCode, Problem> {
    let (parts, body) = request.into_parts();
    let name = parts.uri.path().rsplit('/').next().and_then(|name| name.parse().ok());
    let config = gateway.config();
    let vendor = name.and_then(|name| config.vendors.get(&name));
    let vendor = vendor.filter(|vendor| vendor.lock.is_some()).ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            "no vendor of that name has callbacks; see `didsend vendor list`",
        )
    })?;
    let body = body::read(body, REPLY_LIMIT, "a callback", &body::CALLBACKS).await?;
    let incoming = Incoming { headers: &parts.headers, query: parts.uri.query(), body: &body };
    match gateway.hear(vendor, &incoming).await? {
        Heard::Matched | Heard::Kept | Heard::Ignored => Ok(StatusCode::OK),
        Heard::Unreadable => Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "this is not a status callback of that vendor's",
        )),
        // Not 403, after which Postmark would not try again.
        Heard::Forged => Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "this callback's credentials or signature do not fit the vendor's config",
        )),
    }
}
