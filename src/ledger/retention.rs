//! Erases personal data, and removes what is no longer to be kept.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Result,
    commit::Writes,
    rows::RECORD,
    store::{Row, Set, Sql, Store, Transaction, row},
};
use crate::model::{Marks, Record, Seq, Time};

const PERSONAL: [&str; 3] = ["contents", "requests", "replies"];
const AT_ONCE: usize = 500;

impl Store {
    /// The next rows in order of arrival: all, or only those that still have their personal data.
    pub async fn oldest(&self, after: Seq, only_unerased: bool) -> Result<Vec<Record>> {
        let table = if only_unerased { "contents" } else { "notifications" };
        let sql = Sql::new(format!(
            "SELECT {RECORD} FROM {table} AS t CROSS JOIN notifications AS n
             WHERE n.seq = t.seq AND t.seq > $1 ORDER BY t.seq"
        ));
        self.all(sql.bind(after).limit(AT_ONCE)).await?.iter().map(Row::record).collect()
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

    /// Erases the archive's bytes, and drops the requests for approval, from before `cutoff`.
    pub async fn erase_the_rest(&self, cutoff: Time) -> Result<()> {
        let entries = "last_at <= $1 AND raw IS NOT NULL";
        self.in_batches("archive", entries, super::archive::ERASE, cutoff).await?;
        self.in_batches("approvals", "requested_at <= $1", "DELETE FROM approvals", cutoff).await
    }

    pub async fn remove_the_rest(&self, cutoff: Time) -> Result<()> {
        self.in_batches("archive", "last_at <= $1", "DELETE FROM archive", cutoff).await?;
        self.in_batches("actions", "at <= $1", "DELETE FROM actions", cutoff).await
    }

    /// It reads first, so that an idle gateway takes no write lock.
    pub(super) async fn in_batches(
        &self,
        table: &str,
        rows: &str,
        change: &str,
        cutoff: Time,
    ) -> Result<()> {
        let old = format!("SELECT number FROM {table} WHERE {rows}");
        while !self.all(Sql::new(format!("{old} LIMIT 1")).bind(cutoff)).await?.is_empty() {
            self.write(
                Sql::new(format!("{change} WHERE number IN ({old} LIMIT {AT_ONCE})")).bind(cutoff),
            )
            .await?;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    pub(super) async fn erase_rows(&mut self, seqs: &[Seq]) -> Result<()> {
        // The labels are indexed by their text, so that is read from the row's contents.
        let labelled =
            "SELECT c.seq, c.labels FROM @set CROSS JOIN contents AS c WHERE c.seq = j.seq";
        let mut labels = Vec::new();
        for row in self.all_over(numbers(seqs), labelled).await? {
            let (seq, pairs): (_, BTreeMap<String, String>) = (row.seq()?, row.json(1)?);
            labels.extend(
                pairs.into_iter().map(|(name, value)| row! { name: name, value: value, seq: seq }),
            );
        }
        self.delete("labels", labels.into_iter().collect()).await?;
        self.delete_from(&PERSONAL, seqs).await
    }

    async fn delete_from(&mut self, tables: &[&str], seqs: &[Seq]) -> Result<()> {
        for table in tables {
            self.delete(table, numbers(seqs)).await?;
        }
        Ok(())
    }
}

fn numbers(seqs: &[Seq]) -> Set<'static> {
    seqs.iter().map(|&seq| row! { seq: seq }).collect()
}
