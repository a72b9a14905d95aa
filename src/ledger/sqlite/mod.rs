//! The ledger in a SQLite file: one connection that writes, and a few that read.

mod alerts;
mod read;
mod rows;
mod write;

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use sqlx::{
    Connection, SqliteConnection, SqlitePool,
    migrate::Migrator,
    sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteSynchronous},
};
use tokio::{sync::Mutex, time::Instant};

use self::write::Transaction;
use super::{LedgerError, Opening, Result};
use crate::model::Time;

static MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");

/// How long a write waits for another process to let go of the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// SQLite's own wait backs off to 100 ms, and would keep missing the short gaps between a busy
/// gateway's commits.
const LOCK_RETRY: Duration = Duration::from_millis(1);
const READERS: u32 = 4;

pub struct Sqlite {
    options: SqliteConnectOptions,
    /// Empty after a failed write. Closing the connection is the one sure rollback.
    writer: Mutex<Option<SqliteConnection>>,
    readers: SqlitePool,
}

impl Sqlite {
    pub(super) async fn open(path: &Path, opening: Opening) -> Result<Self> {
        let at = path.display().to_string();
        if opening == Opening::Existing && !path.exists() {
            return Err(LedgerError::Missing(at));
        }
        let options = SqliteConnectOptions::new()
            .filename(path)
            .synchronous(SqliteSynchronous::Full)
            // Without it, macOS leaves a commit in the drive's cache.
            .pragma("fullfsync", "ON")
            .pragma("temp_store", "MEMORY")
            .row_buffer_size(1024)
            .busy_timeout(LOCK_PATIENCE);
        let version = prepare_schema(&options, opening).await.map_err(|cause| {
            LedgerError::CannotOpen { at: at.clone(), cause: cause.to_string() }
        })?;
        if version < latest_version() {
            return Err(if version == 0 {
                LedgerError::Missing(at)
            } else {
                LedgerError::Outdated(at)
            });
        }
        let readers = SqlitePoolOptions::new()
            .max_connections(READERS)
            .test_before_acquire(false)
            .connect_lazy_with(options.clone().pragma("query_only", "ON"));
        Ok(Self {
            options: options.pragma("cache_size", "-8192"),
            writer: Mutex::new(None),
            readers,
        })
    }

    /// The ledger's clock. A file has no clock but that of the machine it is on.
    pub fn now(&self) -> Time {
        SystemTime::now().into()
    }

    /// The stored namespace, which becomes `proposed` if there is none yet.
    pub(super) async fn namespace(&self, proposed: &str) -> Result<String> {
        let select = || sqlx::query_scalar("SELECT namespace FROM ledger");
        if let Some(stored) = select().fetch_optional(&self.readers).await? {
            return Ok(stored);
        }
        let mut transaction = self.begin().await?;
        let insert =
            "INSERT INTO ledger (only_row, namespace) VALUES (1, $1) ON CONFLICT DO NOTHING";
        sqlx::query(insert).bind(proposed).execute(&mut transaction.connection).await?;
        transaction.finish().await?;
        Ok(select().fetch_one(&self.readers).await?)
    }

    pub(super) async fn begin(&self) -> Result<Transaction<'_>> {
        let mut slot = self.writer.lock().await;
        let mut connection = match slot.take() {
            Some(connection) => connection,
            None => {
                let mut connection = SqliteConnection::connect_with(&self.options).await?;
                sqlx::query("PRAGMA busy_timeout = 0").execute(&mut connection).await?;
                connection
            }
        };
        once_unlocked(&mut connection, "BEGIN IMMEDIATE").await?;
        Ok(Transaction { connection, slot, began: Instant::now(), now: self.now() })
    }
}

/// Returns the schema's version afterwards, or 0 if there is no schema.
async fn prepare_schema(options: &SqliteConnectOptions, opening: Opening) -> sqlx::Result<i64> {
    let options = options.clone().create_if_missing(opening != Opening::Existing);
    let mut connection = SqliteConnection::connect_with(&options).await?;
    let mut version = schema_version(&mut connection).await?;
    let may_migrate = match opening {
        Opening::Migrate => true,
        Opening::CreateIfMissing => version == 0,
        Opening::Existing => false,
    };
    if may_migrate && version < latest_version() {
        once_unlocked(&mut connection, "PRAGMA journal_mode = WAL").await?;
        // The migrator takes no lock on SQLite, so this one keeps two newcomers apart.
        let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
        MIGRATOR.run(&mut *transaction).await?;
        transaction.commit().await?;
        version = latest_version();
    }
    connection.close().await?;
    Ok(version)
}

async fn schema_version(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let tables = "SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'";
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? == 0 {
        return Ok(0);
    }
    let version = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
    sqlx::query_scalar(version).fetch_one(connection).await
}

fn latest_version() -> i64 {
    MIGRATOR.iter().map(|migration| migration.version).max().unwrap_or(0)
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
