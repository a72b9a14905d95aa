//! Removes the hashes that an earlier release kept when it erased their data.

use super::{AT_ONCE, ERASED_HASH};
use crate::{
    ledger::{
        Result,
        store::{Row, Sql, Store},
    },
    model::Seq,
};

/// The `gates` row that holds the number of the last notification that has been checked.
const PROGRESS: &str = "hashes_checked";

impl Store {
    /// Each notification is checked once, so a restart does not read the whole ledger again.
    pub async fn erase_leftover_hashes(&self) -> Result<()> {
        let entries = "SELECT number, CAST(0 AS BIGINT) FROM archive
                       WHERE raw IS NULL AND sha256 NOT LIKE 'erased-%'";
        loop {
            let entries = self.sizes(Sql::new(entries).limit(AT_ONCE)).await?;
            if entries.is_empty() {
                break;
            }
            self.erase_entries(&entries, None, None).await?;
        }

        let progress = Sql::new("SELECT gate FROM gates WHERE kind = $1").bind(PROGRESS);
        let progress = self.all(progress).await?.pop();
        let mut after = progress.and_then(|row| row.parsed(0).ok()).unwrap_or(0);
        while let Some(end) = self.end_of_window("notifications", "seq", after).await? {
            let erased = Sql::new(
                "SELECT n.seq FROM notifications AS n WHERE n.seq > $1 AND n.seq <= $2
                 AND (SELECT seq FROM contents WHERE seq = n.seq) IS NULL
                 AND (SELECT payload_hash FROM names WHERE tenant = n.tenant AND id = n.id) <> $3",
            );
            let erased = self.all(erased.bind(after).bind(end).bind(ERASED_HASH)).await?;
            let seqs: Vec<Seq> = erased.iter().map(Row::seq).collect::<Result<_>>()?;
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
