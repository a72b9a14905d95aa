//! Empties SQLite's write-ahead log. The log keeps old versions of pages, and so keeps erased data.

use std::time::Duration;

use sqlx::{Connection, Executor, SqliteConnection};
use tokio::time::sleep;

use super::{handle::Store, sql::Sql, sqlite::admin_connection, transaction::Transaction};
use crate::ledger::error::Result;

/// The kind of the row in `gates` that counts the commits which erased something.
const ERASURES: &str = "erasures";
const TRIES: u32 = 10;
const PAUSE_BETWEEN_TRIES: Duration = Duration::from_millis(50);
/// Limits how long a checkpoint waits for readers, in milliseconds. Writers are blocked meanwhile.
const SHORT_WAIT: &str = "PRAGMA busy_timeout = 100";

impl Transaction<'_> {
    /// Records that this commit erases something, so that any running gateway will empty the log.
    pub async fn record_erasure(&mut self) -> Result<()> {
        if !self.is_postgres() {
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
        self.sqlite_path().is_some()
    }

    /// A value that changes whenever a commit erases something. `None` if no commit ever has.
    pub async fn last_erasure(&self) -> Result<Option<String>> {
        let sql = Sql::new("SELECT gate FROM gates WHERE kind = $1").bind(ERASURES);
        self.fetch_all(sql).await?.first().map(|row| row.get(0)).transpose()
    }

    /// Empties the log. Returns false if a reader still needs it, or if this is not a SQLite file.
    pub async fn truncate_wal(&self) -> Result<bool> {
        let Some(path) = self.sqlite_path() else { return Ok(false) };
        let mut connection = admin_connection(path).await?;
        connection.execute(SHORT_WAIT).await?;
        let is_empty = self.try_to_truncate(&mut connection).await?;
        connection.close().await?;
        Ok(is_empty)
    }

    /// A truncating checkpoint blocks writers while it copies pages and waits for readers. So a
    /// passive one copies the pages first, and also shows whether a reader is in the way.
    async fn try_to_truncate(&self, connection: &mut SqliteConnection) -> Result<bool> {
        let mut earlier_pages = None;
        for _ in 0..TRIES {
            let passive = checkpoint("PRAGMA wal_checkpoint(PASSIVE)", connection).await?;
            // On a busy ledger, some short read always holds back the very latest pages.
            let is_keeping_up = passive.copied_pages == passive.log_pages
                || earlier_pages.is_some_and(|pages| passive.copied_pages >= pages);
            if !passive.was_blocked && is_keeping_up {
                // This process's own writer could otherwise keep the file locked for ever.
                let _write_guard = self.write_lock.lock().await;
                if !checkpoint("PRAGMA wal_checkpoint(TRUNCATE)", connection).await?.was_blocked {
                    return Ok(true);
                }
            }
            earlier_pages = if passive.was_blocked { None } else { Some(passive.log_pages) };
            sleep(PAUSE_BETWEEN_TRIES).await;
        }
        Ok(false)
    }
}

struct Checkpoint {
    was_blocked: bool,
    log_pages: i64,
    /// How many of the log's pages are now in the main file.
    copied_pages: i64,
}

async fn checkpoint(pragma: &'static str, connection: &mut SqliteConnection) -> Result<Checkpoint> {
    let (was_blocked, log_pages, copied_pages) =
        sqlx::query_as(pragma).fetch_one(connection).await?;
    Ok(Checkpoint { was_blocked, log_pages, copied_pages })
}
