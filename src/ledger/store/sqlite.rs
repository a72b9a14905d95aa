//! What is particular to SQLite: one file, held whole by whoever writes.

use std::{path::Path, time::Duration};

use sqlx::{
    Connection, SqliteConnection, SqlitePool,
    migrate::Migrator,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::time::Instant;

use super::{Opening, READERS};

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");

/// How long a write waits for another process to let go of the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// SQLite's own wait backs off to 100 ms, and would keep missing the short gaps between a busy
/// gateway's commits.
const LOCK_RETRY: Duration = Duration::from_millis(1);

pub struct Sqlite {
    options: SqliteConnectOptions,
    pub readers: SqlitePool,
}

impl Sqlite {
    pub fn at(path: &Path) -> Self {
        let options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(SqliteSynchronous::Full)
            // Without it, macOS leaves a commit in the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("temp_store", "MEMORY")
            // Otherwise erased data would stay in the file until its space is used again.
            .pragma("secure_delete", "ON")
            .row_buffer_size(1024)
            .busy_timeout(LOCK_PATIENCE);
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .test_before_acquire(false)
            .connect_lazy_with(options.clone().pragma("query_only", "ON"));
        Self { options, readers }
    }

    /// Returns the schema's version afterwards, or 0 if there is no schema.
    pub async fn prepare(&self, opening: Opening) -> sqlx::Result<i64> {
        if opening == Opening::Existing && !self.options.get_filename().exists() {
            return Ok(0);
        }
        let options = self.options.clone().create_if_missing(true);
        let mut connection = SqliteConnection::connect_with(&options).await?;
        if opening.migrates(version(&mut connection).await?, &MIGRATOR) {
            once_unlocked(&mut connection, "PRAGMA journal_mode = WAL").await?;
            // The migrator takes no lock on SQLite, so this one keeps two newcomers apart.
            let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
            MIGRATOR.run(&mut *transaction).await?;
            transaction.commit().await?;
        }
        let version = version(&mut connection).await?;
        connection.close().await?;
        Ok(version)
    }

    /// One of its own, for work that is no transaction.
    pub async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        SqliteConnection::connect_with(&self.options.clone().row_buffer_size(16)).await
    }

    pub async fn writer(&self) -> sqlx::Result<SqliteConnection> {
        let options = self.options.clone().pragma("cache_size", "-8192");
        let mut connection = SqliteConnection::connect_with(&options).await?;
        sqlx::query("PRAGMA busy_timeout = 0").execute(&mut connection).await?;
        Ok(connection)
    }
}

pub async fn begin(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    once_unlocked(connection, "BEGIN IMMEDIATE").await
}

async fn version(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let tables = "SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'";
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? == 0 {
        return Ok(0);
    }
    sqlx::query_scalar(super::SCHEMA_VERSION).fetch_one(connection).await
}

async fn once_unlocked(connection: &mut SqliteConnection, sql: &'static str) -> sqlx::Result<()> {
    const SQLITE_BUSY: u32 = 5;
    let is_busy = |error: &sqlx::Error| {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
    };
    let give_up = Instant::now() + LOCK_PATIENCE;
    loop {
        match sqlx::query(sql).execute(&mut *connection).await {
            Err(error) if is_busy(&error) && Instant::now() < give_up => {
                tokio::time::sleep(LOCK_RETRY).await;
            }
            result => return result.map(drop),
        }
    }
}
