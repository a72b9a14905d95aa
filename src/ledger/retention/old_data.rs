//! Removes the archive entries, approval requests and audit entries that are older than a retention
//! cutoff.

use crate::{
    ledger::{
        error::Result,
        store::{Sql, Store, row},
        tables::bulk::{ROWS_AT_ONCE, split_by_size},
    },
    model::Time,
};

impl Store {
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
