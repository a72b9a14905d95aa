//! The events that subscribers have yet to take. There is no cursor, so none can be passed over.

use serde_json::Value;

use super::{
    Result,
    rows::json,
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{Notice, SubscriberName, Time};

/// How many events one transaction of [`Store::bring_events_forward`] changes.
const BATCH: u32 = 1000;
/// An event's type is its routing key, which AMQP limits to this many bytes.
const LONGEST_TYPE: usize = 255;

pub struct QueuedEvent {
    pub sequence: i64,
    /// How often it has not been taken.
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

impl Transaction<'_> {
    /// They are numbered while their notification is locked, so its later events number higher.
    pub async fn queue_events(&mut self, events: &[(&SubscriberName, Notice)]) -> Result<()> {
        let rows = events.iter().map(|(subscriber, notice)| {
            row! { subscriber: *subscriber, due_at: notice.timestamp, attempts: 0_u32, body: json(notice) }
        });
        self.insert("events", rows.collect()).await
    }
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
        // In SQLite, one body that is not UTF-8 fails the whole query. Each is then read alone.
        let (rows, has_bodies) = match self.all(select("number, attempts, body")).await {
            Ok(rows) => (rows, true),
            Err(_) => (self.all(select("number, attempts")).await?, false),
        };
        let mut due = DueEvents::default();
        for row in rows {
            let (sequence, attempts) = (row.get(0)?, row.count(1)?);
            let body = if has_bodies {
                event_body(&row, 2)
            } else {
                match self.read_event(sequence).await? {
                    Stored::Readable(body) => Some(body),
                    Stored::Damaged => None,
                    Stored::Gone => continue,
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
        // One statement, so that the oldest event cannot be taken between counting and reading it.
        // `+ 0` keeps the planner on this subscriber's index entries.
        let select = |columns: &str| {
            let sql = format!(
                "SELECT (SELECT count(*) FROM events WHERE subscriber = $1), {columns} FROM events
                 WHERE number = (SELECT min(number + 0) FROM events WHERE subscriber = $1)"
            );
            Sql::new(sql).bind(subscriber)
        };
        let (row, body) = match self.all(select("number, body")).await {
            Ok(mut rows) => {
                let Some(row) = rows.pop() else { return Ok(None) };
                let body = event_body(&row, 2);
                (row, body)
            }
            Err(error) => {
                let Some(row) = self.all(select("number")).await?.pop() else { return Ok(None) };
                match self.read_event(row.get(1)?).await? {
                    Stored::Readable(body) => (row, Some(body)),
                    Stored::Damaged => (row, None),
                    Stored::Gone => return Err(error),
                }
            }
        };
        let oldest_since = body.as_ref().and_then(timestamp);
        Ok(Some(EventBacklog { count: row.count(0)?, oldest_sequence: row.get(1)?, oldest_since }))
    }

    /// Forgets the events that were taken, and puts the others off until their times.
    pub async fn settle_events(&self, taken: &[i64], put_off: &[(i64, Time)]) -> Result<()> {
        let mut transaction = self.begin().await?;
        let taken = taken.iter().map(|&number| row! { number: number }).collect();
        transaction.delete("events", taken).await?;
        let put_off = put_off.iter().map(|&(number, at)| row! { number: number, due_at: at });
        let delay = "UPDATE events AS e SET due_at = j.due_at, attempts = attempts + 1
                     FROM @set WHERE e.number = j.number";
        transaction.execute_over(put_off.collect(), delay).await?;
        transaction.commit().await
    }

    pub async fn waiting_events(&self) -> Result<Vec<(SubscriberName, u64)>> {
        let sql = Sql::new("SELECT subscriber, count(*) FROM events GROUP BY subscriber");
        self.all(sql).await?.iter().map(|row| Ok((row.parsed(0)?, row.count(1)?))).collect()
    }

    /// Makes the events that are due later than now due now, as after the clock has stepped back.
    /// With `only_untried`, an event that a subscriber has refused keeps its backoff.
    pub async fn bring_events_forward(&self, only_untried: bool) -> Result<()> {
        let later = if only_untried { "due_at > $1 AND attempts = 0" } else { "due_at > $1" };
        let mut after = 0_i64;
        loop {
            let select = Sql::new(format!(
                "SELECT number FROM events WHERE {later} AND number > $2 ORDER BY number LIMIT $3"
            ));
            let batch = self.all(select.bind(self.now()).bind(after).bind(BATCH)).await?;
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

    async fn read_event(&self, sequence: i64) -> Result<Stored> {
        let select = |column: &str| {
            Sql::new(format!("SELECT {column} FROM events WHERE number = $1")).bind(sequence)
        };
        let rows = match self.all(select("body")).await {
            Ok(rows) => rows,
            // The body is at fault only if the rest of the row can be read, and it fails again.
            Err(_) => {
                self.all(select("attempts")).await?;
                let Ok(rows) = self.all(select("body")).await else { return Ok(Stored::Damaged) };
                rows
            }
        };
        let Some(row) = rows.first() else { return Ok(Stored::Gone) };
        Ok(event_body(row, 0).map_or(Stored::Damaged, Stored::Readable))
    }
}

enum Stored {
    Readable(Value),
    Damaged,
    /// The subscriber has taken it.
    Gone,
}

/// `None` unless the column holds an event with all that it takes to deliver it.
fn event_body(row: &Row, column: usize) -> Option<Value> {
    let body: Value = row.json(column).ok()?;
    body["id"].as_str()?.parse::<uuid::Uuid>().ok()?;
    timestamp(&body)?;
    (body["type"].as_str()?.len() <= LONGEST_TYPE).then_some(body)
}

fn timestamp(body: &Value) -> Option<Time> {
    body["timestamp"].as_str()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::{Database, Opening};

    #[tokio::test(flavor = "multi_thread")]
    async fn events_are_brought_forward_in_batches_and_refused_ones_only_if_asked() {
        let folder = tempfile::TempDir::new().unwrap();
        let database = Database::Sqlite(folder.path().join("didsend.db"));
        let store = Store::open(&database, Opening::Migrate).await.unwrap();
        let fill = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)
            INSERT INTO events (subscriber, due_at, attempts, body) SELECT 'crm', $1, i % 2, '' FROM n";
        let next_hour = store.now() + std::time::Duration::from_secs(3600);
        store.write(Sql::new(fill).bind(next_hour)).await.unwrap();
        let later = async || {
            let sql = "SELECT count(*), coalesce(sum(attempts), 0) FROM events WHERE due_at > $1";
            let row = store.one(Sql::new(sql).bind(store.now())).await.unwrap();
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
