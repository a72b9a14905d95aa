//! Searches SendGrid's Email Logs, which cannot be searched for our key.
//!
//! The first request lists what the first recipient was sent around the time of the call. Each
//! further request reads the details of one of those messages, where the custom arguments are.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::events::{accepted_status, message_id};
use crate::{
    model::{LookupFault, Mailbox, VendorRecord},
    providers::{
        adapter::KEY_TAG,
        common::{json, mail},
        http::Endpoint,
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::Request,
    },
};

/// The list has no further pages, so a full one may be missing ours.
const LIST_LIMIT: usize = 1000;
/// How far SendGrid's clock may be from the ledger's.
const CLOCK_SKEW: Duration = Duration::from_mins(5);

/// A cursor's token holds the IDs whose details are still to be read, with spaces between them.
pub fn request(endpoint: &Endpoint, query: &LookupQuery, cursor: &LookupCursor) -> Option<Request> {
    if let Some(ids) = &cursor.token {
        return Some(endpoint.request(Method::GET, &["v3", "logs", ids.split(' ').next()?], &[]));
    }
    let address = first_address(query)?;
    // How to escape a quote is not documented, so this uses the quote that the address lacks.
    let quote = ['\'', '"'].into_iter().find(|&quote| !address.contains([quote, '\\']))?;
    let [from, until] = [query.period.0 - CLOCK_SKEW, query.period.1 + CLOCK_SKEW]
        .map(|time| format!("TIMESTAMP \"{:.19}Z\"", time.to_string()));
    let search = format!(
        "to_email = {quote}{address}{quote} AND sg_message_id_created_at >= {from} AND \
         sg_message_id_created_at <= {until}"
    );
    Some(endpoint.post_json(&["v3", "logs"], &json!({ "query": search, "limit": LIST_LIMIT })))
}

pub fn read(
    query: &LookupQuery,
    cursor: &LookupCursor,
    body: &Value,
) -> Result<LookupPage, LookupFault> {
    let Some(ids) = &cursor.token else { return read_list(query, cursor, body) };
    let (id, rest) = ids.split_once(' ').unwrap_or((ids, ""));
    if body["sg_message_id"] != id {
        return Err(LookupFault::Unreadable);
    }
    let events = body["events"].as_array().into_iter().flatten();
    let key = events
        .chain([body])
        .find_map(|holder| json::idempotency_key(&holder["custom_args"][KEY_TAG]));
    let has_our_subject =
        query.message.subject.as_ref().is_none_or(|ours| body["subject"] == **ours);
    let mut page = LookupPage::last(match key {
        Some(key) if key == query.key => Some(read_record(body)),
        // The spec lets SendGrid leave the custom arguments out, so this could be ours.
        None if has_our_subject => Some(Err(LookupFault::Unreadable)),
        _ => None,
    });
    if !rest.is_empty() && !query.is_answered_by(&page) {
        page.next = Some(cursor.next_page(Some(rest.into())));
    }
    Ok(page)
}

fn read_list(
    query: &LookupQuery,
    cursor: &LookupCursor,
    body: &Value,
) -> Result<LookupPage, LookupFault> {
    let messages = body["messages"].as_array().ok_or(LookupFault::Unreadable)?;
    if let Some(known) = query.id_to_ask_by() {
        let ours = messages
            .iter()
            .filter(|listed| message_id(&listed["sg_message_id"]).as_deref() == Some(known));
        return Ok(LookupPage::last(ours.map(read_record)));
    }
    let mut page = LookupPage::last([]);
    if messages.len() >= LIST_LIMIT {
        page.records.push(Err(LookupFault::TooManyPages));
    }
    if !first_address(query).is_some_and(|address| mail::is_searchable(&address)) {
        page.records.push(Err(LookupFault::InexactSearch));
    }
    // Each detail costs a request, so the messages with our subject are read first.
    let mut messages: Vec<_> = messages.iter().collect();
    messages.sort_by_key(|listed| listed["subject"].as_str() != query.message.subject.as_deref());
    let read_id =
        |listed: &Value| json::scalar_text(&listed["sg_message_id"]).filter(|id| !id.contains(' '));
    let ids: Vec<_> =
        messages.into_iter().map(read_id).collect::<Option<_>>().ok_or(LookupFault::Unreadable)?;
    if !ids.is_empty() {
        page.next = Some(cursor.next_page(Some(ids.join(" "))));
    }
    Ok(page)
}

fn read_record(logged: &Value) -> Result<VendorRecord, LookupFault> {
    let status = logged["status"].as_str().ok_or(LookupFault::Unreadable)?;
    let delivery =
        accepted_status(status, &logged["reason"]).ok_or(LookupFault::UnknownStatusWord)?;
    Ok(VendorRecord::Accepted {
        message_id: message_id(&logged["sg_message_id"]),
        delivery: delivery.about(logged["to_email"].as_str()),
    })
}

fn first_address(query: &LookupQuery) -> Option<String> {
    Some(Mailbox::parse(query.message.to.first())?.ascii_domain_address().into())
}
