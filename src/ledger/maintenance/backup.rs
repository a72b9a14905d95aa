//! Writes a SQLite ledger to a backup file, while gateways go on using it.

use std::{fs::File, io, path::Path};

use sqlx::{Connection, Executor};

use crate::ledger::{
    error::{LedgerError, Result},
    store::{Store, sqlite::admin_connection},
    tables::mode::LedgerMode,
};

impl Store {
    /// The file appears whole or not at all, and is marked as a backup before it appears.
    pub async fn back_up(&self, to: &Path) -> Result<()> {
        let Some(source) = self.sqlite_path() else {
            let why =
                "this ledger is in PostgreSQL; back it up with pg_dump or your server's own tools";
            return Err(LedgerError::Refused(why.into()));
        };
        let unwritable = |error: io::Error| {
            LedgerError::Refused(format!(
                "{} cannot be written: {error}; name a new file, in a folder that exists",
                to.display()
            ))
        };
        if to.exists() {
            return Err(unwritable(io::ErrorKind::AlreadyExists.into()));
        }
        let folder = std::path::absolute(to).map_err(unwritable)?.with_file_name("");
        let temporary =
            tempfile::NamedTempFile::new_in(&folder).map_err(unwritable)?.into_temp_path();
        let mode = LedgerMode::Backup {
            since: self.mode().await?.data_lost_since().unwrap_or(self.now()),
        };

        let mut connection = admin_connection(source).await?;
        sqlx::query("VACUUM INTO $1")
            .bind(temporary.to_string_lossy())
            .execute(&mut connection)
            .await?;
        let mut copy = admin_connection(&temporary).await?;
        sqlx::query("UPDATE ledger SET mode = $1")
            .bind(mode.to_column())
            .execute(&mut copy)
            .await?;
        copy.execute("DELETE FROM duties; PRAGMA journal_mode = WAL").await?;
        copy.close().await?;

        File::open(&temporary).and_then(|file| file.sync_all()).map_err(unwritable)?;
        temporary.persist_noclobber(to).map_err(|failure| unwritable(failure.error))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
        Ok(())
    }
}
