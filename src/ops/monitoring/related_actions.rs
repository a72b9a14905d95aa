//! Finds the audit entries that made or changed a notification, but are filed under something else:
//! its original, its archive entry, a vendor, a recipient or the ledger.

use crate::{
    ledger::{AuditFilter, NotificationFilter, ResourceKind},
    model::{HistoryEvent, Original, Record},
    ops::{context::Ops, error::Result, resource::MAX_PAGE_SIZE},
};

/// The notifications of the caller's tenants that have this ID. One that cannot be read is left out,
/// so that its own entries can still be listed.
pub(super) async fn notifications_with_id(ops: &Ops, id: &str) -> Vec<Record> {
    let Ok(id) = id.parse() else { return Vec::new() };
    let filter = NotificationFilter {
        tenant: ops.tenant.clone(),
        id: Some(id),
        ..NotificationFilter::default()
    };
    let found = ops.ledger.list_notifications(&filter, None, MAX_PAGE_SIZE).await;
    found.into_iter().flat_map(|page| page.items).map(|stored| stored.record).collect()
}

/// Returns the entries' numbers.
pub(super) async fn related_entries(ops: &Ops, record: &Record) -> Result<Vec<i64>> {
    let mut numbers = Vec::new();
    for stored in ops.ledger.history(record).await.unwrap_or_default() {
        let until_then = AuditFilter { before: Some(stored.entry.at), ..AuditFilter::default() };
        // These three actions are logged once, just before their work on any number of notifications.
        let latest = |action: &str, by, id| {
            (AuditFilter { action: Some(action.into()), by, id, ..until_then.clone() }, 1)
        };
        let all_about = |subject, id, tenant| {
            (
                AuditFilter { subject: Some(subject), id: Some(id), tenant, ..until_then.clone() },
                MAX_PAGE_SIZE,
            )
        };
        let (filter, limit) = match stored.entry.event {
            HistoryEvent::ReplayOf { original: Original::Notification(id), .. } => {
                all_about(ResourceKind::Notification, id.to_string(), Some(record.tenant.clone()))
            }
            HistoryEvent::ReplayOf { original: Original::Archived(correction), .. } => {
                all_about(ResourceKind::Archive, correction.archive_entry.to_string(), None)
            }
            HistoryEvent::StatementListed { vendor, by, .. } => {
                latest("statement", Some(by.0), Some(vendor.to_string()))
            }
            HistoryEvent::ErasureAsked { by } => latest("erase", Some(by.0), None),
            HistoryEvent::ForgottenCall { .. } => latest("restored", None, None),
            _ => continue,
        };
        let entries = ops.ledger.list_audit_entries(&filter, None, limit).await?.items;
        numbers.extend(entries.iter().map(|entry| entry.number));
    }
    Ok(numbers)
}
