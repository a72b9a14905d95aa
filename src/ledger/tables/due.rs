//! Finds the notifications whose next step is due, for the queries that the claim planner chose.

use std::sync::Arc;

use crate::{
    ledger::{
        error::Result,
        queues::{ORDINARY_CALLS, URGENT, queue_of, queues_for},
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, Store, Transaction},
    },
    model::{
        Record, SMALL_MESSAGE, Time, WorkKind,
        claim_planner::{ClaimQuery, Selection},
    },
};

pub struct DueNotification {
    pub record: Arc<Record>,
    /// About how many bytes its content takes.
    pub size: usize,
}

#[derive(Clone, Copy)]
pub enum SizeLimit {
    Any,
    /// Only the notifications that are too small for the limit on uploads to hold back.
    Small,
}

impl Transaction<'_> {
    /// Locks the most urgent notifications that are due, and skips those that another gateway has
    /// locked.
    pub async fn lock_due(
        &mut self,
        queries: &[ClaimQuery<'_>],
        size_limit: SizeLimit,
        limit: usize,
    ) -> Result<Vec<DueNotification>> {
        let max_size = match size_limit {
            SizeLimit::Any => None,
            SizeLimit::Small => Some(SMALL_MESSAGE),
        };
        let mut due = Vec::new();
        for &query in queries {
            let selection = query.selection;
            let rows = from_clause(selection, &format!("IN ({})", queue_list(selection, ", ")));
            let order = match selection {
                Selection::Expiring => "expiring_at",
                Selection::ProbeCandidates => "queue DESC, due_at DESC",
                _ => "queue, due_at",
            };
            let sql = bind_query(query, format!("SELECT {RECORD}, n.size FROM {rows}"))
                .and(&format!("{} <= ?", due_column(selection)), Some(self.now))
                .and("n.size <= ?", max_size)
                .push(&format!(" ORDER BY {order}"))
                .limit(limit)
                .push(" @skip_locked");
            due.extend(self.fetch_due(sql).await?);
        }
        due.sort_by_key(|DueNotification { record, .. }| {
            record.delivery_state.next.map(|next| (queue_of(next.step, record.priority), next.at))
        });
        due.truncate(limit);
        Ok(due)
    }

    /// `sql` must select [`RECORD`] and the `size` column, and lock the rows.
    pub async fn fetch_due(&mut self, sql: Sql<'_>) -> Result<Vec<DueNotification>> {
        let rows = self.fetch_all(sql).await?;
        let mut due = Vec::with_capacity(rows.len());
        for (row, record) in rows.iter().zip(self.read_or_set_aside(&rows).await?) {
            if let Some(record) = record {
                let size = row.count(RECORD_WIDTH).unwrap_or_default();
                due.push(DueNotification { record: record.into(), size });
            }
        }
        Ok(due)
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
            // This seeks once in each queue. A plain min() over several queues would read them
            // whole.
            let time = due_column(query.selection);
            let rows = from_clause(query.selection, "= column1");
            let queues = queue_list(query.selection, "), (");
            let sql = format!(
                "SELECT min((SELECT {time} FROM {rows} ORDER BY {time} LIMIT 1)), @now
                 FROM (VALUES ({queues})) AS queues"
            );
            let row = self.fetch_one(bind_query(query, sql)).await?;
            self.set_clock(row.time(1)?);
            times.extend(row.get::<Option<i64>>(0)?.map(Time::from_millis));
        }
        Ok(times.into_iter().min())
    }
}

/// The column that says when a selected notification is due.
fn due_column(selection: Selection) -> &'static str {
    if selection == Selection::Expiring { "expiring_at" } else { "due_at" }
}

/// The numbers of the queues to search, joined by `separator`.
fn queue_list(selection: Selection, separator: &str) -> String {
    let queues = match selection {
        Selection::All(kind) => queues_for(kind),
        Selection::CallsExceptMovableUrgent | Selection::Movable(_) => queues_for(WorkKind::Calls),
        Selection::MovableUrgent(_) => &[URGENT],
        Selection::ProbeCandidates => ORDINARY_CALLS,
        Selection::Expiring => queues_for(WorkKind::Timers),
    };
    queues.iter().map(u32::to_string).collect::<Vec<_>>().join(separator)
}

/// What follows `FROM`. `queue` is the rest of a condition on that column, such as `IN (2, 3)`.
fn from_clause(selection: Selection, queue: &str) -> String {
    let (index, condition) = match selection {
        Selection::All(_) => ("due", String::new()),
        Selection::Movable(_) | Selection::MovableUrgent(_) => {
            ("movable", "AND movable_on = $2".into())
        }
        Selection::CallsExceptMovableUrgent => {
            ("due", format!("AND (queue <> {URGENT} OR movable_on IS NULL)"))
        }
        Selection::ProbeCandidates => ("due", "AND retrying_since IS NULL".into()),
        Selection::Expiring => {
            return "notifications AS n @by(notifications_expiring)
                        WHERE vendor = $1 AND expiring_at IS NOT NULL"
                .into();
        }
    };
    format!(
        "notifications AS n @by(notifications_{index})
             WHERE queue {queue} AND vendor = $1 AND due_at IS NOT NULL {condition}"
    )
}

/// Binds the parameters that [`from_clause`] uses: the vendor, and perhaps a route.
fn bind_query(query: ClaimQuery<'_>, text: String) -> Sql<'_> {
    let sql = Sql::new(text).bind(query.vendor);
    match query.selection {
        Selection::Movable(route) | Selection::MovableUrgent(route) => sql.bind(route),
        _ => sql,
    }
}
