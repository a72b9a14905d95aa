//! An open database. It runs reads, begins transactions and tells the ledger's time.

use std::{
    path::Path,
    sync::atomic::{AtomicI64, Ordering},
};

use tokio::{sync::Mutex, time::Instant};

use super::{
    database::Database,
    postgres::{self, Postgres},
    row_set::RowSet,
    schema::{OpenMode, latest_version},
    sql::Sql,
    sql_row::SqlRow,
    sqlite::{self, SqliteDriver},
    transaction::{BackendTransaction, Transaction},
};
use crate::{
    ledger::{
        error::{LedgerError, Result},
        postgres_server::describe_error,
    },
    model::Time,
};

const OLDEST_READER: &str = "SELECT oldest_reader FROM format";

/// An open database, with one connection that writes and a few that read.
pub struct Store {
    backend: Backend,
    location: String,
    /// The newest format that this version of didsend knows.
    newest_format: i64,
    /// The latest time that any transaction has seen since [`Self::take_latest_time`], in
    /// milliseconds.
    latest_time: AtomicI64,
    /// Held by each transaction, so that this process runs one at a time.
    pub(super) write_lock: Mutex<()>,
}

enum Backend {
    Sqlite(Box<dyn SqliteDriver>),
    Postgres(Box<Postgres>),
}

impl Store {
    pub(in crate::ledger) async fn open(database: &Database, open_mode: OpenMode) -> Result<Self> {
        let backend = match database {
            Database::Sqlite(disk) => Backend::Sqlite(disk.driver()),
            Database::Postgres(server) => Backend::Postgres(Box::new(Postgres::at(server))),
        };
        let (version, migrator) = match &backend {
            Backend::Sqlite(driver) => (driver.prepare(open_mode).await, &sqlite::MIGRATOR),
            Backend::Postgres(postgres) => (postgres.prepare(open_mode).await, &postgres::MIGRATOR),
        };
        let newest_format = latest_version(migrator);
        let at = database.to_string();
        match version {
            Err(error) => {
                return Err(LedgerError::CannotOpen { at, cause: describe_error(&error) });
            }
            Ok(0) => return Err(LedgerError::Missing(at)),
            Ok(version) if version < newest_format => return Err(LedgerError::Outdated(at)),
            Ok(_) => {}
        }
        let store = Self {
            backend,
            location: at,
            newest_format,
            latest_time: AtomicI64::default(),
            write_lock: Mutex::default(),
        };
        let format = store.fetch_one(Sql::new("SELECT oldest_reader, @now FROM format")).await?;
        store.set_clock(Time::from_millis(format.get(1)?));
        store.check_format(format.get(0)?)?;
        Ok(store)
    }

    /// Fails if the ledger has been upgraded to a format that this version must not use.
    pub(in crate::ledger) fn check_format(&self, oldest_reader: i64) -> Result<()> {
        if oldest_reader > self.newest_format {
            return Err(LedgerError::TooNew(self.location.clone()));
        }
        Ok(())
    }

    /// The ledger's time, or a little earlier. With SQLite, that is this machine's time.
    pub fn now(&self) -> Time {
        match &self.backend {
            Backend::Sqlite(driver) => driver.now(),
            Backend::Postgres(postgres) => postgres.now(),
        }
    }

    /// Sets the clock from a fresh reading of `@now`. Only PostgreSQL has a clock of its own.
    pub(in crate::ledger) fn set_clock(&self, reading: Time) {
        if let Backend::Postgres(postgres) = &self.backend {
            postgres.set_clock(reading);
        }
    }

    /// Sets the clock from a fresh reading of `@now`, and returns the ledger's time.
    pub(in crate::ledger) fn sync_clock(&self, reading: Time) -> Time {
        self.set_clock(reading);
        match &self.backend {
            Backend::Sqlite(driver) => driver.now(),
            Backend::Postgres(_) => reading,
        }
    }

    /// Remembers that the clock has reached `time`, so that a step back can be detected.
    pub(in crate::ledger) fn note_time(&self, time: Time) {
        self.latest_time.fetch_max(time.millis(), Ordering::Relaxed);
    }

    /// Returns the latest time that has been noted, and forgets it.
    pub(in crate::ledger) fn take_latest_time(&self) -> Time {
        Time::from_millis(self.latest_time.swap(0, Ordering::Relaxed))
    }

    /// Whether a transaction blocks the thread that it runs on.
    pub(in crate::ledger) fn is_blocking(&self) -> bool {
        matches!(&self.backend, Backend::Sqlite(driver) if driver.is_blocking())
    }

    /// The ledger's file, if it is a SQLite file.
    pub(in crate::ledger) fn sqlite_path(&self) -> Option<&Path> {
        match &self.backend {
            Backend::Sqlite(driver) => driver.path(),
            Backend::Postgres(_) => None,
        }
    }

    /// Runs a query on a read-only connection, outside any transaction.
    pub(in crate::ledger) async fn fetch_all(&self, sql: Sql<'_>) -> Result<Vec<SqlRow>> {
        match &self.backend {
            Backend::Sqlite(driver) => driver.read(sql).await,
            Backend::Postgres(postgres) => postgres.read(sql).await,
        }
    }

    /// Runs the query `text` for the rows of `set`.
    pub(in crate::ledger) async fn fetch_for_rows(
        &self,
        set: RowSet<'_>,
        text: &str,
    ) -> Result<Vec<SqlRow>> {
        let mut rows = Vec::new();
        for sql in set.statements(text) {
            rows.extend(self.fetch_all(sql).await?);
        }
        Ok(rows)
    }

    /// Runs a query that always returns one row.
    pub(in crate::ledger) async fn fetch_one(&self, sql: Sql<'_>) -> Result<SqlRow> {
        Ok(self.fetch_all(sql).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    /// Runs one statement in a transaction of its own. Returns how many rows it changed.
    pub(in crate::ledger) async fn write(&self, sql: Sql<'_>) -> Result<u64> {
        let mut transaction = self.begin().await?;
        let changed = transaction.execute(sql).await?;
        transaction.commit().await?;
        Ok(changed)
    }

    /// Every transaction checks the format, so none writes to a ledger that has been upgraded.
    pub(in crate::ledger) async fn begin(&self) -> Result<Transaction<'_>> {
        let write_guard = self.write_lock.lock().await;
        let (transaction, oldest_reader) = match &self.backend {
            Backend::Sqlite(driver) => {
                let sqlite = driver.begin().await?;
                let rows = sqlite.run(&Sql::new(OLDEST_READER))?.rows;
                let oldest_reader = rows.first().ok_or(sqlx::Error::RowNotFound)?.get(0)?;
                let began = Instant::now();
                let backend = BackendTransaction::Sqlite(sqlite);
                (Transaction::new(backend, write_guard, began, driver.now()), oldest_reader)
            }
            Backend::Postgres(postgres) => {
                let (postgres, start) = postgres.begin().await?;
                let backend = BackendTransaction::Postgres(postgres);
                (
                    Transaction::new(backend, write_guard, start.began, start.now),
                    start.oldest_reader,
                )
            }
        };
        self.check_format(oldest_reader)?;
        self.set_clock(transaction.now);
        self.note_time(transaction.now);
        Ok(transaction)
    }
}
