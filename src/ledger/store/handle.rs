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
    schema::{FORMAT, OpenMode, latest_version},
    sql::Sql,
    sql_row::SqlRow,
    sqlite::{self, SqliteDriver},
    transaction::{BackendTransaction, Transaction},
    writer_role::WriterRole,
};
use crate::{
    ledger::{
        error::{LedgerError, Result},
        postgres_server::describe_error,
    },
    model::{Namespace, Time},
};

const OLDEST_READER: &str = "SELECT oldest_reader FROM format";

/// An open database, with one or two connections that write and a few that read.
pub struct Store {
    backend: Backend,
    location: String,
    /// The schema's version when the store was opened.
    pub(in crate::ledger) version: i64,
    latest_version: i64,
    /// `None` until [`Self::load_namespace`].
    pub(in crate::ledger) namespace: Option<Namespace>,
    /// The latest time that any transaction has seen since [`Self::take_latest_time`], in
    /// milliseconds.
    latest_time: AtomicI64,
    /// Held by each transaction, so that a connection runs one at a time.
    pub(super) write_lock: Mutex<()>,
    intake_write_lock: Mutex<()>,
}

enum Backend {
    Sqlite(Box<dyn SqliteDriver>),
    Postgres(Box<Postgres>),
}

impl Store {
    /// Fails unless the schema is up to date.
    pub(in crate::ledger) async fn open(database: &Database, open_mode: OpenMode) -> Result<Self> {
        let store = Self::open_any_version(database, open_mode).await?;
        if store.is_outdated() { Err(LedgerError::Outdated(store.location)) } else { Ok(store) }
    }

    pub(in crate::ledger) async fn open_any_version(
        database: &Database,
        open_mode: OpenMode,
    ) -> Result<Self> {
        let backend = match database {
            Database::Sqlite(disk) => Backend::Sqlite(disk.driver()),
            Database::Postgres(server) => Backend::Postgres(Box::new(Postgres::at(server))),
        };
        let (version, migrator) = match &backend {
            Backend::Sqlite(driver) => (driver.prepare(open_mode).await, &sqlite::MIGRATOR),
            Backend::Postgres(postgres) => (postgres.prepare(open_mode).await, &postgres::MIGRATOR),
        };
        let at = database.to_string();
        let version = match version {
            Err(error) => {
                return Err(LedgerError::CannotOpen { at, cause: describe_error(&error) });
            }
            Ok(0) => return Err(LedgerError::Missing(at)),
            Ok(version) => version,
        };
        let store = Self {
            backend,
            location: at,
            version,
            latest_version: latest_version(migrator),
            namespace: None,
            latest_time: AtomicI64::default(),
            write_lock: Mutex::default(),
            intake_write_lock: Mutex::default(),
        };
        let format = store.fetch_one(Sql::new("SELECT oldest_reader, @now FROM format")).await?;
        store.set_clock(Time::from_millis(format.get(1)?));
        store.check_format(format.get(0)?)?;
        Ok(store)
    }

    pub(in crate::ledger) fn is_outdated(&self) -> bool {
        self.version < self.latest_version
    }

    /// Returns the name of the ledger's namespace. If it has none yet, `proposed` is stored first.
    pub(in crate::ledger) async fn load_namespace(&mut self, proposed: &str) -> Result<String> {
        let select = || Sql::new("SELECT namespace FROM ledger");
        if self.fetch_all(select()).await?.is_empty() {
            let insert =
                "INSERT INTO ledger (only_row, namespace) VALUES (1, $1) ON CONFLICT DO NOTHING";
            self.write(Sql::new(insert).bind(proposed)).await?;
        }
        let name: String = self.fetch_one(select()).await?.get(0)?;
        self.namespace = Some(Namespace::named(&name));
        Ok(name)
    }

    /// Fails if the ledger has been upgraded to a format that this version must not use.
    pub(in crate::ledger) fn check_format(&self, oldest_reader: i64) -> Result<()> {
        if oldest_reader > FORMAT {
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

    /// Whether [`WriterRole::Intake`] has a connection of its own.
    pub(in crate::ledger) fn has_intake_connection(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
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

    pub(in crate::ledger) async fn begin(&self) -> Result<Transaction<'_>> {
        Ok(self.begin_as(WriterRole::General, None).await?.0)
    }

    /// Begins a transaction, and returns the rows of `first_query`, which costs no round trip of
    /// its own. Every transaction checks the format, so none writes to a ledger that has been
    /// upgraded.
    pub(in crate::ledger) async fn begin_as(
        &self,
        role: WriterRole,
        first_query: Option<&'static str>,
    ) -> Result<(Transaction<'_>, Vec<SqlRow>)> {
        let role = if self.has_intake_connection() { role } else { WriterRole::General };
        let write_guard = match role {
            WriterRole::General => self.write_lock.lock().await,
            WriterRole::Intake => self.intake_write_lock.lock().await,
        };
        let (transaction, rows) = match &self.backend {
            Backend::Sqlite(driver) => {
                let sqlite = driver.begin().await?;
                let format = sqlite.run(&Sql::new(OLDEST_READER))?.rows;
                self.check_format(format.first().ok_or(sqlx::Error::RowNotFound)?.get(0)?)?;
                let rows = match first_query {
                    Some(query) => sqlite.run(&Sql::new(query))?.rows,
                    None => Vec::new(),
                };
                let began = Instant::now();
                let backend = BackendTransaction::Sqlite(sqlite);
                (Transaction::new(backend, write_guard, role, began, driver.now()), rows)
            }
            Backend::Postgres(postgres) => {
                let (postgres, start) = postgres.begin(role, first_query).await?;
                self.check_format(start.oldest_reader)?;
                let backend = BackendTransaction::Postgres(postgres);
                (Transaction::new(backend, write_guard, role, start.began, start.now), start.rows)
            }
        };
        self.set_clock(transaction.now);
        self.note_time(transaction.now);
        Ok((transaction, rows))
    }
}
