//! Erases the payload hashes that older releases kept when they erased a message. A short message
//! could be recovered from its hash by guessing.

use crate::{
    ledger::{
        error::Result,
        store::{Sql, SqlRow, Store},
        tables::{bulk::ROWS_AT_ONCE, erasure::ERASED_HASH},
    },
    model::Seq,
};

/// The kind of the row in `gates` that holds the number of the last notification checked.
const PROGRESS: &str = "hashes_checked";

impl Store {
    /// Each notification is checked once, so a restart does not read the whole ledger again.
    pub async fn erase_leftover_hashes(&self) -> Result<()> {
        let entries = "SELECT number, CAST(0 AS BIGINT) FROM archive
                       WHERE raw IS NULL AND sha256 NOT LIKE 'erased-%'";
        loop {
            let entries = self.fetch_sizes(Sql::new(entries).limit(ROWS_AT_ONCE)).await?;
            if entries.is_empty() {
                break;
            }
            self.erase_archive_entries(&entries, None, None).await?;
        }

        let progress = Sql::new("SELECT gate FROM gates WHERE kind = $1").bind(PROGRESS);
        let progress = self.fetch_all(progress).await?.pop();
        let mut after = progress.and_then(|row| row.parsed(0).ok()).unwrap_or(0);
        while let Some(end) = self.end_of_range("notifications", "seq", after).await? {
            let erased = Sql::new(
                "SELECT n.seq FROM notifications AS n WHERE n.seq > $1 AND n.seq <= $2
                 AND (SELECT seq FROM contents WHERE seq = n.seq) IS NULL
                 AND (SELECT payload_hash FROM names WHERE tenant = n.tenant AND id = n.id) <> $3",
            );
            let erased = self.fetch_all(erased.bind(after).bind(end).bind(ERASED_HASH)).await?;
            let seqs: Vec<Seq> = erased.iter().map(SqlRow::seq).collect::<Result<_>>()?;
            let mut transaction = self.begin().await?;
            if !seqs.is_empty() {
                transaction.erase_hashes(&seqs).await?;
            }
            let save = Sql::new(
                "INSERT INTO gates (kind, name, gate) VALUES ($1, '', $2)
                 ON CONFLICT (kind, name) DO UPDATE SET gate = excluded.gate",
            );
            transaction.execute(save.bind(PROGRESS).bind(end.to_string())).await?;
            transaction.commit().await?;
            self.let_others_write().await;
            after = end;
        }
        Ok(())
    }
}
