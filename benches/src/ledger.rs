//! Where a run keeps its ledger, and how much disk that takes.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::Result;
use sqlx::PgConnection;
use tempfile::TempDir;

use crate::database::Database;

pub enum Ledger {
    /// A folder that holds only the ledger's files.
    Sqlite(TempDir),
    Postgres(Database),
}

/// Measures a ledger's size repeatedly, with no new connection each time.
pub enum SizeMeter {
    Sqlite(PathBuf),
    Postgres(PgConnection),
}

impl Ledger {
    pub fn url(&self) -> String {
        match self {
            Self::Sqlite(folder) => format!("sqlite://{}/didsend.db", folder.path().display()),
            Self::Postgres(database) => database.url.clone(),
        }
    }

    /// No process may have the ledger open.
    pub async fn copy(&self) -> Result<Self> {
        match self {
            Self::Sqlite(folder) => Ok(Self::Sqlite(copy_folder(folder.path())?)),
            Self::Postgres(database) => Ok(Self::Postgres(database.copy().await?)),
        }
    }

    /// Call this while no gateway runs, so that SQLite has moved its write-ahead log into the file.
    pub async fn bytes(&self) -> Result<f64> {
        self.size_meter().await?.bytes().await
    }

    pub async fn size_meter(&self) -> Result<SizeMeter> {
        Ok(match self {
            Self::Sqlite(folder) => SizeMeter::Sqlite(folder.path().into()),
            Self::Postgres(database) => SizeMeter::Postgres(database.connect().await?),
        })
    }
}

impl SizeMeter {
    /// This counts SQLite's write-ahead log, and PostgreSQL's temporary files. It leaves out
    /// PostgreSQL's write-ahead log, whose size depends on the server's `max_wal_size`.
    pub async fn bytes(&mut self) -> Result<f64> {
        const POSTGRES_SIZE: &str = "SELECT (pg_database_size(current_database())
            + (SELECT coalesce(sum(size), 0) FROM pg_ls_tmpdir()))::float8";
        match self {
            Self::Sqlite(folder) => {
                let files = fs::read_dir(folder)?.filter_map(|entry| entry.ok()?.metadata().ok());
                Ok(files.map(|file| file.len()).sum::<u64>() as f64)
            }
            Self::Postgres(connection) => {
                Ok(sqlx::query_scalar(POSTGRES_SIZE).fetch_one(connection).await?)
            }
        }
    }
}

fn copy_folder(original: &Path) -> Result<TempDir> {
    let copy = TempDir::new_in(original.with_file_name(""))?;
    for entry in fs::read_dir(original)? {
        let entry = entry?;
        let target = copy.path().join(entry.file_name());
        fs::copy(entry.path(), &target)?;
        // Otherwise the first commit in the copy would wait for all of it to reach the disk.
        File::open(target)?.sync_all()?;
    }
    Ok(copy)
}
