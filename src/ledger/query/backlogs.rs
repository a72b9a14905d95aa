//! Counts the notifications that each alert looks for.

use crate::{
    ledger::{
        error::Result,
        queues::{ALL_QUEUES, CHECK_BACKS, SET_ASIDE},
        store::{Sql, Store},
    },
    model::{NotificationId, Tenant, Time, VendorName},
};

/// How many notifications need attention, and which has needed it longest.
#[derive(Clone, Debug)]
pub struct AlertBacklog {
    pub count: u64,
    pub oldest_id: NotificationId,
    pub oldest_since: Time,
}

impl Store {
    /// UNKNOWN notifications in doubt since `cutoff` or earlier, except those that are
    /// acknowledged.
    pub async fn unknown_backlog(
        &self,
        vendor: &VendorName,
        tenant: Option<&Tenant>,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(notifications_unknown) WHERE vendor = $1 AND unknown_since <= $2
                    AND coalesce(acknowledged_until, 0) <= $3 AND ($4 IS NULL OR tenant = $4)";
        let sql = backlog_query("unknown_since", rows).bind(vendor).bind(cutoff);
        self.backlog(sql.bind(self.now()).bind(tenant)).await
    }

    /// Notifications whose next step was due before `cutoff`.
    pub async fn overdue_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = format!(
            "@by(notifications_due) WHERE queue IN ({ALL_QUEUES}) AND vendor = $1 AND due_at < $2"
        );
        self.backlog(backlog_query("due_at", &rows).bind(vendor).bind(cutoff)).await
    }

    /// Notifications first called at `cutoff` or earlier, for which no call has got through.
    pub async fn stalled_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(notifications_retrying) WHERE vendor = $1 AND retrying_since <= $2";
        self.backlog(backlog_query("retrying_since", rows).bind(vendor).bind(cutoff)).await
    }

    /// Prepared messages that have used up their check-backs, or that have no check-back and
    /// arrived by `cutoff`.
    pub async fn undecided_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = format!(
            "@by(notifications_unsent) WHERE state = 'PREPARED' AND state <> 'SENT' AND vendor = $1
             AND coalesce(queue, 0) <> {} AND (reason = 'undecided' OR created_at <= $2)",
            CHECK_BACKS
        );
        self.backlog(backlog_query("created_at", &rows).bind(vendor).bind(cutoff)).await
    }

    /// UNKNOWN notifications whose lookups have been failing since `cutoff` or earlier.
    pub async fn blind_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(notifications_unknown) WHERE vendor = $1 AND unknown_since <= $2
            AND blind_since <= $2 AND coalesce(acknowledged_until, 0) <= $3";
        self.backlog(backlog_query("blind_since", rows).bind(vendor).bind(cutoff).bind(self.now()))
            .await
    }

    /// Notifications that have failed or expired since `cutoff`, and that no operator has handled.
    pub async fn failed_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(notifications_failed) WHERE vendor = $1 AND failed_at > $2";
        self.backlog(backlog_query("failed_at", rows).bind(vendor).bind(cutoff)).await
    }

    /// Notifications with evidence that contradicts their outcome.
    pub async fn contradicted_backlog(&self, vendor: &VendorName) -> Result<Option<AlertBacklog>> {
        let rows = "@by(notifications_contradicted) WHERE vendor = $1 AND contradicted = 1";
        self.backlog(backlog_query("created_at", rows).bind(vendor)).await
    }

    /// Notifications that are set aside because they cannot be read.
    pub async fn unreadable_backlog(&self, vendor: &VendorName) -> Result<Option<AlertBacklog>> {
        let rows = format!(
            "FROM notifications @by(notifications_due)
             WHERE queue = {SET_ASIDE} AND vendor = $1 AND due_at IS NOT NULL"
        );
        let sql = format!(
            "SELECT (SELECT count(*) {rows}), id, 'seq-' || seq, due_at {rows} ORDER BY due_at"
        );
        let Some(row) = self.fetch_all(Sql::new(sql).bind(vendor).limit(1)).await?.pop() else {
            return Ok(None);
        };
        // The ID itself may be what is damaged.
        let oldest_id = row.parsed(1).or_else(|_| row.parsed(2))?;
        Ok(Some(AlertBacklog { count: row.count(0)?, oldest_id, oldest_since: row.time(3)? }))
    }

    async fn backlog(&self, sql: Sql<'_>) -> Result<Option<AlertBacklog>> {
        let Some(row) = self.fetch_all(sql).await?.pop() else { return Ok(None) };
        Ok(Some(AlertBacklog {
            count: row.count(0)?,
            oldest_id: row.parsed(1)?,
            oldest_since: row.time(2)?,
        }))
    }
}

/// Counts the notifications that `rows` selects, and finds the earliest by the column `since`.
fn backlog_query<'a>(since: &str, rows: &str) -> Sql<'a> {
    Sql::new(format!(
        "SELECT (SELECT count(*) FROM notifications {rows}), id, {since} FROM notifications
         WHERE seq = (SELECT seq FROM notifications {rows} ORDER BY {since} LIMIT 1)"
    ))
}
