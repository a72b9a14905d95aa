//! The events that subscribers have yet to take. An event is deleted once it is taken.
//!
//! There is no cursor, because an event can commit after others with higher numbers.

use serde_json::Value;

use crate::{
    ledger::{
        encoding::json,
        error::Result,
        store::{RowSet, Sql, SqlRow, Store, row},
    },
    model::{SubscriberEvent, SubscriberName, Time},
};

/// How many events one transaction of [`Store::bring_events_forward`] changes.
const ROWS_AT_ONCE: u32 = 1000;
/// An event's type is its routing key, which AMQP limits to this many bytes.
const MAX_TYPE_BYTES: usize = 255;

pub struct QueuedEvent {
    pub sequence: i64,
    /// How many deliveries of this event have failed.
    pub attempts: u32,
    pub body: Value,
}

#[derive(Default)]
pub struct DueEvents {
    pub readable: Vec<QueuedEvent>,
    /// The sequence and the attempts of each event whose body is damaged.
    pub unreadable: Vec<(i64, u32)>,
}

/// What one subscriber has yet to take.
pub struct EventBacklog {
    pub count: u64,
    pub oldest_sequence: i64,
    /// When the oldest event happened, or `None` if its body is damaged.
    pub oldest_since: Option<Time>,
}

/// Events are numbered while their notification is locked, so its later events get higher numbers.
pub fn event_rows<'a>(events: &[(&'a SubscriberName, SubscriberEvent)]) -> RowSet<'a> {
    let rows = events.iter().map(|(subscriber, event)| {
        row! { subscriber: *subscriber, due_at: event.timestamp, attempts: 0_u32, body: json(event) }
    });
    rows.collect()
}

impl Store {
    pub async fn due_events(&self, subscriber: &SubscriberName, limit: u32) -> Result<DueEvents> {
        let select = |columns: &str| {
            let sql = format!(
                "SELECT {columns} FROM events WHERE subscriber = $1 AND due_at <= $2
                 ORDER BY due_at, number LIMIT $3"
            );
            Sql::new(sql).bind(subscriber).bind(self.now()).bind(limit)
        };
        // One damaged body can fail the whole query. In that case, each body is read separately.
        let (rows, has_bodies) = match self.fetch_all(select("number, attempts, body")).await {
            Ok(rows) => (rows, true),
            Err(_) => (self.fetch_all(select("number, attempts")).await?, false),
        };
        let mut due = DueEvents::default();
        for row in rows {
            let sequence = row.get(0)?;
            let attempts = row.count(1)?;
            let body = if has_bodies {
                event_body(&row, 2)
            } else {
                match self.read_event(sequence).await? {
                    EventBody::Readable(body) => Some(body),
                    EventBody::Damaged => None,
                    EventBody::Gone => continue,
                }
            };
            match body {
                Some(body) => due.readable.push(QueuedEvent { sequence, attempts, body }),
                None => due.unreadable.push((sequence, attempts)),
            }
        }
        Ok(due)
    }

    /// `None` if no event is waiting for the subscriber.
    pub async fn event_backlog(&self, subscriber: &SubscriberName) -> Result<Option<EventBacklog>> {
        // This is one statement, so the oldest event cannot be taken between the count and the
        // read. `+ 0` keeps the planner on this subscriber's index entries.
        let select = |columns: &str| {
            let sql = format!(
                "SELECT (SELECT count(*) FROM events WHERE subscriber = $1), {columns} FROM events
                 WHERE number = (SELECT min(number + 0) FROM events WHERE subscriber = $1)"
            );
            Sql::new(sql).bind(subscriber)
        };
        let (row, body) = match self.fetch_all(select("number, body")).await {
            Ok(mut rows) => {
                let Some(row) = rows.pop() else { return Ok(None) };
                let body = event_body(&row, 2);
                (row, body)
            }
            Err(error) => {
                let Some(row) = self.fetch_all(select("number")).await?.pop() else {
                    return Ok(None);
                };
                match self.read_event(row.get(1)?).await? {
                    EventBody::Readable(body) => (row, Some(body)),
                    EventBody::Damaged => (row, None),
                    EventBody::Gone => return Err(error),
                }
            }
        };
        let oldest_since = body.as_ref().and_then(timestamp);
        Ok(Some(EventBacklog { count: row.count(0)?, oldest_sequence: row.get(1)?, oldest_since }))
    }

    /// Deletes the events that were taken, and postpones each of the others until the given time.
    pub async fn record_event_deliveries(
        &self,
        taken: &[i64],
        postponed: &[(i64, Time)],
    ) -> Result<()> {
        let mut transaction = self.begin().await?;
        let taken = taken.iter().map(|&number| row! { number: number }).collect();
        transaction.delete("events", taken).await?;
        let postponed = postponed.iter().map(|&(number, at)| row! { number: number, due_at: at });
        let delay = "UPDATE events AS e SET due_at = j.due_at, attempts = attempts + 1
                     FROM @set WHERE e.number = j.number";
        transaction.execute_for_rows(postponed.collect(), delay).await?;
        transaction.commit().await
    }

    pub async fn waiting_event_counts(&self) -> Result<Vec<(SubscriberName, u64)>> {
        let sql = Sql::new("SELECT subscriber, count(*) FROM events GROUP BY subscriber");
        self.fetch_all(sql).await?.iter().map(|row| Ok((row.parsed(0)?, row.count(1)?))).collect()
    }

    /// Makes every future event due now, which is needed after the clock has stepped back.
    /// With `only_untried`, an event that a subscriber has refused keeps its backoff.
    pub async fn bring_events_forward(&self, only_untried: bool) -> Result<()> {
        let later = if only_untried { "due_at > $1 AND attempts = 0" } else { "due_at > $1" };
        let mut after = 0_i64;
        loop {
            let select = Sql::new(format!(
                "SELECT number FROM events WHERE {later} AND number > $2 ORDER BY number LIMIT $3"
            ));
            let batch =
                self.fetch_all(select.bind(self.now()).bind(after).bind(ROWS_AT_ONCE)).await?;
            let Some(last) = batch.last() else { return Ok(()) };
            let last: i64 = last.get(0)?;
            let mut transaction = self.begin().await?;
            let update = Sql::new(format!(
                "UPDATE events SET due_at = $1 WHERE {later} AND number > $2 AND number <= $3"
            ));
            transaction.execute(update.bind(transaction.now).bind(after).bind(last)).await?;
            transaction.commit().await?;
            after = last;
        }
    }

    /// Reads one event's body, and tells a damaged body from a failure of the database.
    async fn read_event(&self, sequence: i64) -> Result<EventBody> {
        let select = |column: &str| {
            Sql::new(format!("SELECT {column} FROM events WHERE number = $1")).bind(sequence)
        };
        let rows = match self.fetch_all(select("body")).await {
            Ok(rows) => rows,
            // The body is damaged only if the rest of the row can be read, and the body fails
            // again.
            Err(_) => {
                self.fetch_all(select("attempts")).await?;
                let Ok(rows) = self.fetch_all(select("body")).await else {
                    return Ok(EventBody::Damaged);
                };
                rows
            }
        };
        let Some(row) = rows.first() else { return Ok(EventBody::Gone) };
        Ok(event_body(row, 0).map_or(EventBody::Damaged, EventBody::Readable))
    }
}

enum EventBody {
    Readable(Value),
    Damaged,
    /// The subscriber has taken the event.
    Gone,
}

/// `None` unless the column holds an event with every field that its delivery needs.
fn event_body(row: &SqlRow, column: usize) -> Option<Value> {
    let body: Value = row.json(column).ok()?;
    body["id"].as_str()?.parse::<uuid::Uuid>().ok()?;
    timestamp(&body)?;
    if body["type"].as_str()?.len() <= MAX_TYPE_BYTES { Some(body) } else { None }
}

fn timestamp(body: &Value) -> Option<Time> {
    body["timestamp"].as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::store::{Database, OpenMode};

    #[tokio::test(flavor = "multi_thread")]
    async fn events_are_brought_forward_in_batches_and_refused_ones_only_if_asked() {
        let folder = tempfile::TempDir::new().unwrap();
        let database = Database::sqlite_file(folder.path().join("didsend.db"));
        let store = Store::open(&database, OpenMode::Migrate).await.unwrap();
        let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
            INSERT INTO events (subscriber, due_at, attempts, body) SELECT 'crm', $1, i % 2, '' FROM n";
        let next_hour = store.now() + std::time::Duration::from_secs(3600);
        store.write(Sql::new(fill).bind(next_hour)).await.unwrap();
        let later = async || {
            let sql = "SELECT count(*), coalesce(sum(attempts), 0) FROM events WHERE due_at > $1";
            let row = store.fetch_one(Sql::new(sql).bind(store.now())).await.unwrap();
            [0, 1].map(|column| row.get::<i64>(column).unwrap())
        };

        store.bring_events_forward(true).await.unwrap();
        assert_eq!(later().await, [2500, 2500]);
        store.bring_events_forward(false).await.unwrap();
        assert_eq!(later().await, [0, 0]);

        let _writer_is_taken = store.begin().await.unwrap();
        store.bring_events_forward(false).await.unwrap();
    }
}
