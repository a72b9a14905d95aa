//! Empties SQLite's write-ahead log, which keeps old versions of pages, and so erased data.

use std::time::Duration;

use sqlx::{Connection, Executor, SqliteConnection};
use tokio::time::sleep;

use crate::ledger::{
    Result,
    store::{self, Backend, Sql, Store, Transaction},
};

/// The `gates` row that counts the commits which erased something.
const ERASURES: &str = "erasures";
const TRIES: u32 = 10;
const GAP_BETWEEN_TRIES: Duration = Duration::from_millis(50);
/// The longest that writers wait while a try waits for readers, in milliseconds.
const SHORT_WAIT: &str = "PRAGMA busy_timeout = 100";

impl Transaction<'_> {
    /// Tells every gateway that the log needs emptying, whichever process this is.
    pub(in crate::ledger) async fn note_erasure(&mut self) -> Result<()> {
        if let store::Connection::Sqlite(_) = self.connection {
            let count = Sql::new(
                "INSERT INTO gates (kind, name, gate) VALUES ($1, '', '1')
                 ON CONFLICT (kind, name) DO UPDATE SET gate = CAST(gate + 1 AS TEXT)",
            );
            self.execute(count.bind(ERASURES)).await?;
        }
        Ok(())
    }
}

impl Store {
    pub fn has_wal(&self) -> bool {
        matches!(self.backend, Backend::Sqlite(_))
    }

    /// A value that changes whenever a commit erases something. `None` if none ever has.
    pub async fn last_erasure(&self) -> Result<Option<String>> {
        let sql = Sql::new("SELECT gate FROM gates WHERE kind = $1").bind(ERASURES);
        self.all(sql).await?.first().map(|row| row.get(0)).transpose()
    }

    /// Returns false if a reader still needs the log, or if this is not SQLite.
    pub async fn flush_erased(&self) -> Result<bool> {
        let Backend::Sqlite(sqlite) = &self.backend else { return Ok(false) };
        let mut connection = sqlite.connect().await?;
        connection.execute(SHORT_WAIT).await?;
        let is_empty = self.empty_wal(&mut connection).await?;
        connection.close().await?;
        Ok(is_empty)
    }

    /// Truncating the log shuts writers out while it copies pages and waits for readers. So the
    /// pages are first copied without that lock, which also shows whether a reader is in the way.
    async fn empty_wal(&self, connection: &mut SqliteConnection) -> Result<bool> {
        let mut earlier_length = None;
        for _ in 0..TRIES {
            let (is_busy, length, copied) =
                checkpoint("PRAGMA wal_checkpoint(PASSIVE)", connection).await?;
            // On a busy ledger, some short read always holds back the very latest pages.
            let is_keeping_up = copied == length || earlier_length.is_some_and(|it| copied >= it);
            if !is_busy && is_keeping_up {
                // This process's own writer could otherwise keep the lock busy for ever.
                let _turn = self.writer.lock().await;
                if !checkpoint("PRAGMA wal_checkpoint(TRUNCATE)", connection).await?.0 {
                    return Ok(true);
                }
            }
            earlier_length = (!is_busy).then_some(length);
            sleep(GAP_BETWEEN_TRIES).await;
        }
        Ok(false)
    }
}

/// Returns whether it was blocked, the pages in the log, and how many of those have been copied.
async fn checkpoint(
    pragma: &'static str,
    connection: &mut SqliteConnection,
) -> Result<(bool, i64, i64)> {
    Ok(sqlx::query_as(pragma).fetch_one(connection).await?)
}
