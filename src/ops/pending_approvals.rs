//! Finds the request for a replay that is waiting for a second operator's approval.
//!
//! Resolving a notification, or acknowledging an archive entry, drops such a request. Those
//! actions use this file to say so in their result.

use super::{context::Ops, error::Result};
use crate::ledger::{ApprovalFilter, AuditEntry};

impl Ops {
    /// Returns the number of the request, if any, to replay the resource that `audit_entry` is
    /// about.
    pub(super) async fn pending_approval(&self, audit_entry: &AuditEntry) -> Result<Option<i64>> {
        let filter = ApprovalFilter {
            subject: Some(audit_entry.subject),
            tenant: audit_entry.tenant.clone(),
            id: audit_entry.id.clone(),
            ..Default::default()
        };
        let request = self.ledger.list_approvals(&filter, None, 1).await?.items.pop();
        Ok(request.map(|request| request.number))
    }

    /// Returns a sentence to append to an action's result if the action drops a request, and
    /// otherwise an empty string. `verb` is "is", or "would be" in a dry run.
    pub(super) async fn mention_dropped_request(
        &self,
        audit_entry: &AuditEntry,
        verb: &str,
    ) -> Result<String> {
        if !audit_entry.drops_request() {
            return Ok(String::new());
        }
        Ok(match self.pending_approval(audit_entry).await? {
            Some(number) => format!(" Request {number} to replay it {verb} dropped."),
            None => String::new(),
        })
    }
}
