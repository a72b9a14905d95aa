//! Finds the notifications whose next step is due, for the queries that the claim planner chose.
//!
//! Each queue is divided by tenant. A claim first reads the head of each tenant's part, and then
//! locks rows from the parts whose turn it is.

use std::collections::BTreeMap;

use super::{contents::read_message, notifications::LockedRow};
use crate::{
    ledger::{
        error::Result,
        notification_table::NotificationTable,
        query::AlertBacklog,
        queues::{ALL_QUEUES, ORDINARY_CALLS, TIMERS, URGENT, queues_for},
        rows::{AFTER_EXTRAS, EXTRAS, RECORD},
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{
        Message, SMALL_MESSAGE, Seq, Tenant, Time, VendorName, WorkKind,
        claim_planner::{ClaimQuery, Selection},
    },
};

/// A claim reads the message of a notification up to this size. A larger one is read by its job,
/// outside any transaction, unless the claim must check whether the vendor refuses its group.
pub const CLAIMED_CONTENT_LIMIT: usize = 16 << 10;

/// The first notification that one tenant has in one queue.
pub struct QueueHead {
    pub queue: u32,
    /// Not parsed, so that a row whose tenant is damaged is still found and set aside.
    pub tenant: String,
    pub due_at: Time,
}

/// Asks for `count` due notifications from behind a head, after the first `skip`.
pub struct QueueRead<'a> {
    pub head: &'a QueueHead,
    pub skip: usize,
    pub count: usize,
    pub max_size: usize,
}

pub struct DueNotification {
    pub row: LockedRow,
    /// Without its attachments' content. `None` if it is above [`CLAIMED_CONTENT_LIMIT`].
    pub message: Option<Result<Message>>,
}

impl DueNotification {
    pub fn seq(&self) -> Seq {
        self.row.record.seq
    }

    pub fn is_small(&self) -> bool {
        self.row.extras.size <= SMALL_MESSAGE
    }
}

/// The columns that [`Transaction::read_due`] reads.
pub fn due_columns() -> String {
    format!(
        "{RECORD}, {EXTRAS}, CASE WHEN n.size <= {CLAIMED_CONTENT_LIMIT}
                                  THEN (SELECT message FROM contents WHERE seq = n.seq) END"
    )
}

impl Transaction<'_> {
    /// The heads are listed whether or not they are due yet.
    pub async fn queue_heads(&mut self, query: ClaimQuery<'_>) -> Result<Vec<QueueHead>> {
        Ok(read_heads(&self.fetch_all(heads_query(query, queues_of(query.selection))).await?))
    }

    /// Locks due notifications, and skips those that another gateway has locked. Returns a list for
    /// each read, which has `None` for a notification that had to be set aside.
    pub async fn lock_due(
        &mut self,
        query: ClaimQuery<'_>,
        reads: &[QueueRead<'_>],
    ) -> Result<Vec<Vec<Option<DueNotification>>>> {
        let set = reads.iter().enumerate().map(|(position, read)| {
            row! {
                vendor: query.vendor,
                route: route_of(query.selection),
                queue: read.head.queue,
                tenant: &read.head.tenant,
                now: self.now,
                max_size: read.max_size,
                wanted: read.count,
                skipped: read.skip,
                position: position,
            }
        });
        let rows = match query.selection {
            Selection::Expiring => format!("{EXPIRING} AND expiring_at <= $5 ORDER BY expiring_at"),
            selection => format!(
                "{} AND n.tenant = $4 AND n.due_at <= $5 AND n.size <= $6 ORDER BY n.due_at {}",
                queue_rows(selection, "$3"),
                if selection == Selection::ProbeCandidates { "DESC" } else { "ASC" },
            ),
        };
        let columns = due_columns();
        let sql = format!("@each SELECT {columns}, $9 FROM {rows} LIMIT $7 OFFSET $8 @skip_locked");
        let rows = self.fetch_for_rows(set.collect(), &sql).await?;
        let positions: Result<Vec<usize>> =
            rows.iter().map(|row| row.count(AFTER_EXTRAS + 1)).collect();
        let mut found: Vec<_> = reads.iter().map(|_| Vec::new()).collect();
        for (position, due) in positions?.into_iter().zip(self.read_due(rows).await?) {
            found[position].push(due);
        }
        Ok(found)
    }

    /// Reads locked rows that start with [`due_columns`]. A row that is set aside gives `None`.
    pub async fn read_due(&mut self, rows: Vec<SqlRow>) -> Result<Vec<Option<DueNotification>>> {
        let locked = self.read_or_set_aside(&rows, NotificationTable::Open).await?;
        let due = rows.into_iter().zip(locked).map(|(found, locked)| {
            let row = locked?;
            let was_read = row.extras.size <= CLAIMED_CONTENT_LIMIT;
            let message = was_read.then(|| read_message(&found, AFTER_EXTRAS));
            Some(DueNotification { row, message })
        });
        Ok(due.collect())
    }
}

impl Store {
    /// When the first notification that these queries select is due. It also sets the clock.
    pub(in crate::ledger) async fn earliest_due(
        &self,
        queries: &[ClaimQuery<'_>],
    ) -> Result<Option<Time>> {
        let mut times = Vec::new();
        for &query in queries {
            let rows = self.fetch_all(heads_query(query, queues_of(query.selection))).await?;
            if let Some(row) = rows.first() {
                self.set_clock(row.time(3)?);
            }
            times.extend(read_heads(&rows).iter().map(|head| head.due_at));
        }
        Ok(times.into_iter().min())
    }

    /// For each tenant, since when its oldest notification has waited for this vendor. That is when
    /// its call fell due or, if it is being retried, when its first call began.
    pub async fn waiting_since(&self, vendor: &VendorName) -> Result<BTreeMap<Tenant, Time>> {
        let query = ClaimQuery { vendor, selection: Selection::All(WorkKind::Calls) };
        let mut rows = self.fetch_all(heads_query(query, queues_of(query.selection))).await?;
        let retrying = "SELECT CAST(0 AS BIGINT), tenant, min(retrying_since)
            FROM open_notifications @by(open_retrying)
            WHERE vendor = $1 AND retrying_since IS NOT NULL GROUP BY tenant";
        rows.extend(self.fetch_all(Sql::new(retrying).bind(vendor)).await?);
        let mut oldest = BTreeMap::new();
        for row in rows {
            if let (Ok(tenant), Ok(since)) = (row.parsed::<Tenant>(1), row.time(2)) {
                oldest
                    .entry(tenant)
                    .and_modify(|oldest| *oldest = since.min(*oldest))
                    .or_insert(since);
            }
        }
        Ok(oldest)
    }

    /// Notifications whose next step was due before `cutoff`.
    pub async fn overdue_backlog(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<AlertBacklog>> {
        let query = ClaimQuery { vendor, selection: Selection::All(WorkKind::Calls) };
        let heads = read_heads(&self.fetch_all(heads_query(query, ALL_QUEUES)).await?);
        let overdue = heads.iter().filter(|head| head.due_at < cutoff).map(|head| {
            row! { vendor: vendor, queue: head.queue, tenant: &head.tenant, cutoff: cutoff }
        });
        let rows = format!("{} AND tenant = $3 AND due_at < $4", queue_rows(query.selection, "$2"));
        let sql = format!(
            "@each SELECT (SELECT count(*) FROM {rows}), id, due_at FROM {rows}
             ORDER BY due_at LIMIT 1"
        );
        AlertBacklog::sum(&self.fetch_for_rows(overdue.collect(), &sql).await?)
    }
}

const EXPIRING: &str =
    "open_notifications AS n @by(open_expiring) WHERE vendor = $1 AND expiring_at IS NOT NULL";

fn queues_of(selection: Selection) -> &'static [u32] {
    match selection {
        Selection::All(kind) => queues_for(kind),
        Selection::CallsExceptMovableUrgent | Selection::Movable(_) => queues_for(WorkKind::Calls),
        Selection::MovableUrgent(_) => &[URGENT],
        Selection::ProbeCandidates => ORDINARY_CALLS,
        Selection::Expiring => &[TIMERS],
    }
}

fn route_of(selection: Selection<'_>) -> Option<&str> {
    match selection {
        Selection::Movable(route) | Selection::MovableUrgent(route) => Some(route.as_str()),
        _ => None,
    }
}

/// What follows `FROM` in a query of one queue, whose number is the expression `queue`. In it, `$1`
/// is the vendor and `$2` may be the route.
fn queue_rows(selection: Selection, queue: &str) -> String {
    let (index, condition) = match selection {
        Selection::Movable(_) | Selection::MovableUrgent(_) => {
            ("movable", "n.movable_on = $2".into())
        }
        Selection::CallsExceptMovableUrgent => (
            "due",
            format!("n.due_at IS NOT NULL AND (n.queue <> {URGENT} OR n.movable_on IS NULL)"),
        ),
        Selection::ProbeCandidates => {
            ("due", "n.due_at IS NOT NULL AND n.retrying_since IS NULL".into())
        }
        Selection::All(_) | Selection::Expiring => ("due", "n.due_at IS NOT NULL".into()),
    };
    format!(
        "open_notifications AS n @by(open_{index})
         WHERE n.queue = {queue} AND n.vendor = $1 AND {condition}"
    )
}

/// Selects `queue, tenant, due_at` for each head, and the ledger's time. Each queue ends with a row
/// that has no `due_at`. The query skips through the index from one tenant to the next, so its cost
/// does not depend on how long the queues are.
fn heads_query<'q>(query: ClaimQuery<'q>, queues: &[u32]) -> Sql<'q> {
    let selection = query.selection;
    // Expiry is applied to everything that is due, so tenants need not take turns.
    let text = if selection == Selection::Expiring {
        format!(
            "SELECT CAST({TIMERS} AS BIGINT), '',
                    (SELECT expiring_at FROM {EXPIRING} ORDER BY expiring_at LIMIT 1), @now"
        )
    } else {
        let queues: Vec<_> = queues.iter().map(|queue| format!("({queue})")).collect();
        let queues = queues.join(", ");
        let first = queue_rows(selection, "CAST(column1 AS BIGINT)");
        let rows = queue_rows(selection, "h.queue");
        format!(
            "WITH RECURSIVE heads (queue, tenant) AS (
                 SELECT CAST(column1 AS BIGINT), (SELECT n.tenant FROM {first} ORDER BY n.tenant LIMIT 1)
                 FROM (VALUES {queues}) AS queues
                 UNION ALL
                 SELECT h.queue,
                        (SELECT n.tenant FROM {rows} AND n.tenant > h.tenant ORDER BY n.tenant LIMIT 1)
                 FROM heads AS h WHERE h.tenant IS NOT NULL)
             SELECT h.queue, h.tenant,
                    (SELECT n.due_at FROM {rows} AND n.tenant = h.tenant ORDER BY n.due_at LIMIT 1),
                    @now
             FROM heads AS h"
        )
    };
    let sql = Sql::new(text).bind(query.vendor);
    match route_of(selection) {
        Some(route) => sql.bind(route),
        None => sql,
    }
}

fn read_heads(rows: &[SqlRow]) -> Vec<QueueHead> {
    let read = |row: &SqlRow| {
        let due_at = Time::from_millis(row.get::<Option<i64>>(2).ok()??);
        Some(QueueHead { queue: row.count(0).ok()?, tenant: row.get(1).ok()?, due_at })
    };
    rows.iter().filter_map(read).collect()
}
