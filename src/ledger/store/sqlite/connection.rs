//! Runs statements through rusqlite, on the caller's thread.
//!
//! sqlx would hand each statement and each row to another thread and back, which costs more than
//! the work itself.

use std::{path::Path, time::Duration};

use rusqlite::{
    OpenFlags, Statement,
    config::DbConfig,
    types::{ToSqlOutput, Value, ValueRef},
};

use crate::ledger::{
    error::Result,
    store::{dialect::Dialect, sql::Sql, sql_row::SqlRow, sql_value::SqlValue},
};

/// How long a write waits for another process to unlock the file.
pub const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
/// How often a waiting write tries the lock. SQLite's own wait backs off to 100 ms, and would keep
/// missing the short pauses between a busy gateway's commits.
pub const LOCK_RETRY: Duration = Duration::from_millis(1);

/// The settings of every connection.
pub const SESSION: &str = "
    PRAGMA synchronous = FULL;
    -- Without it, macOS leaves a commit in the drive's cache.
    PRAGMA fullfsync = ON;
    PRAGMA temp_store = MEMORY;
    -- Otherwise erased data would stay in the file until its space is used again.
    PRAGMA secure_delete = ON";

/// Every method blocks.
pub struct SqliteConnection(pub rusqlite::Connection);

#[derive(Default)]
pub struct StatementResult {
    pub rows: Vec<SqlRow>,
    /// How many rows the statement changed.
    pub changed: u64,
}

impl SqliteConnection {
    /// `role` has the settings that differ between a reader and the writer.
    pub fn open(path: &Path, role: &str) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Self::new(rusqlite::Connection::open_with_flags(path, flags)?)?;
        connection.0.execute_batch(&format!("{SESSION};{role}"))?;
        Ok(connection)
    }

    pub fn new(mut connection: rusqlite::Connection) -> Result<Self> {
        connection.set_prepared_statement_cache_capacity(100);
        // Otherwise SQLite prepares some statements again for each new parameter.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.busy_handler(Some(|tries: i32| {
            std::thread::sleep(LOCK_RETRY);
            LOCK_RETRY * tries.unsigned_abs() < LOCK_TIMEOUT
        }))?;
        Ok(Self(connection))
    }

    pub fn run(&self, sql: &Sql) -> Result<StatementResult> {
        let text = sql.to_text(Dialect::Sqlite);
        if sql.is_reused {
            self.run_prepared(&mut *self.0.prepare_cached(&text)?, sql)
        } else {
            self.run_prepared(&mut self.0.prepare(&text)?, sql)
        }
    }

    /// Runs the statement once, or once for each row of its row set.
    fn run_prepared(&self, statement: &mut Statement, sql: &Sql) -> Result<StatementResult> {
        let mut result = StatementResult::default();
        let width = statement.column_count();
        let mut run_with = |parameters: &[SqlValue]| -> rusqlite::Result<()> {
            for (position, value) in (1..=statement.parameter_count()).zip(parameters) {
                statement
                    .raw_bind_parameter(position, ToSqlOutput::Borrowed(to_value_ref(value)))?;
            }
            let mut found = statement.raw_query();
            while let Some(row) = found.next()? {
                let mut values = Vec::with_capacity(width);
                for column in 0..width {
                    values.push(to_owned_value(row.get_ref(column)?));
                }
                result.rows.push(SqlRow::Sqlite(values));
            }
            result.changed += self.0.changes();
            Ok(())
        };
        match sql.columns.width() {
            Some(width) => sql.parameters.chunks(width).try_for_each(run_with)?,
            None => run_with(&sql.parameters)?,
        }
        Ok(result)
    }
}

/// Text that is not UTF-8 is returned as bytes, so that only its own row fails to be read, and not
/// the whole statement.
fn to_owned_value(value: ValueRef) -> Value {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(integer) => Value::Integer(integer),
        ValueRef::Real(real) => Value::Real(real),
        ValueRef::Blob(bytes) => Value::Blob(bytes.into()),
        ValueRef::Text(bytes) => str::from_utf8(bytes)
            .map_or_else(|_| Value::Blob(bytes.into()), |text| Value::Text(text.into())),
    }
}

fn to_value_ref<'a>(value: &'a SqlValue) -> ValueRef<'a> {
    match value {
        SqlValue::Integer(integer) => integer.map_or(ValueRef::Null, ValueRef::Integer),
        SqlValue::Text(text) => text.as_deref().map_or(ValueRef::Null, ValueRef::from),
        SqlValue::Bytes(bytes) => bytes.as_deref().map_or(ValueRef::Null, ValueRef::Blob),
    }
}
