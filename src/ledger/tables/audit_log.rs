//! The audit log, in the table `actions`. An action is logged in the commit that carries it out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{
        audit_entry::{ApprovalEffect, AuditEntry, ResourceKind},
        error::{LedgerError, Result},
        query::ResultPage,
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{Actor, Tenant, Time},
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Logged")]
pub struct StoredAuditEntry {
    pub number: i64,
    pub at: Time,
    #[serde(flatten)]
    pub entry: AuditEntry,
}

#[derive(Clone, Default)]
pub struct AuditFilter {
    pub by: Option<String>,
    pub action: Option<String>,
    pub subject: Option<ResourceKind>,
    pub tenant: Option<Tenant>,
    pub id: Option<String>,
    /// The numbers of entries that match whatever their `id` and `tenant` are.
    pub related: Vec<i64>,
    pub before: Option<Time>,
    pub after: Option<Time>,
}

impl Transaction<'_> {
    /// Logs the entries, and consumes or drops the approval requests that they decide. Fails with
    /// [`LedgerError::Refused`] if a request that is to be consumed is no longer waiting.
    pub fn append_audit_entries<'d>(
        &mut self,
        entries: impl IntoIterator<Item = &'d AuditEntry>,
    ) -> impl Future<Output = Result<()>> {
        let entries: Vec<_> = entries.into_iter().collect();
        async move {
            let mut to_insert = Vec::new();
            for entry in entries {
                match &entry.approval_effect {
                    ApprovalEffect::Nothing => {}
                    ApprovalEffect::Drop => drop(self.drop_request(entry).await?),
                    ApprovalEffect::Consume { number, approval } => {
                        if !self.delete_request(*number).await? {
                            return Err(LedgerError::Refused(format!(
                                "request {number} has just been decided, so nothing was sent for \
                                 this approval; `didsend log` says how"
                            )));
                        }
                        to_insert.push(&**approval);
                    }
                }
                to_insert.push(entry);
            }
            self.insert_audit_entries(&to_insert).await
        }
    }

    /// Only inserts the entries, and ignores their effects on approval requests.
    pub async fn insert_audit_entries(&mut self, entries: &[&AuditEntry]) -> Result<()> {
        let now = self.now;
        let mut rows = Vec::new();
        for entry in entries {
            rows.push(row! {
                at: now,
                actor: &entry.by.0,
                action: &entry.action,
                subject: entry.subject.to_string(),
                tenant: entry.tenant.as_ref(),
                id: entry.id.as_ref(),
                detail: entry.detail.as_ref(),
                note: entry.note.as_ref(),
            });
        }
        self.insert("actions", rows.into_iter().collect()).await
    }
}

impl Store {
    /// Logs an action that takes many commits. Call this before the first of them.
    pub async fn append_audit_entry(&self, entry: &AuditEntry) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.mode().await?.ensure_writable()?;
        transaction.append_audit_entries([entry]).await?;
        transaction.commit().await
    }

    /// Everyone who is named in the latest entries.
    pub async fn recent_actors(&self) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT actor FROM (SELECT actor FROM actions ORDER BY number DESC LIMIT 10000) AS latest";
        Ok(self.fetch_all(Sql::new(sql)).await?.iter().map(|row| row.text(0)).collect())
    }

    /// Lists up to `limit` entries numbered below `before`, newest first.
    pub async fn list_audit_entries(
        &self,
        filter: &AuditFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<StoredAuditEntry>> {
        let select = "SELECT number, at, actor, action, subject, tenant, id, detail, note FROM actions WHERE true";
        let sql = Sql::new(select)
            .and("number < ?", before)
            .and("lower(actor) = lower(?)", filter.by.as_ref())
            .and("action = ?", filter.action.as_ref())
            .and("subject = ?", filter.subject.map(|subject| subject.to_string()))
            .and("at <= ?", filter.before)
            .and("at >= ?", filter.after)
            .push(" AND ((true")
            .and("tenant = ?", filter.tenant.as_ref())
            .and("id = ?", filter.id.as_ref())
            .push(") OR (true")
            .and_any("number IN (?)", filter.related.iter().copied())
            .push("))")
            .push(" ORDER BY number DESC")
            .limit(limit as usize + 1);
        let read_entry = |row: &SqlRow| {
            let entry = AuditEntry {
                by: Actor(row.get(2)?),
                action: row.get(3)?,
                subject: row.parsed(4)?,
                tenant: row.optional(5)?,
                id: row.get(6)?,
                detail: row.get(7)?,
                note: row.get(8)?,
                approval_effect: ApprovalEffect::Nothing,
            };
            Ok(StoredAuditEntry { number: row.get(0)?, at: row.time(1)?, entry })
        };
        let entries = self.fetch_all(sql).await?.iter().map(read_entry).collect::<Result<_>>()?;
        Ok(ResultPage::of(entries, limit, |entry| entry.number))
    }
}
