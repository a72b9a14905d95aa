//! Copies one batch of notifications from the tables of format 1 to those of format 2.
//!
//! Nothing else writes to the old tables, so a batch is read and converted before its transaction
//! begins.

use std::collections::BTreeMap;

use super::convert::{Converted, OldNotification, old_columns};
use crate::{
    ledger::{
        error::Result,
        store::{Sql, SqlRow, Store},
    },
    model::Seq,
};

const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: u64 = 8 << 20;

/// The tables from which SQLite deletes each batch, so that the new tables can use their space.
const EMPTIED_TABLES: [&str; 4] = ["notifications", "history", "contents", "requests"];

impl Store {
    /// Returns how many notifications it copied, or `None` if none were left. The number is 0 if
    /// another process copied the batch first.
    pub(super) async fn copy_next_batch(&self) -> Result<Option<u64>> {
        let progress = Sql::new("SELECT copied_up_to FROM upgrade_progress");
        let after = self.fetch_one(progress).await?.seq()?;
        let old = self.read_batch(after).await?;
        let Some(&last) = old.keys().last() else { return Ok(None) };
        let count = old.len() as u64;
        let mut converted = Converted::default();
        for (seq, notification) in old {
            converted.add(seq, &notification, self.namespace)?;
        }
        let statements = converted.into_statements();

        let mut transaction = self.begin().await?;
        transaction.make_careful().await?;
        let advance = "UPDATE upgrade_progress SET copied_up_to = $2 WHERE copied_up_to = $1";
        if transaction.execute(Sql::new(advance).bind(after).bind(last)).await? == 0 {
            // Another process has copied this batch.
            return transaction.roll_back().await.map(|()| Some(0));
        }
        if !transaction.is_postgres() {
            for table in EMPTIED_TABLES {
                let delete = Sql::new(format!("DELETE FROM format1_{table} WHERE seq <= $1"));
                transaction.execute(delete.bind(last)).await?;
            }
        }
        transaction.execute_together(statements).await?;
        transaction.commit().await?;
        self.let_others_write().await;
        Ok(Some(count))
    }

    async fn read_batch(&self, after: Seq) -> Result<BTreeMap<Seq, OldNotification>> {
        let select = format!(
            "SELECT {} FROM format1_notifications WHERE seq > $1 ORDER BY seq",
            old_columns()
        );
        let mut batch = BTreeMap::new();
        let mut bytes = 0;
        for row in self.fetch_all(Sql::new(select).bind(after).limit(BATCH_ROWS)).await? {
            let seq = row.seq()?;
            let notification = OldNotification::new(row);
            bytes += notification.size();
            if bytes > BATCH_BYTES && !batch.is_empty() {
                break;
            }
            batch.insert(seq, notification);
        }
        let Some(&last) = batch.keys().last() else { return Ok(batch) };

        type Part = fn(&mut OldNotification) -> &mut Vec<SqlRow>;
        let parts: [(&str, &str, Part); 4] = [
            ("names", "tenant, id, payload_hash, defaults", |old| &mut old.dedupe_record),
            ("history", "position, at, reason, event", |old| &mut old.history),
            ("contents", "recipient, address, labels, message", |old| &mut old.content),
            ("requests", "terms, request, 0, 0", |old| &mut old.requests),
        ];
        for (table, columns, part) in parts {
            // Each query has four columns before the sequence number.
            let sql = Sql::new(format!(
                "SELECT {columns}, seq FROM format1_{table} WHERE seq > $1 AND seq <= $2"
            ));
            for row in self.fetch_all(sql.bind(after).bind(last)).await? {
                if let Some(notification) = batch.get_mut(&Seq(row.get(4)?)) {
                    part(notification).push(row);
                }
            }
        }
        Ok(batch)
    }
}
