//! What can be read of a message that is not a whole notification.

use serde_json::value::RawValue;

use super::parse::Fields;
use crate::{formats::json, ledger::Legible, model::NotificationId, providers::storable};

const TEXT_LIMIT: usize = 1020;

pub fn legible(json: &[u8]) -> Legible {
    let Some(fields) = fields(json) else { return Legible::default() };
    let text = |fields: &Fields, name| Some(storable(&fields.identifier(name).ok()??, TEXT_LIMIT));
    let order = fields.raw("order").and_then(|order| serde_json::from_str::<Fields>(order).ok());
    Legible {
        event_id: text(&fields, "id"),
        claimed_tenant: text(&fields, "tenant"),
        order: order.and_then(|order| text(&order, "id")),
    }
}

fn fields(text: &[u8]) -> Option<Fields<'_>> {
    json::expect_at_most(text, json::VALUE_LIMIT).ok()?;
    serde_json::from_slice(text).ok()
}

/// The ID in `{"id": ...}`, if the message holds nothing else.
pub fn only_id(json: &[u8]) -> Option<NotificationId> {
    let fields = fields(json)?;
    let is_spare = |(name, value): &(String, &RawValue)| {
        name == "id" || (name == "schema_version" && value.get() == "1")
    };
    fields.members.iter().all(is_spare).then(|| fields.identifier("id").ok()??.parse().ok())?
}
