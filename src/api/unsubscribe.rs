//! The unsubscribe link. Mail scanners open every link, so a GET only shows a page, and only a POST
//! acts. The POST comes from that page's button, or from a mail program's one-click button (RFC 8058).

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::get,
};
use maud::{DOCTYPE, Markup, html};

use super::state::GatewayState;
use crate::{
    engine::Gateway,
    intake::UNSUBSCRIBE_PATH,
    ledger::{ListMember, Publish, Suppression},
    model::{SuppressionReason, mask_recipient},
};

const STYLE: &str = "body{font:1.1rem/1.5 system-ui,sans-serif;max-width:30rem;margin:4rem auto;\
    padding:0 1rem}button{font:inherit;padding:.5rem 1.5rem}";

pub fn router() -> Router<Arc<Gateway>> {
    Router::new().route(&format!("{UNSUBSCRIBE_PATH}{{token}}"), get(show).post(unsubscribe))
}

fn member(gateway: &Gateway, uri: &Uri) -> Option<ListMember> {
    gateway.ledger.recipient_key().open(uri.path().rsplit('/').next()?)
}

async fn show(State(gateway): GatewayState, uri: Uri) -> Response {
    let Some(ListMember { list, address, .. }) = member(&gateway, &uri) else {
        return unknown_link();
    };
    let content = html! {
        p { "Stop sending " strong { (list) } " to " (mask_recipient(&address)) "?" }
        form method="post" { button name="List-Unsubscribe" value="One-Click" { "Unsubscribe" } }
    };
    page(StatusCode::OK, "Unsubscribe", content)
}

async fn unsubscribe(State(gateway): GatewayState, uri: Uri) -> Response {
    let Some(ListMember { tenant, list, address }) = member(&gateway, &uri) else {
        return unknown_link();
    };
    let entry = Suppression {
        list: Some(list.clone()),
        added_by: Some("the recipient".into()),
        ..gateway.ledger.new_suppression(&tenant, &address, SuppressionReason::Unsubscribe)
    };
    match gateway.ledger.add_suppressions(vec![entry], Publish::Yes, None).await {
        Ok(_) => {
            let content = html! {
                p { "You will get no more of " strong { (list) } ". Receipts and login codes still reach you." }
            };
            page(StatusCode::OK, "You are unsubscribed", content)
        }
        Err(_) => {
            let content = html! { p { "This could not be saved just now. Please try again in a few minutes." } };
            page(StatusCode::SERVICE_UNAVAILABLE, "You are not unsubscribed yet", content)
        }
    }
}

fn unknown_link() -> Response {
    let content =
        html! { p { "Part of it may be missing. Please open it again from the message." } };
    page(StatusCode::NOT_FOUND, "This link does not work", content)
}

fn page(status: StatusCode, title: &str, content: Markup) -> Response {
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
        ),
    ];
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="robots" content="noindex";
                title { (title) }
                style { (STYLE) }
            }
            body { h1 { (title) } (content) }
        }
    };
    (status, headers, document).into_response()
}
