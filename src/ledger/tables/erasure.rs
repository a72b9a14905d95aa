//! Erases a notification's personal data, together with every hash of that data.
//!
//! The hashes must go too. A message is mostly a known template, so trying each phone number
//! against its hash would give the recipient back in seconds.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    ledger::{
        error::Result,
        rows::json,
        store::{RowSet, SqlRow, Store, Transaction, row},
    },
    model::{DeliveryState, Original, Seq},
};

/// What an erased notification has in place of its payload hash.
pub const ERASED_HASH: &str = "";

/// A SQL condition: the delivery state of `n` may hold the hashes of a corrected archive entry.
pub const IS_CORRECTED: &str = "n.facts LIKE '%original_sha256%'";

impl Store {
    /// Returns those of the IDs whose notifications are erased.
    pub async fn erased_among(&self, tenant: &str, ids: &[&str]) -> Result<BTreeSet<String>> {
        let set =
            ids.iter().map(|&id| row! { tenant: tenant, id: id, hash: ERASED_HASH }).collect();
        let sql = "SELECT n.id FROM @set CROSS JOIN names AS n
                   WHERE n.tenant = j.tenant AND n.id = j.id AND n.payload_hash = j.hash";
        self.fetch_for_rows(set, sql).await?.iter().map(|row| row.get(0)).collect()
    }
}

impl Transaction<'_> {
    pub async fn erase_notifications(&mut self, seqs: &[Seq]) -> Result<()> {
        if seqs.is_empty() {
            return Ok(());
        }
        self.erase_labels(seqs).await?;
        self.delete_by_seq(&["contents", "requests", "replies"], seqs).await?;
        self.erase_hashes(seqs).await
    }

    /// The `labels` table is indexed by name and value, so those are first read from `contents`.
    async fn erase_labels(&mut self, seqs: &[Seq]) -> Result<()> {
        let labelled =
            "SELECT c.seq, c.labels FROM @set CROSS JOIN contents AS c WHERE c.seq = j.seq";
        let mut labels = Vec::new();
        let mut unreadable = Vec::new();
        for row in self.fetch_for_rows(seq_rows(seqs), labelled).await? {
            let seq = row.seq()?;
            let Ok(pairs) = row.json::<BTreeMap<String, String>>(1) else {
                unreadable.push(seq);
                continue;
            };
            for (name, value) in pairs {
                labels.push(row! { name: name, value: value, seq: seq });
            }
        }
        self.delete("labels", labels.into_iter().collect()).await?;
        self.delete_by_seq(&["labels"], &unreadable).await
    }

    pub async fn erase_hashes(&mut self, seqs: &[Seq]) -> Result<()> {
        let select = format!(
            "SELECT n.seq, CASE WHEN {IS_CORRECTED} THEN n.facts END, n.tenant, n.id
             FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq @lock"
        );
        let rows = self.fetch_for_rows(seq_rows(seqs), &select).await?;
        let mut names = Vec::new();
        for row in &rows {
            let tenant: String = row.get(2)?;
            let id: String = row.get(3)?;
            names.push(row! { tenant: tenant, id: id, hash: ERASED_HASH });
        }
        let update = "UPDATE names AS n SET payload_hash = j.hash FROM @set
                      WHERE n.tenant = j.tenant AND n.id = j.id";
        self.execute_for_rows(names.into_iter().collect(), update).await?;
        self.erase_correction_hashes(rows, None).await?;
        self.record_erasure().await
    }

    /// `rows` must be locked, and start with a sequence number and a delivery state. Given the
    /// number of an archive `entry`, this changes only the notification that was redriven from that
    /// entry.
    pub async fn erase_correction_hashes(
        &mut self,
        rows: Vec<SqlRow>,
        entry: Option<i64>,
    ) -> Result<()> {
        let mut changed = Vec::new();
        for row in rows {
            if let Ok(Some(mut state)) = row.json::<Option<DeliveryState>>(1)
                && let Some(Original::Archived(correction)) = &mut state.replay_of
                && entry.is_none_or(|entry| entry == correction.archive_entry)
            {
                *correction = correction.without_hashes();
                changed.push(row! { seq: row.seq()?, facts: json(&state) });
            }
        }
        let update = "UPDATE notifications AS n @changes";
        self.execute_for_rows(changed.into_iter().collect(), update).await.map(drop)
    }

    /// Deletes these notifications' rows from each of the tables.
    pub async fn delete_by_seq(&mut self, tables: &[&str], seqs: &[Seq]) -> Result<()> {
        for table in tables {
            self.delete(table, seq_rows(seqs)).await?;
        }
        Ok(())
    }
}

fn seq_rows(seqs: &[Seq]) -> RowSet<'static> {
    seqs.iter().map(|&seq| row! { seq: seq }).collect()
}
