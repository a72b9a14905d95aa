//! Lists the audit log, which records what operators have done.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::related_actions::{notifications_with_id, related_entries};
use crate::{
    ledger::{AuditFilter, ResourceKind, ResultPage, StoredAuditEntry},
    model::Time,
    ops::{
        context::Ops,
        error::Result,
        parameters::{AgeFilter, parse_time},
        resource::Listable,
    },
};

/// The filters of `didsend log`.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct AuditLog {
    /// Done by this person
    #[arg(long, value_name = "NAME")]
    pub by: Option<String>,
    /// This action, such as `replay`
    #[arg(long)]
    pub action: Option<String>,
    /// Done to this kind of resource
    #[arg(long, value_enum, ignore_case = true)]
    pub subject: Option<ResourceKind>,
    /// Done to this notification, archive entry or vendor. For a notification, this includes the
    /// replay or correction that made it, and a statement that resolved it
    #[arg(long)]
    pub id: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: AgeFilter,
    /// Done at this time or later, such as 2031-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub since: Option<Time>,
    /// Done at this time or earlier
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub until: Option<Time>,
}

/// Each action's name in the log, and its name for people.
pub const ACTIONS: [(&str, &str); 25] = [
    ("ack", "Acknowledge"),
    ("note", "Add a note"),
    ("approve", "Approve"),
    ("reconcile", "Ask the vendor"),
    ("assign", "Assign"),
    ("backup", "Back up the ledger"),
    ("cancel", "Cancel sending"),
    ("commit", "Commit"),
    ("statement", "Compare a statement"),
    ("copy", "Copy the ledger"),
    ("drop", "Drop a request"),
    ("recovered", "End a recovery"),
    ("erase", "Erase"),
    ("pause", "Pause"),
    ("probe", "Probe a vendor"),
    ("reject", "Reject"),
    ("repair", "Repair"),
    ("replay", "Replay"),
    ("request", "Request a replay"),
    ("resolve", "Resolve"),
    ("resume", "Resume"),
    ("rollback", "Roll back"),
    ("restored", "Start a recovery"),
    ("suppress", "Suppress"),
    ("unsuppress", "Unsuppress"),
];

/// The log's name for an action that is typed by either of its names, in any letter case. The
/// buttons "Resolve as sent" and "Resolve as failed" start with an action's name.
pub fn action_named(typed: &str) -> String {
    let typed = typed.trim().trim_end_matches('…').to_lowercase();
    let mut actions = ACTIONS.iter();
    let found = actions.find(|(_, label)| {
        let label = label.to_lowercase();
        typed == label || typed.starts_with(&format!("{label} as "))
    });
    found.map_or(typed, |(name, _)| (*name).into())
}

impl Listable for AuditLog {
    const PATH: &str = "log";
    const NOUN: &str = "action";
    const EXPORT_COLUMNS: &str = "number at by action subject tenant id detail note";
    type Stored = StoredAuditEntry;
    type Item = StoredAuditEntry;

    async fn fetch_page(
        &self,
        ops: &Ops,
        cursor: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<StoredAuditEntry>> {
        let (before, after) = self.age.bounds(ops.ledger.now());
        let mut filter = AuditFilter {
            by: self.by.as_deref().map(|by| by.trim().into()),
            action: self.action.as_deref().map(action_named),
            subject: self.subject,
            tenant: ops.tenant.clone(),
            before: before.into_iter().chain(self.until).min(),
            after: after.max(self.since),
            ..AuditFilter::default()
        };
        if let Some(typed) = &self.id {
            // An ID may really begin or end with a space.
            let mut id = typed.as_str();
            let mut notifications = notifications_with_id(ops, id).await;
            if notifications.is_empty() && id != id.trim() {
                id = id.trim();
                notifications = notifications_with_id(ops, id).await;
            }
            for record in notifications {
                filter.related.extend(related_entries(ops, &record).await?);
            }
            filter.id = Some(id.into());
        }
        Ok(ops.ledger.list_audit_entries(&filter, cursor, limit).await?)
    }

    fn to_item(&self, _: &Ops, entry: StoredAuditEntry) -> StoredAuditEntry {
        entry
    }
}
