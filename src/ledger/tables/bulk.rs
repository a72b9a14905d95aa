//! Splits a large change into short transactions, so that other writers are not held up.

use std::time::Duration;

use crate::{
    ledger::{
        error::Result,
        store::{Sql, SqlRow, Store},
    },
    model::Time,
};

pub const ROWS_AT_ONCE: usize = 500;
/// SQLite overwrites every byte that it deletes, so erasing a row costs as much as storing it did.
const BATCH_BYTES: u64 = 2 << 20;
/// A process that waits for SQLite's write lock tries for it every millisecond.
const PAUSE_BETWEEN_COMMITS: Duration = Duration::from_millis(3);

/// Splits `items` into batches that are each small enough for one transaction. An item that is
/// larger than that gets a batch to itself.
pub fn split_by_size<T>(
    items: impl IntoIterator<Item = T>,
    size: impl Fn(&T) -> u64,
) -> Vec<Vec<T>> {
    let mut batches = Vec::<Vec<T>>::new();
    let mut bytes = 0_u64;
    for item in items {
        bytes = bytes.saturating_add(size(&item));
        match batches.last_mut() {
            Some(batch) if bytes <= BATCH_BYTES && batch.len() < ROWS_AT_ONCE => batch.push(item),
            _ => {
                bytes = size(&item);
                batches.push(vec![item]);
            }
        }
    }
    batches
}

impl Store {
    /// Call this between the commits of a long job, which would otherwise keep other processes from
    /// writing to a SQLite file.
    pub async fn let_others_write(&self) {
        if self.is_blocking() {
            tokio::time::sleep(PAUSE_BETWEEN_COMMITS).await;
        }
    }

    /// Runs a query that selects each row's number and its size in bytes.
    pub(in crate::ledger) async fn fetch_sizes(&self, sql: Sql<'_>) -> Result<Vec<(i64, u64)>> {
        let sized = |row: &SqlRow| Ok((row.get(0)?, row.count(1)?));
        self.fetch_all(sql).await?.iter().map(sized).collect()
    }

    /// Deletes the rows that meet `condition`, in which `$1` is `cutoff`. The rows must be small.
    /// This reads before it writes, so that an idle gateway takes no write lock.
    pub(in crate::ledger) async fn delete_in_batches(
        &self,
        table: &str,
        condition: &str,
        cutoff: Time,
    ) -> Result<()> {
        let old = format!("SELECT number FROM {table} WHERE {condition}");
        while !self.fetch_all(Sql::new(format!("{old} LIMIT 1")).bind(cutoff)).await?.is_empty() {
            let sql = Sql::new(format!(
                "DELETE FROM {table} WHERE number IN ({old} LIMIT {ROWS_AT_ONCE})"
            ));
            self.write(sql.bind(cutoff)).await?;
            self.let_others_write().await;
        }
        Ok(())
    }

    /// The highest value of `column` in the next range of rows after `after`, or `None` at the end.
    /// With it, a search of a whole table can be split into short statements.
    pub(in crate::ledger) async fn end_of_range(
        &self,
        table: &str,
        column: &str,
        after: i64,
    ) -> Result<Option<i64>> {
        const RANGE_ROWS: usize = 2000;
        let sql = Sql::new(format!(
            "SELECT max({column}) FROM (
                 SELECT {column} FROM {table} WHERE {column} > $1 ORDER BY {column} LIMIT {RANGE_ROWS}
             ) AS next_rows"
        ));
        self.fetch_one(sql.bind(after)).await?.get(0)
    }
}
