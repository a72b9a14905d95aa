//! `POST /v1/callbacks/{vendor}`. Each vendor authenticates in its own way, so the API's key, Host
//! and Origin checks do not apply.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::StatusCode,
    routing::post,
};

use super::{body, problem::Problem, state::GatewayState};
use crate::{
    engine::{CallbackOutcome, Gateway},
    providers::{CallbackRequest, REPLY_LIMIT},
};

pub const PATH: &str = "/v1/callbacks/{vendor}";

pub fn router() -> Router<Arc<Gateway>> {
    let wrong_method =
        async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, "a callback is a POST");
    Router::new().route(PATH, post(receive).fallback(wrong_method))
}

/// Answers 200 only after the commit. The reply has no body, which every vendor accepts.
async fn receive(State(gateway): GatewayState, request: Request) -> Result<StatusCode, Problem> {
    let (parts, body) = request.into_parts();
    let name = parts.uri.path().rsplit('/').next().and_then(|name| name.parse().ok());
    let config = gateway.config();
    let vendor = name.and_then(|name| config.vendors.get(&name));
    let vendor = vendor.filter(|vendor| vendor.callback_verifier.is_some()).ok_or_else(|| {
        Problem::new(
            StatusCode::NOT_FOUND,
            "no vendor of that name has callbacks; see `didsend vendor list`",
        )
    })?;
    let body = body::read(body, REPLY_LIMIT, "a callback", &body::CALLBACK_BUDGET).await?;
    let callback =
        CallbackRequest { headers: &parts.headers, query: parts.uri.query(), body: &body };
    match gateway.receive_callback(vendor, &callback).await? {
        CallbackOutcome::Matched | CallbackOutcome::Kept | CallbackOutcome::Ignored => {
            Ok(StatusCode::OK)
        }
        CallbackOutcome::Unreadable => Err(Problem::new(
            StatusCode::BAD_REQUEST,
            "this is not a status callback of that vendor's",
        )),
        CallbackOutcome::Unchecked => Err(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the vendor could not be reached to check this callback; post it again",
        )),
        // This is not a 403, because some vendors never try again after a 403.
        CallbackOutcome::Forged => Err(Problem::new(
            StatusCode::UNAUTHORIZED,
            "this callback's credentials or signature do not fit the vendor's config",
        )),
    }
}
