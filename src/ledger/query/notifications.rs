//! Lists and counts notifications.

use std::collections::BTreeMap;

use super::{
    filter::{NotificationFilter, RowFilter},
    page::ResultPage,
    search::Cursor,
};
use crate::{
    ledger::{
        error::Result,
        notification_table::{LAST_SEQ, column_of, open_in_state},
        queues::SET_ASIDE,
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, SqlRow, Store},
    },
    model::{Recipient, RecipientKind, Record, Seq, State, Tenant, Time, VendorName},
};

/// A record, with the parts of its content that operators search by.
#[derive(Clone, Debug)]
pub struct StoredNotification {
    pub record: Record,
    /// Empty in a bare cancellation, and after an erasure.
    pub recipients: Vec<Recipient>,
    pub labels: BTreeMap<String, String>,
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
        let cursor = Cursor::Before(before.unwrap_or(i64::MAX));
        let found = self.search(filter, &stored_columns(), cursor, limit as usize + 1).await?;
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
        // Only the index's entries are sorted, and only the page's rows are read.
        let page = Sql::new(format!(
            "SELECT {} FROM open_notifications AS n WHERE n.seq IN (
                 SELECT n.seq FROM open_notifications AS n @by(open_unknown)
                 WHERE n.unknown_since IS NOT NULL AND (n.unknown_since, n.seq) > ($1, $2)",
            stored_columns()
        ));
        let (since, seq) = after.unwrap_or((Time::from_millis(0), Seq(0)));
        let row_filter = RowFilter::of(filter);
        let page = row_filter.add_to(page.bind(since).bind(seq));
        let order = " ORDER BY n.unknown_since, n.seq";
        let page = page.push(order).limit(limit as usize + 1).push(")").push(order);
        page_of(&self.fetch_all(page).await?, limit)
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

    /// Counts the notifications that have a label, by state. Unlike the totals, this reads each one.
    pub async fn count_labelled(
        &self,
        tenant: Option<&Tenant>,
        (name, value): &(String, String),
    ) -> Result<Vec<(State, u64)>> {
        let select =
            "SELECT n.state, count(*) FROM labels AS s CROSS JOIN @table AS n WHERE n.seq = s.seq";
        let sql = Sql::new(select)
            .and("s.name = ?", Some(name))
            .and("s.value = ?", Some(value))
            .and("n.tenant || '' = ?", tenant)
            .push(" GROUP BY n.state");
        let rows = self.fetch_all(sql.in_both_tables()).await?;
        rows.iter().map(|row| Ok((row.parsed(0)?, row.count(1)?))).collect()
    }

    /// Up to `limit` of the values that the label `name` has, in order. It skips through the index,
    /// so it does not read each notification.
    pub async fn label_values(&self, name: &str, limit: usize) -> Result<Vec<String>> {
        let sql = Sql::new(
            "WITH RECURSIVE found (value) AS (
                 SELECT min(value) FROM labels WHERE name = $1
                 UNION ALL SELECT (SELECT min(value) FROM labels WHERE name = $1 AND value > found.value)
                 FROM found WHERE found.value IS NOT NULL)
             SELECT value FROM found WHERE value IS NOT NULL",
        );
        Ok(self
            .fetch_all(sql.bind(name).limit(limit))
            .await?
            .iter()
            .map(|row| row.text(0))
            .collect())
    }

    /// Whether any notification has a next step planned.
    pub async fn has_next_step(&self) -> Result<bool> {
        let sql = format!(
            "SELECT seq FROM open_notifications @by(open_due)
             WHERE queue <> {SET_ASIDE} AND due_at IS NOT NULL LIMIT 1"
        );
        Ok(!self.fetch_all(Sql::new(sql)).await?.is_empty())
    }

    /// SENDING notifications whose lease has lapsed without any gateway noticing yet.
    pub async fn lapsed_calls(&self) -> Result<Vec<Seq>> {
        let (rows, _) = open_in_state(State::Sending);
        let sql = format!("SELECT seq FROM {rows} AND due_at <= $1 AND queue <> {SET_ASIDE}");
        self.fetch_all(Sql::new(sql).bind(self.now())).await?.iter().map(SqlRow::seq).collect()
    }

    /// Notifications in `state`, numbered above `after`, that wait for nothing or only for a timer.
    pub async fn parked_notifications(
        &self,
        state: State,
        after: Seq,
        limit: u32,
    ) -> Result<Vec<Seq>> {
        let (rows, seq) = open_in_state(state);
        let sql = Sql::new(format!(
            "SELECT seq FROM {rows} AND coalesce(queue, 0) = 0 AND {seq} > $1 ORDER BY {seq} LIMIT $2"
        ));
        self.fetch_all(sql.bind(after).bind(limit)).await?.iter().map(SqlRow::seq).collect()
    }

    /// When the newest notification arrived. The ledger was still being written at that time.
    pub async fn last_intake(&self) -> Result<Option<Time>> {
        let sql = Sql::new(format!("SELECT {}", column_of("created_at", LAST_SEQ)));
        Ok(self.fetch_one(sql).await?.get::<Option<i64>>(0)?.map(Time::from_millis))
    }
}

/// The columns that [`read_stored`] reads.
fn stored_columns() -> String {
    format!(
        "{RECORD}, coalesce((SELECT recipient FROM contents WHERE seq = n.seq), ''),
         (SELECT labels FROM contents WHERE seq = n.seq),
         (SELECT recipients FROM contents WHERE seq = n.seq)"
    )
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
    // A notification with no labels has null. Damaged labels are no reason to hide a notification.
    let labels = row.json(RECORD_WIDTH + 1).unwrap_or_default();
    let recipients = match (row.json(RECORD_WIDTH + 2), row.text(RECORD_WIDTH)) {
        (Ok(several), _) => several,
        (_, first) if first.is_empty() => Vec::new(),
        (_, address) => vec![Recipient { kind: RecipientKind::To, address }],
    };
    Ok(StoredNotification { record: row.record()?, recipients, labels })
}
