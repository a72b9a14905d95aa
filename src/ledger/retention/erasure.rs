//! Erases personal data, together with every hash of it.
//!
//! A message is mostly a known template, so trying each phone number against its hash would give
//! the recipient back in seconds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{
    ledger::{
        About, Deed, Ledger, Result,
        rows::json,
        store::{Row, Set, Sql, Store, Transaction, row},
    },
    model::{Facts, Original, Seq, Time},
};

/// What an erased notification has in place of its payload hash.
pub(in crate::ledger) const ERASED_HASH: &str = "";

/// An error may quote the message, so it goes too. The `sha256` column must stay unique.
const ERASE_ENTRY: &str = "
    UPDATE archive SET raw = NULL, first_error = '', last_error = '', revision = revision + 1,
        sha256 = 'erased-' || number, signature = '[null,null,null]'
    WHERE number = $1";

/// Whether the facts of `n` may hold the hashes of a correction.
const IS_CORRECTED: &str = "n.facts LIKE '%original_sha256%'";

impl Store {
    /// Erases archive entries, which are given by number and size. It spares one that has arrived
    /// again since `cutoff`. With a `deed`, it drops the requests to replay them, and returns the
    /// numbers of those.
    pub async fn erase_entries(
        &self,
        entries: &[(i64, u64)],
        cutoff: Option<Time>,
        deed: Option<&Deed>,
    ) -> Result<Vec<i64>> {
        let mut dropped = Vec::new();
        if entries.is_empty() {
            return Ok(dropped);
        }
        // This comes first, so that an erasure which is cut off can be finished by repeating it.
        self.unhash_events(&entries.iter().map(|(number, _)| *number).collect()).await?;
        for batch in Ledger::batches(entries.iter().copied(), |(_, size)| *size) {
            let mut transaction = self.begin().await?;
            for (number, _) in batch {
                dropped.extend(transaction.erase_entry(number, cutoff, deed).await?);
            }
            transaction.note_erasure().await?;
            transaction.commit().await?;
            self.let_others_write().await;
        }
        Ok(dropped)
    }

    /// Takes these entries' hashes out of the events that subscribers have yet to take.
    async fn unhash_events(&self, entries: &BTreeSet<i64>) -> Result<()> {
        let select = "SELECT number, body FROM events
                      WHERE number > $1 AND number <= $2 AND body LIKE '%sha256%'";
        let mut after = 0;
        while let Some(end) = self.end_of_window("events", "number", after).await? {
            let mut changed = Vec::new();
            for row in self.all(Sql::new(select).bind(after).bind(end)).await? {
                let mut body: Value = row.json(1).unwrap_or_default();
                if body["data"]["number"].as_i64().is_some_and(|it| entries.contains(&it)) {
                    body["data"]["sha256"] = "".into();
                    changed.push((row.get::<i64>(0)?, json(&body)));
                }
            }
            if !changed.is_empty() {
                let set = changed.iter().map(|(number, body)| row! { number: *number, body: body });
                let set = set.collect();
                let mut transaction = self.begin().await?;
                transaction.execute_over(set, "UPDATE events AS n @changes").await?;
                transaction.commit().await?;
            }
            after = end;
        }
        Ok(())
    }

    /// Those of these IDs whose notifications are erased.
    pub async fn erased_among(&self, tenant: &str, ids: &[&str]) -> Result<BTreeSet<String>> {
        let set =
            ids.iter().map(|&id| row! { tenant: tenant, id: id, hash: ERASED_HASH }).collect();
        let sql = "SELECT n.id FROM @set CROSS JOIN names AS n
                   WHERE n.tenant = j.tenant AND n.id = j.id AND n.payload_hash = j.hash";
        self.all_over(set, sql).await?.iter().map(|row| row.get(0)).collect()
    }
}

impl Transaction<'_> {
    pub(in crate::ledger) async fn erase_rows(&mut self, seqs: &[Seq]) -> Result<()> {
        if seqs.is_empty() {
            return Ok(());
        }
        self.erase_labels(seqs).await?;
        self.delete_from(&["contents", "requests", "replies"], seqs).await?;
        self.erase_hashes(seqs).await
    }

    /// The labels are indexed by their text, so that is read from the row's contents.
    async fn erase_labels(&mut self, seqs: &[Seq]) -> Result<()> {
        let labelled =
            "SELECT c.seq, c.labels FROM @set CROSS JOIN contents AS c WHERE c.seq = j.seq";
        let (mut labels, mut unreadable) = (Vec::new(), Vec::new());
        for row in self.all_over(numbers(seqs), labelled).await? {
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
        self.delete_from(&["labels"], &unreadable).await
    }

    pub(super) async fn erase_hashes(&mut self, seqs: &[Seq]) -> Result<()> {
        let select = format!(
            "SELECT n.seq, CASE WHEN {IS_CORRECTED} THEN n.facts END, n.tenant, n.id
             FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq @lock"
        );
        let rows = self.all_over(numbers(seqs), &select).await?;
        let mut names = Vec::new();
        for row in &rows {
            let (tenant, id): (String, String) = (row.get(2)?, row.get(3)?);
            names.push(row! { tenant: tenant, id: id, hash: ERASED_HASH });
        }
        let update = "UPDATE names AS n SET payload_hash = j.hash FROM @set
                      WHERE n.tenant = j.tenant AND n.id = j.id";
        self.execute_over(names.into_iter().collect(), update).await?;
        self.unhash_corrections(rows, None).await?;
        self.note_erasure().await
    }

    /// Returns the number of the request that it dropped, if one was waiting.
    async fn erase_entry(
        &mut self,
        number: i64,
        cutoff: Option<Time>,
        deed: Option<&Deed>,
    ) -> Result<Option<i64>> {
        let erase = Sql::new(ERASE_ENTRY).bind(number).and("last_at <= ?", cutoff);
        let Some(entry) = self.all(erase.push(" RETURNING replayed_as, tenant")).await?.pop()
        else {
            return Ok(None);
        };
        if let Some(id) = entry.get::<Option<String>>(0)? {
            // The replay is its source's tenant's, which need not be the entry's any more.
            let select = format!(
                "SELECT n.seq, n.facts FROM @set CROSS JOIN notifications AS n
                 WHERE n.seq IN (SELECT seq FROM names
                                 WHERE id = j.id AND tenant IN (SELECT tenant FROM counts))
                   AND {IS_CORRECTED} @lock"
            );
            let replays = self.all_over([row! { id: id }].into_iter().collect(), &select).await?;
            self.unhash_corrections(replays, Some(number)).await?;
        }
        let Some(deed) = deed else { return Ok(None) };
        let (tenant, id) = (Some(entry.parsed(1)?), Some(number.to_string()));
        self.drop_request(&Deed { subject: About::Archive, tenant, id, ..deed.clone() }).await
    }

    /// `rows` are locked, and start with a number and facts. With an `entry`, only the replay of
    /// that archive entry is changed.
    async fn unhash_corrections(&mut self, rows: Vec<Row>, entry: Option<i64>) -> Result<()> {
        let mut changed = Vec::new();
        for row in rows {
            if let Ok(Some(mut facts)) = row.json::<Option<Facts>>(1)
                && let Some(Original::Archived(correction)) = &mut facts.replay_of
                && entry.is_none_or(|entry| entry == correction.archive_entry)
            {
                *correction = correction.without_hashes();
                changed.push(row! { seq: row.seq()?, facts: json(&facts) });
            }
        }
        let update = "UPDATE notifications AS n @changes";
        self.execute_over(changed.into_iter().collect(), update).await.map(drop)
    }

    pub(super) async fn delete_from(&mut self, tables: &[&str], seqs: &[Seq]) -> Result<()> {
        for table in tables {
            self.delete(table, numbers(seqs)).await?;
        }
        Ok(())
    }
}

fn numbers(seqs: &[Seq]) -> Set<'static> {
    seqs.iter().map(|&seq| row! { seq: seq }).collect()
}
