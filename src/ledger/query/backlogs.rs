//! Counts the notifications that each alert looks for.

use crate::{
    ledger::{
        error::Result,
        notification_table::{NotificationTable, state_condition},
        queues::{CHECK_BACKS, SET_ASIDE},
        store::{Sql, SqlRow, Store},
    },
    model::{NotificationId, State, Tenant, Time, VendorName},
};

/// How many notifications need attention, and which has needed it longest.
#[derive(Clone, Debug)]
pub struct AlertBacklog {
    pub count: u64,
    pub oldest_id: NotificationId,
    pub oldest_since: Time,
}

impl AlertBacklog {
    /// Adds up rows that each have a count, an ID and a time. `None` if there are no rows.
    pub(in crate::ledger) fn sum(rows: &[SqlRow]) -> Result<Option<Self>> {
        let read = |row: &SqlRow| {
            Ok(Self { count: row.count(0)?, oldest_id: row.parsed(1)?, oldest_since: row.time(2)? })
        };
        let parts: Vec<Self> = rows.iter().map(read).collect::<Result<_>>()?;
        let count = parts.iter().map(|part| part.count).sum();
        let oldest = parts.into_iter().min_by_key(|part| part.oldest_since);
        Ok(oldest.map(|oldest| Self { count, ..oldest }))
    }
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
        let rows = "@by(open_unknown) WHERE vendor = $1 AND unknown_since <= $2
                    AND coalesce(acknowledged_until, 0) <= $3 AND ($4 IS NULL OR tenant = $4)";
        let sql = open_backlog("unknown_since", rows).bind(vendor).bind(cutoff);
        self.backlog(sql.bind(self.now()).bind(tenant)).await
    }

    /// Notifications first called at `cutoff` or earlier, for which no call has got through.
    pub async fn stalled_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(open_retrying) WHERE vendor = $1 AND retrying_since <= $2";
        self.backlog(open_backlog("retrying_since", rows).bind(vendor).bind(cutoff)).await
    }

    /// Prepared messages that have used up their check-backs, or that have no check-back and
    /// arrived by `cutoff`.
    pub async fn undecided_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = format!(
            "@by(open_by_state) WHERE {} AND vendor = $1
             AND coalesce(queue, 0) <> {CHECK_BACKS} AND (reason = 'undecided' OR created_at <= $2)",
            state_condition(State::Prepared)
        );
        self.backlog(open_backlog("created_at", &rows).bind(vendor).bind(cutoff)).await
    }

    /// UNKNOWN notifications whose lookups have been failing since `cutoff` or earlier.
    pub async fn blind_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(open_unknown) WHERE vendor = $1 AND unknown_since <= $2
            AND lookup_failing_since <= $2 AND coalesce(acknowledged_until, 0) <= $3";
        self.backlog(
            open_backlog("lookup_failing_since", rows).bind(vendor).bind(cutoff).bind(self.now()),
        )
        .await
    }

    /// Notifications that have failed or expired since `cutoff`, and that no operator has handled.
    pub async fn failed_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let rows = "@by(@index_failed) WHERE vendor = $1 AND failed_at > $2";
        self.backlog(backlog_in_both_tables("failed_at", rows).bind(vendor).bind(cutoff)).await
    }

    /// Notifications with evidence that contradicts their outcome.
    pub async fn contradicted_backlog(&self, vendor: &VendorName) -> Result<Option<AlertBacklog>> {
        let rows = "@by(@index_contradicted) WHERE vendor = $1 AND contradicted = 1";
        self.backlog(backlog_in_both_tables("created_at", rows).bind(vendor)).await
    }

    /// Notifications that are set aside because they cannot be read.
    pub async fn unreadable_backlog(&self, vendor: &VendorName) -> Result<Option<AlertBacklog>> {
        let rows = format!(
            "FROM open_notifications @by(open_due)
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
        AlertBacklog::sum(&self.fetch_all(sql).await?)
    }
}

/// Counts the notifications that `rows` selects, and finds the earliest by the column `since`.
fn backlog_text(since: &str, rows: &str) -> String {
    format!(
        "SELECT (SELECT count(*) FROM @table AS n {rows}), id, {since} FROM @table
         WHERE seq = (SELECT seq FROM @table AS n {rows} ORDER BY {since} LIMIT 1)"
    )
}

fn open_backlog<'a>(since: &str, rows: &str) -> Sql<'a> {
    Sql::new(NotificationTable::Open.fill_in(&backlog_text(since, rows)))
}

fn backlog_in_both_tables<'a>(since: &str, rows: &str) -> Sql<'a> {
    Sql::new(backlog_text(since, rows)).in_both_tables()
}
