//! Mailgun's events, which come in its webhooks and from its Events API.
//!
//! That API cannot filter by our key, so a lookup reads the first recipient's events, oldest first.
//! Mailgun has deprecated it, but documents no filter by recipient for the API that replaces it.

use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use crate::{
    model::{
        Callback, DeliveryReport, IdempotencyKey, LookupFault, Mailbox, VendorRecord,
        bare_message_id,
    },
    providers::{
        adapter::KEY_TAG,
        common::{json, mail},
        http::Endpoint,
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::Request,
    },
};

/// How far Mailgun's clock may be from the ledger's.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// `None` for an event that does not show a message of ours to be accepted.
pub fn read_event(event: &Value) -> Option<Callback> {
    let status = json::scalar_text(&event["event"])?;
    let delivery = match (status.as_str(), event["severity"].as_str(), event["reason"].as_str()) {
        ("accepted", ..) => DeliveryReport::PENDING,
        ("delivered" | "opened" | "clicked", ..) => DeliveryReport::DELIVERED,
        ("complained", ..) => DeliveryReport::COMPLAINT,
        ("unsubscribed", ..) => DeliveryReport::OPT_OUT,
        ("failed", _, Some("suppress-complaint")) => DeliveryReport::COMPLAINED_EARLIER,
        ("failed", _, Some("suppress-unsubscribe")) => DeliveryReport::OPTED_OUT_EARLIER,
        ("failed", Some("permanent"), Some("bounce" | "hardfail" | "suppress-bounce")) => {
            DeliveryReport::HARD_BOUNCE
        }
        // Mailgun has given up after hours of temporary failures.
        ("failed", Some("permanent"), Some("old")) => DeliveryReport::SOFT_BOUNCE,
        ("failed", Some("permanent"), _) | ("rejected", ..) => DeliveryReport::UNDELIVERED,
        ("failed", ..) => DeliveryReport::PENDING,
        _ => return None,
    };
    let message_id = json::message_id(&event["message"]["headers"]["message-id"]);
    let is_rejection = status == "rejected";
    let callback =
        Callback::new(key(event), message_id, status, delivery.about(event["recipient"].as_str()));
    Some(Callback { is_rejection, ..callback })
}

fn key(event: &Value) -> Option<IdempotencyKey> {
    json::idempotency_key(&event["user-variables"][KEY_TAG])
}

pub fn lookup_request(
    endpoint: &Endpoint,
    domain: &str,
    query: &LookupQuery,
    cursor: &LookupCursor,
) -> Option<Request> {
    if let Some(page) = &cursor.token {
        return Some(endpoint.request(Method::GET, &["v3", domain, "events", page], &[]));
    }
    let address = Mailbox::parse(query.message.to.first())?.ascii_domain_address();
    let filter = match query.id_to_ask_by() {
        Some(id) => ("message-id", bare_message_id(id)),
        None => ("recipient", &*address),
    };
    let begin = ((query.period.0 - CLOCK_SKEW).millis() / 1000).to_string();
    let parameters = [("begin", &*begin), ("ascending", "yes"), ("limit", "300"), filter];
    Some(endpoint.request(Method::GET, &["v3", domain, "events"], &parameters))
}

/// Every page links to a next one, so only an empty page ends the list.
pub fn read_lookup(
    query: &LookupQuery,
    cursor: &LookupCursor,
    body: &Value,
) -> Result<LookupPage, LookupFault> {
    let events = body["items"].as_array().ok_or(LookupFault::Unreadable)?;
    if events.is_empty() {
        let address = Mailbox::parse(query.message.to.first()).map_or("", |to| to.address);
        let is_exact = query.id_to_ask_by().is_some() || mail::is_searchable(address);
        return Ok(LookupPage::last((!is_exact).then_some(Err(LookupFault::InexactSearch))));
    }
    let mut page = LookupPage::last([]);
    for event in events {
        if !event["event"].is_string() {
            page.records.push(Err(LookupFault::Unreadable));
        } else if key(event) == Some(query.key) {
            page.records.push(read_record(event));
        }
    }
    if query.is_answered_by(&page) {
        return Ok(page);
    }
    // Only the link's last segment is used, so our credentials go to no other host.
    let link = body["paging"]["next"].as_str().and_then(|link| link.rsplit_once("/events/"));
    let token =
        link.and_then(|(_, token)| percent_encoding::percent_decode_str(token).decode_utf8().ok());
    let next = token.map(|token| Some(cursor.next_page(Some(token.into()))));
    page.followed_by(next.ok_or(LookupFault::NoNextPage))
}

/// A message has several events. One with no message ID would be counted as a second message, so
/// it is no evidence unless it is the event of the acceptance itself.
fn read_record(event: &Value) -> Result<VendorRecord, LookupFault> {
    match read_event(event) {
        Some(Callback { is_rejection: true, .. }) | None => Err(LookupFault::UnknownStatusWord),
        Some(Callback { message_id: None, status, .. }) if status != "accepted" => {
            Err(LookupFault::Unreadable)
        }
        Some(Callback { message_id, delivery, .. }) => {
            Ok(VendorRecord::Accepted { message_id, delivery })
        }
    }
}
