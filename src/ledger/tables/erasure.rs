//! Erases a notification's personal data, together with every hash of that data.
//!
//! The hashes must go too. A message is mostly a known template, so trying each phone number
//! against its hash would give the recipient back in seconds.

use std::collections::{BTreeMap, BTreeSet};

use super::{contents::read_message, notifications::seq_rows};
use crate::{
    ledger::{
        encoding::json,
        error::Result,
        store::{RowSet, Sql, SqlRow, Store, Transaction, row},
    },
    model::{IdempotencyKey, Message, Seq},
};

impl Store {
    /// Returns those of the keys whose notifications are erased, or have lost their content.
    pub async fn erased_among(&self, keys: &[IdempotencyKey]) -> Result<BTreeSet<IdempotencyKey>> {
        let set = keys.iter().map(|key| row! { idempotency_key: key }).collect();
        let sql = "@each SELECT k.idempotency_key FROM notification_keys AS k
            WHERE k.idempotency_key = $1
              AND (SELECT payload_hash FROM contents WHERE seq = k.seq) IS NULL";
        self.fetch_for_rows(set, sql).await?.iter().map(|row| row.key(0)).collect()
    }
}

impl Transaction<'_> {
    /// Leaves only what a lookup needs, and the labels.
    pub async fn remove_contents(&mut self, seqs: &[Seq]) -> Result<()> {
        if seqs.is_empty() {
            return Ok(());
        }
        let select = "@each SELECT c.seq, c.message FROM contents AS c WHERE c.seq = $1";
        let mut remains = Vec::new();
        for stored in self.fetch_for_rows(seq_rows(seqs), select).await? {
            // A damaged message may hold the content too. In its place goes one that cannot be read
            // either, so that no lookup is made for a missing recipient.
            let message = read_message(&stored, 1).ok().map(Message::without_content);
            let seq = stored.seq()?;
            remains.push(row! { seq: seq, message: json(&message) });
        }
        let update = "@update contents AS n SET message = $2, payload_hash = NULL";
        let mut statements = remains.into_iter().collect::<RowSet>().statements(update);
        for table in ["attachments", "requests", "replies"] {
            statements.extend(seq_rows(seqs).delete_from(table));
        }
        self.execute_together(statements).await?;
        self.record_erasure().await
    }

    pub async fn erase_notifications(&mut self, seqs: &[Seq]) -> Result<()> {
        if seqs.is_empty() {
            return Ok(());
        }
        let delete = "DELETE FROM contents WHERE @listed RETURNING seq, labels";
        let deleted = self.fetch_for_rows(seq_rows(seqs), delete).await?;
        let mut statements = delete_labels(&deleted)?;
        for table in ["other_addresses", "attachments", "requests", "replies"] {
            statements.extend(seq_rows(seqs).delete_from(table));
        }
        self.execute_together(statements).await?;
        self.record_erasure().await
    }
}

/// The `labels` table is indexed by name and value, so those are read from the `seq` and `labels`
/// of the deleted contents.
fn delete_labels(contents: &[SqlRow]) -> Result<Vec<Sql<'static>>> {
    let mut labels = Vec::new();
    let mut unreadable = Vec::new();
    for row in contents {
        let seq = row.seq()?;
        match row.json::<Option<BTreeMap<String, String>>>(1) {
            Ok(pairs) => {
                let pairs = pairs.into_iter().flatten();
                labels
                    .extend(pairs.map(|(name, value)| row! { name: name, value: value, seq: seq }));
            }
            Err(_) => unreadable.push(seq),
        }
    }
    let mut statements = labels.into_iter().collect::<RowSet>().delete_from("labels");
    statements.extend(seq_rows(&unreadable).delete_from("labels"));
    Ok(statements)
}
