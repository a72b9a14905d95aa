//! What is particular to SQLite: one file, held whole by whoever writes.
//!
//! sqlx migrates and copies it. All else goes through rusqlite, on the caller's thread: sqlx hands
//! each statement and each row to another thread and back, which costs more than the work itself.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{
    OpenFlags, Statement,
    config::DbConfig,
    types::{ToSqlOutput, Value, ValueRef},
};
use sqlx::{
    Connection as _, Executor, SqliteConnection, migrate::Migrator, sqlite::SqliteConnectOptions,
};
use tokio::{task::spawn_blocking, time::Instant};

use super::{Cell, Opening, Row, Sql, readers::Readers, sql::Dialect};
use crate::ledger::Result;

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/sqlite");

/// How long a write waits for another process to let go of the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(3);
/// SQLite's own wait backs off to 100 ms, and would keep missing the short gaps between a busy
/// gateway's commits.
const LOCK_RETRY: Duration = Duration::from_millis(1);

const SESSION: &str = "
    PRAGMA synchronous = FULL;
    -- Without it, macOS leaves a commit in the drive's cache.
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;
    -- Otherwise erased data would stay in the file until its space is used again.
    PRAGMA secure_delete = ON";
const READER: &str = "PRAGMA query_only = ON; PRAGMA cache_size = -1024";
const WRITER: &str = "
    PRAGMA cache_size = -4096;
    -- In pages. The longer the log, the more versions of a page are copied back as one.
    PRAGMA wal_autocheckpoint = 8192";

pub struct Sqlite {
    path: PathBuf,
    readers: Readers<Connection>,
}

/// Every call blocks.
pub struct Connection(rusqlite::Connection);

/// What a statement did.
#[derive(Default)]
pub struct Ran {
    pub rows: Vec<Row>,
    pub changed: u64,
}

impl Sqlite {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), readers: Readers::new() }
    }

    /// Returns the schema's version afterwards, or 0 if there is no schema.
    pub async fn prepare(&self, opening: Opening) -> sqlx::Result<i64> {
        if opening == Opening::Existing && !self.path.exists() {
            return Ok(0);
        }
        let mut connection = self.connect_or_create(true).await?;
        if opening.migrates(version(&mut connection).await?, &MIGRATOR) {
            switch_to_wal(&mut connection).await?;
            // The migrator takes no lock on SQLite, so this one keeps two newcomers apart.
            let mut transaction = connection.begin_with("BEGIN IMMEDIATE").await?;
            MIGRATOR.run(&mut *transaction).await?;
            transaction.commit().await?;
        }
        let version = version(&mut connection).await?;
        connection.close().await?;
        Ok(version)
    }

    /// One of its own, for work on the file as a whole.
    pub async fn connect(&self) -> sqlx::Result<SqliteConnection> {
        self.connect_or_create(false).await
    }

    async fn connect_or_create(&self, create: bool) -> sqlx::Result<SqliteConnection> {
        let options = SqliteConnectOptions::new().filename(&self.path).create_if_missing(create);
        let options = options.row_buffer_size(16).busy_timeout(LOCK_PATIENCE);
        let mut connection = SqliteConnection::connect_with(&options).await?;
        connection.execute(SESSION).await.map(|_| connection)
    }

    pub fn writer(&self) -> Result<Connection> {
        Connection::open(&self.path, WRITER)
    }

    pub async fn read(&self, sql: Sql<'_>) -> Result<Vec<Row>> {
        let (turn, path, sql) = (self.readers.turn().await, self.path.clone(), sql.into_owned());
        let reading = spawn_blocking(move || {
            let reader = turn.kept().map_or_else(|| Connection::open(&path, READER), Ok)?;
            let rows = reader.run(&sql)?.rows;
            turn.keep(reader);
            Ok(rows)
        });
        reading.await?
    }
}

impl Connection {
    fn open(path: &Path, role: &str) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Self::over(rusqlite::Connection::open_with_flags(path, flags)?)?;
        connection.0.execute_batch(&format!("{SESSION};{role}"))?;
        Ok(connection)
    }

    pub fn over(mut connection: rusqlite::Connection) -> Result<Self> {
        connection.set_prepared_statement_cache_capacity(100);
        // Otherwise SQLite prepares some statements again for each new parameter.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.busy_handler(Some(|tries: i32| {
            std::thread::sleep(LOCK_RETRY);
            LOCK_RETRY * tries.unsigned_abs() < LOCK_PATIENCE
        }))?;
        Ok(Self(connection))
    }

    #[cfg(test)]
    pub fn bare(&self) -> &rusqlite::Connection {
        &self.0
    }

    pub fn run(&self, sql: &Sql) -> Result<Ran> {
        let text = sql.spelled(Dialect::Sqlite);
        match sql.is_reused {
            true => self.run_prepared(&mut *self.0.prepare_cached(&text)?, sql),
            false => self.run_prepared(&mut self.0.prepare(&text)?, sql),
        }
    }

    fn run_prepared(&self, statement: &mut Statement, sql: &Sql) -> Result<Ran> {
        let (mut ran, width) = (Ran::default(), statement.column_count());
        let mut run_with = |cells: &[Cell]| -> rusqlite::Result<()> {
            for (place, cell) in (1..=statement.parameter_count()).zip(cells) {
                statement.raw_bind_parameter(place, ToSqlOutput::Borrowed(value_of(cell)))?;
            }
            let mut found = statement.raw_query();
            while let Some(row) = found.next()? {
                let mut values = Vec::with_capacity(width);
                for column in 0..width {
                    values.push(owned(row.get_ref(column)?));
                }
                ran.rows.push(Row::Sqlite(values));
            }
            ran.changed += self.0.changes();
            Ok(())
        };
        match sql.columns.width() {
            Some(width) => sql.parameters.chunks(width).try_for_each(run_with)?,
            None => run_with(&sql.parameters)?,
        }
        Ok(ran)
    }
}

/// Damaged text is returned as bytes, so that it fails its own row and not the whole statement.
fn owned(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => Value::Integer(integer),
        ValueRef::Real(real) => Value::Real(real),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        ValueRef::Text(bytes) => str::from_utf8(bytes)
            .map_or_else(|_| Value::Blob(bytes.into()), |it| Value::Text(it.into())),
    }
}

fn value_of<'a>(cell: &'a Cell) -> ValueRef<'a> {
    match cell {
        Cell::Integer(integer) => integer.map_or(ValueRef::Null, ValueRef::Integer),
        Cell::Text(text) => text.as_deref().map_or(ValueRef::Null, ValueRef::from),
        Cell::Bytes(bytes) => ValueRef::Blob(bytes),
    }
}

async fn version(connection: &mut SqliteConnection) -> sqlx::Result<i64> {
    let tables = "SELECT count(*) FROM sqlite_schema WHERE name = '_sqlx_migrations'";
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? == 0 {
        return Ok(0);
    }
    sqlx::query_scalar(super::SCHEMA_VERSION).fetch_one(connection).await
}

/// It takes a lock for which SQLite does not wait.
async fn switch_to_wal(connection: &mut SqliteConnection) -> sqlx::Result<()> {
    const SQLITE_BUSY: u32 = 5;
    let is_busy = |error: &sqlx::Error| {
        let code = error.as_database_error().and_then(|error| error.code()?.parse::<u32>().ok());
        code.is_some_and(|extended| extended & 0xff == SQLITE_BUSY)
    };
    let give_up = Instant::now() + LOCK_PATIENCE;
    loop {
        match sqlx::query("PRAGMA journal_mode = WAL").execute(&mut *connection).await {
            Err(error) if is_busy(&error) && Instant::now() < give_up => {
                tokio::time::sleep(LOCK_RETRY).await;
            }
            result => return result.map(drop),
        }
    }
}
