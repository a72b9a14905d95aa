//! Work on a SQLite file as a whole, which goes through sqlx: migrations, backups and checkpoints.

use std::path::Path;

use sqlx::{
    Connection as _, Executor, SqliteConnection, migrate::Migrator, sqlite::SqliteConnectOptions,
};
use tokio::time::Instant;

use super::connection::{LOCK_RETRY, LOCK_TIMEOUT, SESSION};
use crate::ledger::store::schema::{COPYING_VERSION, IS_COPY_COMPLETE, OpenMode, SCHEMA_VERSION};

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");

const MIGRATING: &str = "
    -- Another process may need minutes to migrate a large ledger.
    PRAGMA busy_timeout = 600000;
    -- Otherwise the journal of each dropped table and index would be held in memory.
    PRAGMA temp_store = FILE";

/// Migrates the schema if `open_mode` allows. Returns its version, or 0 if there is no schema.
pub async fn prepare(path: &Path, open_mode: OpenMode) -> sqlx::Result<i64> {
    if open_mode == OpenMode::Existing && !path.exists() {
        return Ok(0);
    }
    let mut connection = connect(options(path).create_if_missing(true)).await?;
    if open_mode.should_migrate(version(&mut connection).await?, &MIGRATOR) {
        switch_to_wal(&mut connection).await?;
        connection.execute(MIGRATING).await?;
        // The migrator takes no lock on SQLite, so this keeps two processes from migrating at once.
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        if open_mode.should_migrate(version(&mut transaction).await?, &MIGRATOR) {
            migrate(&mut transaction).await?;
        }
        transaction.commit().await?;
    }
    let version = version(&mut connection).await?;
    connection.close().await?;
    Ok(version)
}

/// Runs every migration that does not have to wait for notifications to be copied.
async fn migrate(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    MIGRATOR.run_direct(Some(COPYING_VERSION), connection, false).await?;
    if version(connection).await? > COPYING_VERSION
        || sqlx::query_scalar(IS_COPY_COMPLETE).fetch_one(&mut *connection).await?
    {
        MIGRATOR.run_direct(None, connection, false).await?;
    }
    Ok(())
}

/// Opens a separate connection to a file that exists.
pub async fn admin_connection(path: &Path) -> sqlx::Result<SqliteConnection> {
    connect(options(path).create_if_missing(false)).await
}

fn options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new().filename(path).row_buffer_size(16).busy_timeout(LOCK_TIMEOUT)
}

async fn connect(options: SqliteConnectOptions) -> sqlx::Result<SqliteConnection> {
    let mut connection = SqliteConnection::connect_with(&options).await?;
    connection.execute(SESSION).await?;
    Ok(connection)
}

/// The schema's version, or 0 if there is no schema.
async fn version(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let tables = "SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'";
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? == 0 {
        return Ok(0);
    }
    sqlx::query_scalar(SCHEMA_VERSION).fetch_one(connection).await
}

/// Changing the journal mode takes a lock for which SQLite does not wait, so this retries.
async fn switch_to_wal(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    const SQLITE_BUSY: u32 = 5;
    let is_busy = |error: &sqlx::Error| {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
    };
    let give_up = Instant::now() + LOCK_TIMEOUT;
    loop {
        match sqlx::query("PRAGMA journal_mode = WAL").execute(&mut *connection).await {
            Err(error) if is_busy(&error) && Instant::now() < give_up => {
                tokio::time::sleep(LOCK_RETRY).await;
            }
            result => return result.map(drop),
        }
    }
}
