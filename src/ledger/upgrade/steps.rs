//! The steps of an upgrade, and what it will need.

use sqlx::{Connection, Executor};

use crate::ledger::{
    error::{LedgerError, Result},
    store::{COPYING_VERSION, Database, OpenMode, Sql, Store, sqlite::admin_connection},
    tables::bulk::ROWS_AT_ONCE,
};

/// What is left to do of an upgrade.
#[derive(Clone, Copy, serde::Serialize)]
pub struct PendingUpgrade {
    /// How many notifications are yet to be copied.
    pub notifications: u64,
    /// The free disk space that the upgrade needs, without PostgreSQL's write-ahead log. It is the
    /// ledger's present size.
    pub disk_bytes: u64,
}

/// `None` if the ledger is up to date, or does not exist. This changes nothing.
pub async fn pending_upgrade(database: &Database) -> Result<Option<PendingUpgrade>> {
    let store = match Store::open_any_version(database, OpenMode::Existing).await {
        Ok(store) if store.is_outdated() => store,
        Ok(_) | Err(LedgerError::Missing(_)) => return Ok(None),
        Err(error) => return Err(error),
    };
    let count = if store.version == COPYING_VERSION {
        "SELECT count(*) FROM format1_notifications
         WHERE seq > (SELECT copied_up_to FROM upgrade_progress)"
    } else {
        "SELECT CAST(coalesce(sum(total), 0) AS BIGINT) FROM counts"
    };
    let size = match database {
        Database::Sqlite(_) => {
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        }
        Database::Postgres(_) => {
            "SELECT CAST(sum(pg_total_relation_size(c.oid)) AS BIGINT)
             FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
             WHERE n.nspname = current_schema() AND c.relkind = 'r'"
        }
    };
    match store.fetch_one(Sql::new(format!("SELECT ({count}), ({size})"))).await {
        Ok(row) => {
            Ok(Some(PendingUpgrade { notifications: row.count(0)?, disk_bytes: row.count(1)? }))
        }
        Err(error) => ignore_error_if_upgraded(database, error).await.map(|()| None),
    }
}

/// Creates the ledger, or brings it up to date. `on_copied` is told the size of each batch.
pub async fn upgrade(database: &Database, on_copied: impl FnMut(u64)) -> Result<()> {
    let mut store = Store::open_any_version(database, OpenMode::Migrate).await?;
    if !store.is_outdated() {
        return Ok(());
    }
    if let Err(error) = store.copy_format_1(on_copied).await {
        return ignore_error_if_upgraded(database, error).await;
    }
    drop(store);
    let store = Store::open(database, OpenMode::Migrate).await?;
    if let Err(error) = store.shrink_file().await {
        tracing::warn!(%error, "the ledger is upgraded, but its file was not shrunk; its free space will be used again");
    }
    Ok(())
}

/// Another process may have finished the upgrade, and so dropped the tables that this one needed.
async fn ignore_error_if_upgraded(database: &Database, error: LedgerError) -> Result<()> {
    Store::open(database, OpenMode::Existing).await.map(drop).map_err(|_| error)
}

impl Store {
    async fn copy_format_1(&mut self, mut on_copied: impl FnMut(u64)) -> Result<()> {
        // A ledger that holds anything has a namespace already.
        self.load_namespace(&uuid::Uuid::new_v4().to_string()).await?;
        while let Some(copied) = self.copy_next_batch().await? {
            on_copied(copied);
        }
        self.erase_leftover_archive_hashes().await?;
        self.write(Sql::new("UPDATE upgrade_progress SET is_complete = 1")).await.map(drop)
    }

    /// Format 1 kept the hash of an archive entry whose bytes were erased.
    async fn erase_leftover_archive_hashes(&self) -> Result<()> {
        let select = "SELECT number, CAST(0 AS BIGINT) FROM archive
                      WHERE number > $1 AND raw IS NULL AND sha256 NOT LIKE 'erased-%'
                      ORDER BY number";
        let mut after = 0;
        loop {
            let entries =
                self.fetch_sizes(Sql::new(select).bind(after).limit(ROWS_AT_ONCE)).await?;
            let Some(&(last, _)) = entries.last() else { return Ok(()) };
            after = last;
            self.erase_archive_entries(&entries, None, None).await?;
        }
    }

    /// SQLite keeps the space of dropped tables in its file until it is told to give it back.
    async fn shrink_file(&self) -> Result<()> {
        let Some(path) = self.sqlite_path() else { return Ok(()) };
        let mut connection = admin_connection(path).await?;
        // The ledger's usual setting would hold the whole new file in memory.
        connection
            .execute("PRAGMA temp_store = FILE; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
            .await?;
        Ok(connection.close().await?)
    }
}
