//! A reference is a message that holds only a notification's ID. Its content is in an outbox.

use crate::{
    formats::json::{self, RawObject},
    ledger::ArchiveReason,
    model::{NotificationId, Tenant},
    sources::{
        message::{SourceMessage, SourceRejection},
        outbox::{
            message::set_content,
            table::{OutboxRow, REMOVED_PAYLOAD},
        },
    },
};

/// The ID in `{"id": ...}`, if the message holds nothing else but a `schema_version` of 1.
pub fn referenced_id(body: &[u8]) -> Option<NotificationId> {
    let object = RawObject::parse(body)?;
    for (name, value) in &object.members {
        let is_allowed = name == "id" || (name == "schema_version" && value.get() == "1");
        if !is_allowed {
            return None;
        }
    }
    let id = object.get("id")?;
    if json::is_integer(id) {
        return id.parse().ok();
    }
    serde_json::from_str::<String>(id).ok()?.parse().ok()
}

/// Gives a message the content of its row among `rows`, and returns that row. A message with no
/// row, or with only another tenant's, is set up to be rejected.
pub fn resolve<'a>(
    message: &mut SourceMessage,
    id: &NotificationId,
    rows: &'a [OutboxRow],
    tenant: &Tenant,
) -> Option<&'a OutboxRow> {
    let is_foreign =
        |row: &OutboxRow| row.tenant.as_ref().is_some_and(|owner| owner != tenant.as_str());
    // Prefer this tenant's row, then a row that names no tenant, then another tenant's.
    let matching = rows.iter().filter(|row| row.id == id.as_str());
    let best = matching.max_by_key(|row| (!is_foreign(row), row.tenant.is_some()));
    let Some(row) = best.filter(|row| row.payload != REMOVED_PAYLOAD.as_bytes()) else {
        message.rejection = Some(SourceRejection {
            reason: ArchiveReason::UnknownEvent,
            text: "the outbox has no row with this ID; was it rolled back, or pruned?".into(),
            id: Some(id.clone()),
            field: None,
        });
        return None;
    };
    if is_foreign(row) {
        message.claimed_tenant = row.tenant.clone();
    } else {
        set_content(message, row.id.clone(), row.payload.clone());
    }
    // An earlier search may have missed the row.
    message.rejection = None;
    Some(row)
}
