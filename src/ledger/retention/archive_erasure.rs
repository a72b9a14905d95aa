//! Erases archive entries, together with the copies of their hashes in events and in notifications.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::{
    ledger::{
        audit_entry::{AuditEntry, ResourceKind},
        encoding::json,
        error::Result,
        store::{Sql, Store, Transaction, row},
        tables::{
            bulk::split_by_size,
            notifications::LockedRow,
            row_writes::{RowWrite, row_statements},
        },
    },
    model::{Namespace, NotificationId, Original, Time},
};

/// An error text may quote the message, so it is erased too. The `sha256` column must stay unique.
const ERASE_ENTRY: &str = "
    UPDATE archive SET raw = NULL, first_error = '', last_error = '', revision = revision + 1,
        sha256 = 'erased-' || number, signature = '[null,null,null]'
    WHERE number = $1";

impl Store {
    /// Erases archive entries, each given by its number and size. An entry whose message has
    /// arrived again since `cutoff` is spared. Given an `audit_entry`, this also drops the requests
    /// to redrive the entries, and returns the numbers of those requests.
    pub async fn erase_archive_entries(
        &self,
        entries: &[(i64, u64)],
        cutoff: Option<Time>,
        audit_entry: Option<&AuditEntry>,
    ) -> Result<Vec<i64>> {
        let mut dropped = Vec::new();
        if entries.is_empty() {
            return Ok(dropped);
        }
        // This comes first, so that an erasure which is interrupted can be finished by repeating
        // it.
        self.erase_hashes_in_events(&entries.iter().map(|(number, _)| *number).collect()).await?;
        for batch in split_by_size(entries.iter().copied(), |(_, size)| *size) {
            let mut transaction = self.begin().await?;
            for (number, _) in batch {
                dropped.extend(
                    transaction.erase_entry(number, cutoff, audit_entry, self.namespace).await?,
                );
            }
            transaction.record_erasure().await?;
            transaction.commit().await?;
            self.let_others_write().await;
        }
        Ok(dropped)
    }

    /// Removes these entries' hashes from the events that subscribers have yet to take.
    async fn erase_hashes_in_events(&self, entries: &BTreeSet<i64>) -> Result<()> {
        let select = "SELECT number, body FROM events
                      WHERE number > $1 AND number <= $2 AND body LIKE '%sha256%'";
        let mut after = 0;
        while let Some(end) = self.end_of_range("events", "number", after).await? {
            let mut changed = Vec::new();
            for row in self.fetch_all(Sql::new(select).bind(after).bind(end)).await? {
                let mut body: Value = row.json(1).unwrap_or_default();
                if body["data"]["number"].as_i64().is_some_and(|number| entries.contains(&number)) {
                    body["data"]["sha256"] = "".into();
                    changed.push((row.get::<i64>(0)?, json(&body)));
                }
            }
            if !changed.is_empty() {
                let set = changed.iter().map(|(number, body)| row! { number: *number, body: body });
                let set = set.collect();
                let mut transaction = self.begin().await?;
                transaction.execute_for_rows(set, "@update events AS n SET body = $2").await?;
                transaction.commit().await?;
            }
            after = end;
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Removes an entry's hashes from the notification `id` that was redriven from it.
    async fn forget_correction_hashes(
        &mut self,
        entry: i64,
        id: &NotificationId,
        namespace: Namespace,
    ) -> Result<()> {
        // The notification belongs to the source's tenant at the time of the redrive, which may
        // differ from the entry's tenant. So search every tenant.
        let tenants = self.fetch_all(Sql::new("SELECT DISTINCT tenant FROM counts")).await?;
        let tenants = tenants.iter().filter_map(|row| row.parsed(0).ok());
        let keys: Vec<_> = tenants.map(|tenant| namespace.key(&tenant, id)).collect();
        let taken_ids = self.taken_ids(&keys.iter().collect::<Vec<_>>()).await?;
        let seqs = taken_ids.values().map(|taken| taken.seq).collect();
        let mut rows = Vec::new();
        for LockedRow { mut record, extras } in self.lock_records(&seqs).await? {
            if let Some(Original::Archived(correction)) = &record.delivery_state.replay_of
                && correction.archive_entry == entry
            {
                Arc::make_mut(&mut record).forget_correction_hashes();
                rows.push(RowWrite { record, extras, new_entries: Vec::new() });
            }
        }
        self.execute_together(row_statements(&rows)).await.map(drop)
    }

    /// Returns the number of the approval request that it dropped, if one was waiting.
    async fn erase_entry(
        &mut self,
        number: i64,
        cutoff: Option<Time>,
        audit_entry: Option<&AuditEntry>,
        namespace: Option<Namespace>,
    ) -> Result<Option<i64>> {
        let erase = Sql::new(ERASE_ENTRY).bind(number).and("last_at <= ?", cutoff);
        let Some(entry) = self.fetch_all(erase.push(" RETURNING replayed_as, tenant")).await?.pop()
        else {
            return Ok(None);
        };
        if let (Some(id), Some(namespace)) = (entry.optional(0)?, namespace) {
            self.forget_correction_hashes(number, &id, namespace).await?;
        }
        let Some(audit_entry) = audit_entry else { return Ok(None) };
        let tenant = Some(entry.parsed(1)?);
        let id = Some(number.to_string());
        self.drop_request(&AuditEntry {
            subject: ResourceKind::Archive,
            tenant,
            id,
            ..audit_entry.clone()
        })
        .await
    }
}
