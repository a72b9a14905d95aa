//! Connections and transactions. Nothing outside this module knows which database it is on.

mod care;
mod found;
mod postgres;
mod readers;
mod set;
mod sql;
mod sqlite;

use std::{
    collections::BTreeSet,
    fmt,
    path::PathBuf,
    sync::{
        PoisonError,
        atomic::{AtomicI64, Ordering},
    },
    time::SystemTime,
};

use sqlx::migrate::Migrator;
use tokio::{
    sync::{Mutex, MutexGuard},
    task::block_in_place,
    time::Instant,
};

#[cfg(test)]
pub use self::sqlite::{Connection as SqliteConnection, MIGRATOR as SQLITE_MIGRATOR, Ran};
pub use self::{found::Row, sql::Sql};
use self::{postgres::Postgres, sqlite::Sqlite};
pub(super) use self::{
    set::Set,
    sql::{Cell, row},
};
use super::{
    LedgerError, Result,
    postgres_server::{Server, describe},
};
use crate::model::{Seq, Time};

const SCHEMA_VERSION: &str = "SELECT coalesce(max(version), 0) FROM _sqlx_migrations";
const OLDEST_READER: &str = "SELECT oldest_reader FROM format";

/// Where a ledger is.
#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres(Server),
    #[cfg(test)]
    Simulated(crate::simulator::Disk),
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => path.display().fmt(f),
            Self::Postgres(server) => server.fmt(f),
            #[cfg(test)]
            Self::Simulated(_) => "the simulator's memory".fmt(f),
        }
    }
}

/// What opening may do to the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opening {
    /// Create it, or bring it up to date.
    Migrate,
    /// Create it if there is none, but never upgrade one.
    CreateIfMissing,
    Existing,
}

impl Opening {
    fn migrates(self, version: i64, migrator: &Migrator) -> bool {
        match self {
            Self::Migrate => version < latest(migrator),
            Self::CreateIfMissing => version == 0,
            Self::Existing => false,
        }
    }
}

fn latest(migrator: &Migrator) -> i64 {
    migrator.iter().map(|migration| migration.version).max().unwrap_or(0)
}

/// One connection that writes, and a few that read.
pub struct Store {
    backend: Backend,
    location: String,
    /// The newest format that this version knows.
    format: i64,
    /// In milliseconds: the latest time that any transaction has had since this was last taken.
    latest_time: AtomicI64,
    /// Empty after a failed write. Closing the connection is the one sure rollback.
    writer: Mutex<Option<Connection>>,
    /// The server's time, and a moment of ours that is no earlier.
    server_clock: std::sync::Mutex<Option<(Time, Instant)>>,
}

enum Backend {
    Sqlite(Sqlite),
    Postgres(Postgres),
    #[cfg(test)]
    Simulated(crate::simulator::Disk),
}

enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(postgres::Writer),
    #[cfg(test)]
    Simulated(crate::simulator::Session),
}

impl Store {
    pub(super) async fn open(database: &Database, opening: Opening) -> Result<Self> {
        let (backend, version, latest) = match database {
            Database::Sqlite(path) => {
                let sqlite = Sqlite::at(path);
                let version = sqlite.prepare(opening).await;
                (Backend::Sqlite(sqlite), version, latest(&sqlite::MIGRATOR))
            }
            Database::Postgres(server) => {
                let postgres = Postgres::at(server);
                let version = postgres.prepare(opening).await;
                (Backend::Postgres(postgres), version, latest(&postgres::MIGRATOR))
            }
            #[cfg(test)]
            Database::Simulated(disk) => {
                let latest = latest(&sqlite::MIGRATOR);
                (Backend::Simulated(disk.clone()), Ok(latest), latest)
            }
        };
        let at = database.to_string();
        match version {
            Err(error) => return Err(LedgerError::CannotOpen { at, cause: describe(&error) }),
            Ok(0) => return Err(LedgerError::Missing(at)),
            Ok(version) if version < latest => return Err(LedgerError::Outdated(at)),
            Ok(_) => {}
        }
        let store = Self {
            backend,
            location: at,
            format: latest,
            latest_time: AtomicI64::default(),
            writer: Mutex::default(),
            server_clock: Default::default(),
        };
        let format = store.one(Sql::new("SELECT oldest_reader, @now FROM format")).await?;
        store.set_clock(Time::from_millis(format.get(1)?));
        store.expect_readable_format(format.get(0)?)?;
        Ok(store)
    }

    pub(super) fn expect_readable_format(&self, oldest_reader: i64) -> Result<()> {
        if oldest_reader > self.format {
            return Err(LedgerError::TooNew(self.location.clone()));
        }
        Ok(())
    }

    /// The ledger's time, given a fresh reading of `@now`.
    pub(super) fn time_by(&self, reading: Time) -> Time {
        self.set_clock(reading);
        if matches!(self.backend, Backend::Postgres(_)) { reading } else { self.now() }
    }

    pub(super) fn note_time(&self, time: Time) {
        self.latest_time.fetch_max(time.millis(), Ordering::Relaxed);
    }

    pub(super) fn take_latest_time(&self) -> Time {
        Time::from_millis(self.latest_time.swap(0, Ordering::Relaxed))
    }

    /// The ledger's clock, or a little behind it. A file has only that of the machine it is on.
    pub fn now(&self) -> Time {
        #[cfg(test)]
        if let Backend::Simulated(_) = self.backend {
            return crate::simulator::now();
        }
        let reading = *self.server_clock.lock().unwrap_or_else(PoisonError::into_inner);
        reading.map_or_else(|| SystemTime::now().into(), |(time, read)| time + read.elapsed())
    }

    /// Takes in a reading of `@now`.
    pub(super) fn set_clock(&self, now: Time) {
        if let Backend::Postgres(_) = self.backend {
            let mut reading = self.server_clock.lock().unwrap_or_else(PoisonError::into_inner);
            *reading = Some((now, Instant::now()));
        }
    }

    /// Whether a transaction holds up the thread that it runs on.
    pub(super) fn blocks(&self) -> bool {
        matches!(self.backend, Backend::Sqlite(_))
    }

    pub(super) async fn all(&self, sql: Sql<'_>) -> Result<Vec<Row>> {
        match &self.backend {
            Backend::Sqlite(sqlite) => sqlite.read(sql).await,
            Backend::Postgres(postgres) => postgres.read(sql).await,
            #[cfg(test)]
            Backend::Simulated(disk) => disk.read(&sql).await,
        }
    }

    pub(super) async fn all_over(&self, set: Set<'_>, text: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for sql in set.statements(text) {
            rows.extend(self.all(sql).await?);
        }
        Ok(rows)
    }

    pub(super) async fn one(&self, sql: Sql<'_>) -> Result<Row> {
        Ok(self.all(sql).await?.pop().ok_or(sqlx::Error::RowNotFound)?)
    }

    /// A transaction of one statement. Returns how many rows it changed.
    pub(super) async fn write(&self, sql: Sql<'_>) -> Result<u64> {
        let mut transaction = self.begin().await?;
        let changed = transaction.execute(sql).await?;
        transaction.commit().await?;
        Ok(changed)
    }

    /// Every transaction checks the format, so none writes to a ledger that has been upgraded.
    pub(super) async fn begin(&self) -> Result<Transaction<'_>> {
        let mut slot = self.writer.lock().await;
        let mut kept = slot.take();
        loop {
            let was_kept = kept.is_some();
            let mut connection = match (kept.take(), &self.backend) {
                (Some(connection), _) => connection,
                (None, Backend::Sqlite(sqlite)) => {
                    Connection::Sqlite(block_in_place(|| sqlite.writer())?)
                }
                (None, Backend::Postgres(server)) => Connection::Postgres(server.writer().await?),
                #[cfg(test)]
                (None, Backend::Simulated(disk)) => Connection::Simulated(disk.begin().await?),
            };
            let (began, now, oldest_reader) = match &mut connection {
                Connection::Sqlite(connection) => {
                    let format = block_in_place(|| {
                        connection.run(&Sql::new("BEGIN IMMEDIATE"))?;
                        connection.run(&Sql::new(OLDEST_READER))
                    })?;
                    (Instant::now(), self.now(), only_number(&format.rows)?)
                }
                Connection::Postgres(connection) => {
                    let began = Instant::now();
                    match connection.begin().await {
                        Ok((now, oldest_reader)) => (began, now, oldest_reader),
                        // The server may only have restarted since.
                        Err(_) if was_kept => continue,
                        Err(error) => return Err(error.into()),
                    }
                }
                #[cfg(test)]
                Connection::Simulated(session) => {
                    let format = session.run(&Sql::new(OLDEST_READER))?;
                    (Instant::now(), self.now(), only_number(&format.rows)?)
                }
            };
            self.expect_readable_format(oldest_reader)?;
            self.set_clock(now);
            self.note_time(now);
            let rows_set_aside = BTreeSet::new();
            return Ok(Transaction {
                connection,
                slot,
                began,
                now,
                is_careful: false,
                rows_set_aside,
            });
        }
    }
}

fn only_number(rows: &[Row]) -> Result<i64> {
    rows.first().ok_or(sqlx::Error::RowNotFound)?.get(0)
}

/// Dropping it rolls it back.
pub(super) struct Transaction<'a> {
    connection: Connection,
    slot: MutexGuard<'a, Option<Connection>>,
    /// On our clock, and no later than `now`.
    pub began: Instant,
    /// On the ledger's clock.
    pub now: Time,
    pub is_careful: bool,
    /// The rows that it has found to be unreadable.
    pub rows_set_aside: BTreeSet<Seq>,
}

impl Transaction<'_> {
    /// For after a statement was rejected. A careful transaction checks each row against its
    /// history, and claims few bytes. It is also exempt from the server's `statement_timeout`,
    /// because one large message cannot be split; our own wait for a reply still bounds it.
    pub async fn be_careful(&mut self) -> Result<()> {
        self.is_careful = true;
        if let Connection::Postgres(_) = self.connection {
            self.execute(Sql::new("SET LOCAL statement_timeout = 0")).await?;
        }
        Ok(())
    }

    /// Returns how many rows it changed.
    pub async fn execute(&mut self, sql: Sql<'_>) -> Result<u64> {
        Ok(match &mut self.connection {
            Connection::Sqlite(it) => block_in_place(|| it.run(&sql))?.changed,
            Connection::Postgres(it) => postgres::execute(&mut it.connection, &sql).await?,
            #[cfg(test)]
            Connection::Simulated(it) => it.run(&sql)?.changed,
        })
    }

    pub async fn all(&mut self, sql: Sql<'_>) -> Result<Vec<Row>> {
        Ok(match &mut self.connection {
            Connection::Sqlite(it) => block_in_place(|| it.run(&sql))?.rows,
            Connection::Postgres(it) => postgres::all(&mut it.connection, &sql).await?,
            #[cfg(test)]
            Connection::Simulated(it) => it.run(&sql)?.rows,
        })
    }

    pub async fn execute_over(&mut self, set: Set<'_>, text: &str) -> Result<u64> {
        let mut changed = 0;
        for sql in set.statements(text) {
            changed += self.execute(sql).await?;
        }
        Ok(changed)
    }

    pub async fn all_over(&mut self, set: Set<'_>, text: &str) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        for sql in set.statements(text) {
            rows.append(&mut self.all(sql).await?);
        }
        Ok(rows)
    }

    pub async fn insert(&mut self, table: &str, set: Set<'_>) -> Result<()> {
        self.execute_over(set, &format!("INSERT INTO {table} (@columns) @values")).await.map(drop)
    }

    /// Removes the rows that agree with one of the set's in all its columns.
    pub async fn delete(&mut self, table: &str, set: Set<'_>) -> Result<()> {
        self.execute_over(set, &format!("DELETE FROM {table} WHERE @listed")).await.map(drop)
    }

    /// Numbers for `count` new notifications, in ascending order.
    pub async fn reserve(&mut self, count: usize) -> Result<Vec<Seq>> {
        let text = match self.connection {
            _ if count == 0 => return Ok(Vec::new()),
            Connection::Postgres(_) => {
                "SELECT nextval('notification_numbers') FROM generate_series(1, $1) ORDER BY 1"
            }
            _ => {
                let last = Sql::new(
                    "SELECT max(last_seq, (SELECT coalesce(max(seq), 0) FROM notifications)) FROM ledger",
                );
                let last: i64 = self.all(last).await?.first().map_or(Ok(0), |row| row.get(0))?;
                return Ok((last + 1..).map(Seq).take(count).collect());
            }
        };
        self.all(Sql::new(text).bind(count)).await?.iter().map(|row| row.get(0).map(Seq)).collect()
    }

    pub async fn commit(self) -> Result<()> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(mut self, how: &'static str) -> Result<()> {
        #[cfg(test)]
        if let Connection::Simulated(session) = self.connection {
            return session.end(how).await;
        }
        self.execute(Sql::new(how)).await?;
        if let Connection::Postgres(writer) = &mut self.connection {
            writer.has_ended();
        }
        *self.slot = Some(self.connection);
        Ok(())
    }
}
