//! Removes what is no longer to be kept, in transactions of bounded size.

mod erasure;
mod leftovers;

use std::{collections::BTreeSet, time::Duration};

pub(super) use self::erasure::ERASED_HASH;
use super::{
    Ledger, Result,
    commit::Writes,
    query::Matched,
    rows::RECORD,
    store::{Row, Sql, Store, row},
};
use crate::model::{Marks, Record, Seq, Time};

const AT_ONCE: usize = 500;
/// SQLite overwrites every byte that it deletes, so erasing a row costs as much as storing it did.
const BATCH_BYTES: u64 = 2 << 20;
/// A process that waits for SQLite's write lock tries for it every millisecond.
const GAP_BETWEEN_COMMITS: Duration = Duration::from_millis(3);

impl Ledger {
    /// Splits `items` into batches that are small enough for one transaction each. An item that
    /// is larger than that has a batch to itself.
    pub fn batches<T>(items: impl IntoIterator<Item = T>, size: impl Fn(&T) -> u64) -> Vec<Vec<T>> {
        let (mut batches, mut bytes) = (Vec::<Vec<T>>::new(), 0_u64);
        for item in items {
            bytes = bytes.saturating_add(size(&item));
            match batches.last_mut() {
                Some(batch) if bytes <= BATCH_BYTES => batch.push(item),
                _ => {
                    bytes = size(&item);
                    batches.push(vec![item]);
                }
            }
        }
        batches
    }
}

impl Store {
    /// For a long run of commits, which would otherwise keep other processes from writing.
    pub async fn let_others_write(&self) {
        if self.blocks() {
            tokio::time::sleep(GAP_BETWEEN_COMMITS).await;
        }
    }

    /// The next rows in order of arrival: all, or only those that still have their personal data.
    pub async fn oldest(&self, after: Seq, only_unerased: bool) -> Result<Vec<Matched>> {
        let table = if only_unerased { "contents" } else { "notifications" };
        let sql = Sql::new(format!(
            "SELECT {RECORD}, n.size FROM {table} AS t CROSS JOIN notifications AS n
             WHERE n.seq = t.seq AND t.seq > $1 ORDER BY t.seq"
        ));
        self.all(sql.bind(after).limit(AT_ONCE)).await?.iter().map(Matched::read).collect()
    }

    /// Removes those that are still finished by `cutoff` once they are locked, and returns how many.
    pub async fn remove(&self, records: &[Record], cutoff: Time) -> Result<usize> {
        let order = |it: &Record| Some((it.tenant.clone(), it.purpose.order.as_ref()?.id.clone()));
        let (orders, seqs): (BTreeSet<_>, BTreeSet<_>) =
            (records.iter().filter_map(order).collect(), records.iter().map(|it| it.seq).collect());
        let (mut transaction, mut writes) = (self.begin().await?, Writes::default());
        writes.marks = transaction.lock_orders(&orders).await?;
        let mut finished = transaction.records(&seqs).await?;
        finished.retain(|record| record.is_finished_by(cutoff));
        for record in &finished {
            if let Some(marks) = order(record).and_then(|name| writes.marks.get_mut(&name)) {
                marks.remember(record);
            }
            writes.count(record, -1);
            writes.erased.push(record.seq);
        }
        let names = finished.iter().map(|it| row! { tenant: &it.tenant, id: &it.id }).collect();
        transaction.delete("names", names).await?;
        let unmarked = writes.marks.extract_if(.., |_, marks| *marks == Marks::default());
        let unmarked: Vec<_> = unmarked.map(|(name, _)| name).collect();
        let unmarked =
            unmarked.iter().map(|(tenant, id)| row! { tenant: tenant, id: id }).collect();
        transaction.delete("orders", unmarked).await?;
        transaction.delete_from(&["notifications", "history"], &writes.erased).await?;
        let highest = Sql::new("UPDATE ledger SET last_seq = $1 WHERE last_seq < $1");
        transaction.execute(highest.bind(writes.erased.last().copied())).await?;
        transaction.store(&writes).await?;
        transaction.commit().await.map(|()| writes.erased.len())
    }

    /// Erases the archive's entries, and drops the requests for approval, from before `cutoff`.
    pub async fn erase_the_rest(&self, cutoff: Time) -> Result<()> {
        self.erase_old_entries(cutoff).await?;
        let old = "SELECT number, CAST(octet_length(request) AS BIGINT) FROM approvals
                   WHERE requested_at <= $1";
        loop {
            let found = self.sizes(Sql::new(old).bind(cutoff).limit(AT_ONCE)).await?;
            if found.is_empty() {
                return Ok(());
            }
            for batch in Ledger::batches(found, |(_, size)| *size) {
                let mut transaction = self.begin().await?;
                let numbers = batch.iter().map(|&(number, _)| row! { number: number }).collect();
                transaction.delete("approvals", numbers).await?;
                transaction.note_erasure().await?;
                transaction.commit().await?;
                self.let_others_write().await;
            }
        }
    }

    pub async fn remove_the_rest(&self, cutoff: Time) -> Result<()> {
        // Erasing an entry first removes its hash from other tables, and leaves little to delete.
        self.erase_old_entries(cutoff).await?;
        let erased = "last_at <= $1 AND raw IS NULL";
        self.in_batches("archive", erased, "DELETE FROM archive", cutoff).await?;
        self.in_batches("actions", "at <= $1", "DELETE FROM actions", cutoff).await
    }

    async fn erase_old_entries(&self, cutoff: Time) -> Result<()> {
        let old = "SELECT number, size FROM archive WHERE last_at <= $1 AND raw IS NOT NULL";
        loop {
            let entries = self.sizes(Sql::new(old).bind(cutoff).limit(AT_ONCE)).await?;
            if entries.is_empty() {
                return Ok(());
            }
            self.erase_entries(&entries, Some(cutoff), None).await?;
        }
    }

    /// Runs a query of numbers and sizes in bytes.
    async fn sizes(&self, sql: Sql<'_>) -> Result<Vec<(i64, u64)>> {
        let sized = |row: &Row| Ok((row.get(0)?, row.count(1)?));
        self.all(sql).await?.iter().map(sized).collect()
    }

    /// For tables of small rows. It reads first, so that an idle gateway takes no write lock.
    pub(super) async fn in_batches(
        &self,
        table: &str,
        rows: &str,
        change: &str,
        cutoff: Time,
    ) -> Result<()> {
        let old = format!("SELECT number FROM {table} WHERE {rows}");
        while !self.all(Sql::new(format!("{old} LIMIT 1")).bind(cutoff)).await?.is_empty() {
            let sql = Sql::new(format!("{change} WHERE number IN ({old} LIMIT {AT_ONCE})"));
            self.write(sql.bind(cutoff)).await?;
            self.let_others_write().await;
        }
        Ok(())
    }

    /// The highest value of `column` among the next rows after `after`, so that a search of a
    /// whole table can be split into short statements. `None` at the end.
    async fn end_of_window(&self, table: &str, column: &str, after: i64) -> Result<Option<i64>> {
        const WINDOW: usize = 2000;
        let sql = Sql::new(format!(
            "SELECT max({column}) FROM (
                 SELECT {column} FROM {table} WHERE {column} > $1 ORDER BY {column} LIMIT {WINDOW}
             ) AS next_rows"
        ));
        self.one(sql.bind(after)).await?.get(0)
    }
}
