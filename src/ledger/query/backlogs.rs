//! Counts and lists the notifications that each alert looks for.

use crate::{
    ledger::{
        error::Result,
        notification_table::{NotificationTable, state_condition},
        queues::{ALL_QUEUES, CHECK_BACKS, SET_ASIDE},
        store::{Sql, SqlRow, Store},
    },
    model::{NotificationId, Seq, State, Tenant, Time, VendorName},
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

/// Which of a vendor's notifications an alert is about.
#[derive(Clone, Copy)]
pub enum Backlog {
    /// In doubt since this time or earlier, and not acknowledged.
    Unknown(Time),
    /// Its next step was due before this time.
    Overdue(Time),
    /// First called at this time or earlier, and no call has got through.
    Stalled(Time),
    /// Prepared, and either its check-backs are used up, or it has none and arrived by this time.
    Undecided(Time),
    /// UNKNOWN and not acknowledged, and its lookups have been failing since this time or earlier.
    LookupFailing(Time),
    /// Failed or expired since this time, and no operator has handled it.
    Failed(Time),
    Contradicted,
    /// Set aside because it cannot be read.
    Unreadable,
}

impl Backlog {
    /// What follows `FROM @table AS n` in a query for these notifications, in which `$1` is the
    /// vendor. Also returns the column that says since when each has needed attention.
    fn rows(self) -> (String, &'static str) {
        let unacknowledged = "coalesce(acknowledged_until, 0) <= $3";
        let (index, condition, since) = match self {
            Self::Unknown(_) => (
                "open_unknown",
                format!("unknown_since <= $2 AND {unacknowledged}"),
                "unknown_since",
            ),
            Self::Overdue(_) => {
                let queues: Vec<_> = ALL_QUEUES.iter().map(u32::to_string).collect();
                (
                    "open_due",
                    format!(
                        "queue IN ({}) AND due_at IS NOT NULL AND due_at < $2",
                        queues.join(", ")
                    ),
                    "due_at",
                )
            }
            Self::Stalled(_) => ("open_retrying", "retrying_since <= $2".into(), "retrying_since"),
            Self::Undecided(_) => {
                let prepared = state_condition(State::Prepared);
                let condition = format!(
                    "{prepared} AND coalesce(queue, 0) <> {CHECK_BACKS} AND (reason = 'undecided' OR created_at <= $2)"
                );
                ("open_by_state", condition, "created_at")
            }
            Self::LookupFailing(_) => {
                let condition = format!(
                    "unknown_since <= $2 AND lookup_failing_since <= $2 AND {unacknowledged}"
                );
                ("open_unknown", condition, "lookup_failing_since")
            }
            Self::Failed(_) => ("@index_failed", "failed_at > $2".into(), "failed_at"),
            Self::Contradicted => ("@index_contradicted", "contradicted = 1".into(), "created_at"),
            Self::Unreadable => {
                ("open_due", format!("queue = {SET_ASIDE} AND due_at IS NOT NULL"), "due_at")
            }
        };
        (
            format!(
                "@by({index}) WHERE vendor = $1 AND {condition} AND ($4 IS NULL OR tenant = $4)"
            ),
            since,
        )
    }

    /// Runs `query` on each table that can hold these notifications, with the parameters that
    /// [`Self::rows`] needs.
    fn to_sql<'a>(
        self,
        query: String,
        vendor: &'a VendorName,
        tenant: Option<&'a Tenant>,
        now: Time,
    ) -> Sql<'a> {
        use Backlog::*;
        let cutoff = match self {
            Unknown(at) | Overdue(at) | Stalled(at) | Undecided(at) | LookupFailing(at)
            | Failed(at) => at,
            Contradicted | Unreadable => now,
        };
        let sql = Sql::new(query).bind(vendor).bind(cutoff).bind(now).bind(tenant);
        match self {
            Failed(_) | Contradicted => sql.in_both_tables(),
            _ => sql.map_text(|text| NotificationTable::Open.fill_in(text)),
        }
    }
}

impl Store {
    /// Counts a backlog, and finds its oldest notification. `None` if it is empty.
    pub async fn count_backlog(
        &self,
        backlog: Backlog,
        vendor: &VendorName,
        tenant: Option<&Tenant>,
    ) -> Result<Option<AlertBacklog>> {
        let (rows, since) = backlog.rows();
        let query = format!(
            "SELECT (SELECT count(*) FROM @table AS n {rows}), id, {since} FROM @table
             WHERE seq = (SELECT seq FROM @table AS n {rows} ORDER BY {since} LIMIT 1)"
        );
        match backlog {
            Backlog::Overdue(cutoff) => self.overdue_backlog(vendor, cutoff).await,
            Backlog::Unreadable => self.unreadable_backlog(vendor).await,
            _ => AlertBacklog::sum(
                &self.fetch_all(backlog.to_sql(query, vendor, tenant, self.now())).await?,
            ),
        }
    }

    /// The numbers and IDs of up to `limit` notifications of a backlog that are numbered below
    /// `before`, newest first.
    pub async fn list_backlog(
        &self,
        backlog: Backlog,
        vendor: &VendorName,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Vec<(Seq, String)>> {
        let (rows, _) = backlog.rows();
        let query = format!("SELECT seq, id FROM @table AS n {rows} AND seq + 0 < $5");
        let sql = backlog.to_sql(query, vendor, None, self.now()).bind(before.unwrap_or(i64::MAX));
        let sql = sql
            .map_text(|text| format!("SELECT * FROM ({text}) AS found ORDER BY seq + 0 DESC"))
            .limit(limit as usize);
        self.fetch_all(sql).await?.iter().map(|row| Ok((row.seq()?, row.text(1)))).collect()
    }

    async fn unreadable_backlog(&self, vendor: &VendorName) -> Result<Option<AlertBacklog>> {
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
}
