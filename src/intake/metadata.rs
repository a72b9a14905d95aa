//! Reads what it can of a rejected message, so that the archive can be searched by ID and order.

use super::fields::Fields;
use crate::{formats::json::RawObject, ledger::PartialMetadata, providers::storable_text};

/// Room for 255 characters of four bytes each.
const TEXT_LIMIT: usize = 1020;

pub fn partial_metadata(json: &[u8]) -> PartialMetadata {
    let Some(object) = RawObject::parse(json) else { return PartialMetadata::default() };
    let fields = Fields::new(object, "");
    let order = fields.raw("order").and_then(|order| serde_json::from_str(order).ok());
    PartialMetadata {
        event_id: identifier(&fields, "id"),
        claimed_tenant: identifier(&fields, "tenant"),
        order: order.and_then(|order| identifier(&Fields::new(order, "order."), "id")),
    }
}

fn identifier(fields: &Fields, name: &str) -> Option<String> {
    let text = fields.identifier(name).ok().flatten()?;
    Some(storable_text(&text, TEXT_LIMIT))
}
