//! The events that subscribers have yet to take. There is no cursor, so none can be passed over.

use super::{
    Result,
    rows::json,
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{Notice, SubscriberName, Time};

pub struct QueuedEvent {
    pub sequence: i64,
    /// How often it has not been taken.
    pub attempts: u32,
    pub body: serde_json::Value,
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
    pub async fn due_events(
        &self,
        subscriber: &SubscriberName,
        limit: u32,
    ) -> Result<Vec<QueuedEvent>> {
        let sql = Sql::new(
            "SELECT number, attempts, body FROM events WHERE subscriber = $1 AND due_at <= $2
             ORDER BY due_at, number LIMIT $3",
        );
        let event = |row: &Row| {
            Ok(QueuedEvent { sequence: row.get(0)?, attempts: row.count(1)?, body: row.json(2)? })
        };
        self.all(sql.bind(subscriber).bind(self.now()).bind(limit))
            .await?
            .iter()
            .map(event)
            .collect()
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
}
