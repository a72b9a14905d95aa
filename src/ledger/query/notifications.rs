//! Lists notifications, and reads the history and the message of one.

use std::collections::BTreeMap;

use super::{
    filter::{NotificationFilter, apply_filter},
    page::ResultPage,
};
use crate::{
    ledger::{
        error::Result,
        queues::{ALL_QUEUES, SET_ASIDE},
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, SqlRow, Store},
    },
    model::{HistoryEntry, HistoryEvent, Message, Record, Seq, State, Tenant, Time, VendorName},
};

/// A record, with the parts of its content that operators search by.
#[derive(Clone, Debug)]
pub struct StoredNotification {
    pub record: Record,
    /// Empty in a bare cancellation, and after an erasure.
    pub to: String,
    pub labels: BTreeMap<String, String>,
}

/// A history entry, with the start of the vendor's reply if one is stored.
pub struct StoredEntry {
    pub entry: HistoryEntry,
    pub reply: Option<String>,
}

pub struct StateCount {
    pub tenant: Tenant,
    pub vendor: VendorName,
    pub state: State,
    pub total: u64,
}

impl Store {
    /// Lists up to `limit` notifications numbered below `before`, newest first. One that cannot be
    /// read is left out, unless the filter asks for it by ID, which is an error.
    pub async fn list_notifications(
        &self,
        filter: &NotificationFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<StoredNotification>> {
        let sql = select_stored("true");
        // For a rare value, `+ 0` stops PostgreSQL from walking the whole table in order.
        let is_rare = filter.id.is_some()
            || filter.key.is_some()
            || filter.order.is_some()
            || filter.vendor_message_id.is_some();
        let order = if is_rare { "n.seq + 0" } else { "n.seq" };
        let newest = format!(" ORDER BY {order} DESC LIMIT {}", u64::from(limit) + 1);
        let found = self
            .fetch_all(apply_filter(sql, filter).and("n.seq < ?", before).push(&newest))
            .await?;
        if filter.id.is_some() {
            found.iter().try_for_each(|row| row.named_record().map(drop))?;
        }
        page_of(&found, limit)
    }

    /// Lists UNKNOWN notifications, longest in doubt first. `after` is the time of first doubt and
    /// the sequence number of the last one on the previous page.
    pub async fn list_in_doubt(
        &self,
        filter: &NotificationFilter,
        after: Option<(Time, Seq)>,
        limit: u32,
    ) -> Result<ResultPage<StoredNotification>> {
        const ORDER: &str = "ORDER BY n.unknown_since, n.seq";
        // Only the index's entries are sorted, and only the page's rows are read.
        let sql = select_stored(
            "n.seq IN (SELECT n.seq FROM notifications AS n @by(notifications_unknown)
             WHERE n.unknown_since IS NOT NULL AND (n.unknown_since, n.seq) > ($1, $2)",
        );
        let (since, seq) = after.unwrap_or((Time::from_millis(0), Seq(0)));
        let end = format!(" {ORDER} LIMIT {}) {ORDER}", u64::from(limit) + 1);
        let found =
            self.fetch_all(apply_filter(sql.bind(since).bind(seq), filter).push(&end)).await?;
        page_of(&found, limit)
    }

    /// The history, oldest first, without any entry that was added after `record` was read.
    pub async fn history(&self, record: &Record) -> Result<Vec<StoredEntry>> {
        let sql = Sql::new(
            "SELECT position, at, reason, event, body
             FROM history LEFT JOIN replies USING (seq, position)
             WHERE seq = $1 AND position <= $2 ORDER BY position",
        );
        let entry = |row: &SqlRow| {
            // One damaged entry does not hide the others. `ledger verify` reports it.
            let position = row.count(0)?;
            let at = row.time(1)?;
            let reason = record.reason();
            let entry = row.entry().unwrap_or(HistoryEntry {
                position,
                at,
                reason,
                event: HistoryEvent::Other,
            });
            Ok(StoredEntry { entry, reply: row.get(4).unwrap_or_default() })
        };
        self.fetch_all(sql.bind(record.seq).bind(record.delivery_state.history_len))
            .await?
            .iter()
            .map(entry)
            .collect()
    }

    /// `None` after an erasure.
    pub async fn message(&self, seq: Seq) -> Result<Option<Message>> {
        let sql = "SELECT c.message, n.id FROM contents AS c CROSS JOIN notifications AS n
                   WHERE c.seq = $1 AND n.seq = c.seq";
        let found = self.fetch_all(Sql::new(sql).bind(seq)).await?.pop();
        found
            .map(|row| row.json_of("content", 0).map_err(|error| error.in_row(row.text(1))))
            .transpose()
    }

    pub async fn state_counts(&self) -> Result<Vec<StateCount>> {
        let sql = Sql::new(
            "SELECT tenant, vendor, state, CAST(sum(total) AS BIGINT) FROM counts GROUP BY 1, 2, 3",
        );
        let state_count = |row: &SqlRow| {
            Ok(StateCount {
                tenant: row.parsed(0)?,
                vendor: row.parsed(1)?,
                state: row.parsed(2)?,
                total: row.count(3)?,
            })
        };
        self.fetch_all(sql).await?.iter().map(state_count).collect()
    }

    /// Whether any notification has a next step planned.
    pub async fn has_next_step(&self) -> Result<bool> {
        let sql = format!(
            "SELECT seq FROM notifications @by(notifications_due)
             WHERE queue IN ({ALL_QUEUES}) AND due_at IS NOT NULL LIMIT 1"
        );
        Ok(!self.fetch_all(Sql::new(sql)).await?.is_empty())
    }

    /// SENDING notifications whose lease has lapsed without any gateway noticing yet.
    pub async fn lapsed_calls(&self) -> Result<Vec<Seq>> {
        let sql = format!(
            "SELECT seq FROM notifications @by(notifications_unsent)
             WHERE state = 'SENDING' AND state <> 'SENT' AND due_at <= $1 AND queue <> {SET_ASIDE}"
        );
        self.fetch_all(Sql::new(sql).bind(self.now())).await?.iter().map(SqlRow::seq).collect()
    }

    /// Notifications in `state`, numbered above `after`, that wait for nothing or only for a timer.
    pub async fn parked_notifications(
        &self,
        state: State,
        after: Seq,
        limit: u32,
    ) -> Result<Vec<Seq>> {
        let sql = Sql::new(format!(
            "SELECT seq FROM notifications @by(notifications_unsent)
             WHERE state = '{state}' AND state <> 'SENT' AND coalesce(queue, 0) = 0 AND seq > $1
             ORDER BY seq LIMIT $2"
        ));
        self.fetch_all(sql.bind(after).bind(limit)).await?.iter().map(SqlRow::seq).collect()
    }

    /// When the newest notification arrived. The ledger was still being written at that time.
    pub async fn last_intake(&self) -> Result<Option<Time>> {
        let sql = Sql::new("SELECT created_at FROM notifications ORDER BY seq DESC LIMIT 1");
        self.fetch_all(sql).await?.first().map(|row| row.time(0)).transpose()
    }
}

/// Selects the columns that [`read_stored`] reads.
fn select_stored<'a>(condition: &str) -> Sql<'a> {
    Sql::new(format!(
        "SELECT {RECORD}, coalesce(c.recipient, ''), coalesce(c.labels, '{{}}')
         FROM notifications AS n LEFT JOIN contents AS c ON c.seq = n.seq WHERE {condition}"
    ))
}

/// `rows` comes from a query for `limit + 1` rows. Unreadable rows still count towards the page.
fn page_of(rows: &[SqlRow], limit: u32) -> Result<ResultPage<StoredNotification>> {
    let (shown, more) = rows.split_at(rows.len().min(limit as usize));
    let next = match shown.last() {
        Some(last) if !more.is_empty() => Some(last.seq()?.0),
        _ => None,
    };
    Ok(ResultPage { items: shown.iter().filter_map(|row| read_stored(row).ok()).collect(), next })
}

fn read_stored(row: &SqlRow) -> Result<StoredNotification> {
    // Damaged labels are no reason to hide a notification.
    let labels = row.json(RECORD_WIDTH + 1).unwrap_or_default();
    Ok(StoredNotification { record: row.record()?, to: row.text(RECORD_WIDTH), labels })
}
