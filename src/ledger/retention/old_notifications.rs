//! Finds and removes the notifications that finished before a retention cutoff.

use std::collections::BTreeSet;

use crate::{
    ledger::{
        error::Result,
        notification_table::NotificationTable,
        query::ScannedNotification,
        queues::SET_ASIDE,
        rows::RECORD,
        store::{RowSet, Sql, Store, row},
        tables::{notifications::seq_rows, orders::order_id, pending_writes::PendingWrites},
    },
    model::{Record, RouteName, Seq, Time, Watermarks},
};

/// Some notifications that have an outcome, in order of arrival.
pub struct OldNotifications {
    pub rows: Vec<ScannedNotification>,
    /// Where the next page starts. `None` if no later notification arrived by the cutoff.
    pub next: Option<Seq>,
}

impl Store {
    /// The next page of notifications after `after` that arrived by `cutoff`, on `route` if one is
    /// given. With `only_unerased`,
    /// it skips those whose personal data is already erased.
    pub async fn old_notifications(
        &self,
        after: Seq,
        cutoff: Time,
        route: Option<&RouteName>,
        only_unerased: bool,
    ) -> Result<OldNotifications> {
        let paged = if only_unerased { "contents" } else { "finished_notifications" };
        let end = self.end_of_range(paged, "seq", after.0).await?.unwrap_or(i64::MAX);
        let finished = if only_unerased {
            "contents AS c CROSS JOIN finished_notifications AS n
             WHERE n.seq = c.seq AND c.seq > $1 AND c.seq <= $2"
        } else {
            "finished_notifications AS n WHERE n.seq > $1 AND n.seq <= $2"
        };
        // A notification with an outcome is in the open table if it has been set aside.
        let sql = Sql::new(format!(
            "SELECT {RECORD}, n.size FROM {finished} AND n.created_at <= $3
               AND ($4 IS NULL OR n.route = $4)
             UNION ALL SELECT {RECORD}, n.size FROM open_notifications AS n @by(open_due)
             WHERE n.queue = {SET_ASIDE} AND n.due_at IS NOT NULL
               AND n.seq + 0 > $1 AND n.seq + 0 <= $2"
        ));
        let rows = self.fetch_all(sql.bind(after).bind(end).bind(cutoff).bind(route)).await?;
        let has_more = self.arrival_from(end).await?.is_some_and(|(_, at)| at <= cutoff);
        Ok(OldNotifications {
            rows: rows.iter().map(ScannedNotification::read).collect::<Result<_>>()?,
            next: has_more.then_some(Seq(end)),
        })
    }

    /// Locks these notifications, and removes those that were finished by `cutoff` and still are.
    /// Returns how many it removed.
    pub async fn remove_notifications(&self, records: &[Record], cutoff: Time) -> Result<usize> {
        let order_of = |record: &Record| order_id(&record.tenant, &record.ordering_key);
        let orders: BTreeSet<_> = records.iter().filter_map(order_of).collect();
        let seqs: BTreeSet<_> = records.iter().map(|record| record.seq).collect();
        let mut transaction = self.begin().await?;
        let watermarks = transaction.lock_orders(&orders).await?;
        let mut writes = PendingWrites { watermarks, ..PendingWrites::default() };
        let mut finished = transaction.lock_records(&seqs).await?;
        finished.retain(|row| row.record.is_finished_by(cutoff));
        for record in finished.iter().map(|row| &row.record) {
            if let Some(order) = order_of(record)
                && let Some(watermarks) = writes.watermarks.get_mut(&order)
            {
                watermarks.remember_if_sent(record);
            }
            writes.add_to_count(record, -1);
            writes.erased.push(record.seq);
        }

        let mut keys: Vec<_> = finished.iter().map(|row| &row.record.key).collect();
        keys.sort_unstable();
        let keys: RowSet = keys.into_iter().map(|key| row! { idempotency_key: key }).collect();
        let mut statements = keys.delete_from("notification_keys");
        statements.extend(seq_rows(&writes.erased).delete_from("mail_recipients"));
        for table in NotificationTable::BOTH {
            let rows = finished.iter().filter(|row| row.extras.table == Some(table));
            statements.extend(seq_rows(rows.map(|row| &row.record.seq)).delete_from(table.name()));
        }
        // An order with no watermarks has nothing to remember.
        let empty_orders: Vec<_> = writes
            .watermarks
            .extract_if(.., |_, watermarks| *watermarks == Watermarks::default())
            .map(|(order, _)| order)
            .collect();
        let empty_orders = empty_orders.iter().map(|(tenant, id)| row! { tenant: tenant, id: id });
        statements.extend(empty_orders.collect::<RowSet>().delete_from("orders"));
        // Remember the highest number that was removed, so that it is never used again.
        let highest = Sql::new("UPDATE ledger SET last_seq = $1 WHERE last_seq < $1");
        statements.push(highest.bind(writes.erased.iter().max().copied()));
        transaction.execute_together(statements).await?;

        // A trigger allows this only once the notifications have gone.
        let overflowed = finished.iter().filter(|row| {
            row.extras.history.entry_count() < row.record.delivery_state.history_len as usize
        });
        let overflowed = seq_rows(overflowed.map(|row| &row.record.seq));
        transaction.delete("history_overflow", overflowed).await?;
        transaction.write_all(&mut writes).await?;
        transaction.commit().await?;
        Ok(writes.erased.len())
    }
}
