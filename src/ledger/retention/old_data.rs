//! Finds and removes the data that is older than a retention cutoff.

use std::collections::BTreeSet;

use crate::{
    ledger::{
        error::Result,
        query::ScannedNotification,
        rows::RECORD,
        store::{Sql, Store, row},
        tables::{
            bulk::{ROWS_AT_ONCE, split_by_size},
            orders::order_id,
            pending_writes::PendingWrites,
        },
    },
    model::{Record, Seq, Time, Watermarks},
};

impl Store {
    /// The next few notifications after `after`, in order of arrival. With `only_unerased`, it
    /// skips those whose personal data is already erased.
    pub async fn oldest_notifications(
        &self,
        after: Seq,
        only_unerased: bool,
    ) -> Result<Vec<ScannedNotification>> {
        let table = if only_unerased { "contents" } else { "notifications" };
        let sql = Sql::new(format!(
            "SELECT {RECORD}, n.size FROM {table} AS t CROSS JOIN notifications AS n
             WHERE n.seq = t.seq AND t.seq > $1 ORDER BY t.seq"
        ));
        self.fetch_all(sql.bind(after).limit(ROWS_AT_ONCE))
            .await?
            .iter()
            .map(ScannedNotification::read)
            .collect()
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
        finished.retain(|record| record.is_finished_by(cutoff));
        for record in &finished {
            if let Some(order) = order_of(record)
                && let Some(watermarks) = writes.watermarks.get_mut(&order)
            {
                watermarks.remember_if_sent(record);
            }
            writes.add_to_count(record, -1);
            writes.erased.push(record.seq);
        }
        let ids = finished.iter().map(|record| row! { tenant: &record.tenant, id: &record.id });
        transaction.delete("names", ids.collect()).await?;

        // An order with no watermarks has nothing to remember.
        let empty_orders: Vec<_> = writes
            .watermarks
            .extract_if(.., |_, watermarks| *watermarks == Watermarks::default())
            .map(|(order, _)| order)
            .collect();
        let empty_orders = empty_orders.iter().map(|(tenant, id)| row! { tenant: tenant, id: id });
        transaction.delete("orders", empty_orders.collect()).await?;

        transaction.delete_by_seq(&["notifications", "history"], &writes.erased).await?;
        // Remember the highest number that was removed, so that it is never used again.
        let highest = Sql::new("UPDATE ledger SET last_seq = $1 WHERE last_seq < $1");
        transaction.execute(highest.bind(writes.erased.last().copied())).await?;
        transaction.write_all(&writes).await?;
        transaction.commit().await?;
        Ok(writes.erased.len())
    }

    /// Erases the archive entries, and deletes the approval requests, from `cutoff` or earlier.
    pub async fn erase_archive_and_approvals(&self, cutoff: Time) -> Result<()> {
        self.erase_old_entries(cutoff).await?;
        let old = "SELECT number, CAST(octet_length(request) AS BIGINT) FROM approvals
                   WHERE requested_at <= $1";
        loop {
            let found = self.fetch_sizes(Sql::new(old).bind(cutoff).limit(ROWS_AT_ONCE)).await?;
            if found.is_empty() {
                return Ok(());
            }
            for batch in split_by_size(found, |(_, size)| *size) {
                let mut transaction = self.begin().await?;
                let numbers = batch.iter().map(|&(number, _)| row! { number: number }).collect();
                transaction.delete("approvals", numbers).await?;
                transaction.record_erasure().await?;
                transaction.commit().await?;
                self.let_others_write().await;
            }
        }
    }

    /// Deletes the archive entries and the audit entries from `cutoff` or earlier.
    pub async fn remove_archive_and_audit_log(&self, cutoff: Time) -> Result<()> {
        // Each entry is erased first. That removes its hash from other tables, and makes it small.
        self.erase_old_entries(cutoff).await?;
        let erased = "last_at <= $1 AND raw IS NULL";
        self.delete_in_batches("archive", erased, cutoff).await?;
        self.delete_in_batches("actions", "at <= $1", cutoff).await
    }

    async fn erase_old_entries(&self, cutoff: Time) -> Result<()> {
        let old = "SELECT number, size FROM archive WHERE last_at <= $1 AND raw IS NOT NULL";
        loop {
            let entries = self.fetch_sizes(Sql::new(old).bind(cutoff).limit(ROWS_AT_ONCE)).await?;
            if entries.is_empty() {
                return Ok(());
            }
            self.erase_archive_entries(&entries, Some(cutoff), None).await?;
        }
    }
}
