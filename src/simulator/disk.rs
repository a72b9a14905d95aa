//! The simulator's disk: one in-memory SQLite database, which every process shares.
//!
//! It implements the same traits as a real file, and adds delays, errors and crashes. A statement
//! blocks the thread until it is done, so no other task runs and no virtual time passes meanwhile.

use std::{fmt, future::pending, path::Path, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use super::{
    faults::Fault,
    pid::Pid,
    world::{now, pause, world},
};
use crate::{
    ledger::{
        Database, LedgerError, OpenMode,
        store::{
            Sql, SqlRow,
            sqlite::{
                MIGRATOR, SqliteDisk, SqliteDriver, SqliteTransaction,
                connection::{SqliteConnection, StatementResult},
            },
        },
    },
    model::Time,
};

type Result<T> = std::result::Result<T, LedgerError>;

const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const TABLES: &str = "SELECT name FROM main.sqlite_schema WHERE type = 'table'
                      AND name NOT LIKE 'sqlite%' ORDER BY name NOT LIKE '%notifications'";

/// The database itself. The mutex stands for SQLite's file lock.
#[derive(Clone)]
pub struct DatabaseFile(Arc<Mutex<SqliteConnection>>);

/// The database as one process sees it.
#[derive(Clone)]
struct SimulatedDisk {
    file: DatabaseFile,
    process: Pid,
}

/// Dropping a transaction rolls it back.
struct SimulatedTransaction {
    connection: OwnedMutexGuard<SqliteConnection>,
    process: Pid,
    is_open: bool,
}

impl DatabaseFile {
    pub fn new() -> Self {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        for migration in MIGRATOR.iter() {
            connection.execute_batch(migration.sql.as_str()).unwrap();
        }
        Self(Arc::new(Mutex::new(SqliteConnection::new(connection).unwrap())))
    }

    /// The value for the `database` in one process's config.
    pub fn as_database(&self, process: Pid) -> Database {
        Database::Sqlite(Arc::new(SimulatedDisk { file: self.clone(), process }))
    }

    /// Runs SQL with no faults, as an operator at a SQL prompt would.
    pub async fn run(&self, sql: &str) {
        self.0.lock().await.0.execute_batch(sql).unwrap();
    }

    pub async fn back_up(&self) {
        let connection = self.0.lock().await;
        connection.0.execute_batch("ATTACH ':memory:' AS backup").unwrap();
        for_each_table(&connection, |table| {
            format!("CREATE TABLE backup.{table} AS SELECT * FROM main.{table}")
        });
    }

    pub async fn restore(&self) {
        let connection = self.0.lock().await;
        for_each_table(&connection, |table| format!("DELETE FROM main.{table}"));
        for_each_table(&connection, |table| {
            format!("INSERT INTO main.{table} SELECT * FROM backup.{table}")
        });
        world(|world| world.ledger_was_restored());
        report_to_judge(&connection);
    }
}

fn for_each_table(connection: &SqliteConnection, sql: impl Fn(&str) -> String) {
    for table in connection.run(&Sql::new(TABLES)).unwrap().rows {
        connection.0.execute_batch(&sql(table.get(0).unwrap())).unwrap();
    }
}

/// Tells the judge what the ledger now says about each notification.
fn report_to_judge(connection: &SqliteConnection) {
    let sql = Sql::new("SELECT json_group_object(id, reason) FROM notifications");
    let reasons = connection.run(&sql).unwrap().rows[0].json(0).unwrap();
    world(|world| world.ledger_says(reasons));
}

impl fmt::Display for SimulatedDisk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        "the simulator's memory".fmt(f)
    }
}

impl SqliteDisk for SimulatedDisk {
    fn driver(&self) -> Box<dyn SqliteDriver> {
        Box::new(self.clone())
    }
}

impl SqliteDriver for SimulatedDisk {
    /// [`DatabaseFile::new`] has already run every migration.
    fn prepare(&self, _: OpenMode) -> BoxFuture<'_, sqlx::Result<i64>> {
        let version = MIGRATOR.iter().map(|migration| migration.version).max().unwrap();
        Box::pin(async move { Ok(version) })
    }

    fn read<'a>(&'a self, sql: Sql<'a>) -> BoxFuture<'a, Result<Vec<SqlRow>>> {
        Box::pin(async move {
            let rows = fail_run_on_error(self.lock().await?.run(&sql))?.rows;
            // The pause lets other processes act before this one uses what it has read.
            pause(0..=3).await;
            self.process.wait_until_running().await;
            Ok(rows)
        })
    }

    fn begin(&self) -> BoxFuture<'_, Result<Box<dyn SqliteTransaction + '_>>> {
        Box::pin(async move {
            let connection = self.lock().await?;
            fail_run_on_error(connection.run(&Sql::new("BEGIN")))?;
            let transaction =
                SimulatedTransaction { connection, process: self.process, is_open: true };
            Ok(Box::new(transaction) as Box<dyn SqliteTransaction>)
        })
    }

    fn now(&self) -> Time {
        now()
    }

    /// Everything must stay on the simulator's one thread, so that a seed replays exactly.
    fn is_blocking(&self) -> bool {
        false
    }

    fn path(&self) -> Option<&Path> {
        None
    }
}

impl SimulatedDisk {
    /// Locks the database. If the process froze while it waited, it lets go and tries again later.
    async fn lock(&self) -> Result<OwnedMutexGuard<SqliteConnection>> {
        loop {
            self.process.wait_until_running().await;
            let locked = timeout(LOCK_TIMEOUT, self.file.0.clone().lock_owned()).await;
            if world(|world| self.process.is_running(world)) {
                if world(|world| world.happens(Fault::LedgerError)) {
                    return Err(simulated_fault());
                }
                return locked.map_err(|_| simulated_fault());
            }
        }
    }
}

impl SqliteTransaction for SimulatedTransaction {
    fn run(&self, sql: &Sql) -> Result<StatementResult> {
        fail_run_on_error(self.connection.run(sql))
    }

    fn end<'a>(self: Box<Self>, statement: &'static str) -> BoxFuture<'a, Result<()>>
    where
        Self: 'a,
    {
        Box::pin(self.end_with_faults(statement))
    }
}

impl SimulatedTransaction {
    /// The process may crash, freeze or see an error, both before and after the commit takes
    /// effect.
    async fn end_with_faults(mut self, statement: &'static str) -> Result<()> {
        let process = self.process;
        pause(0..=8).await;
        process.maybe_crash_or_freeze("before a commit");
        if !process.survives_freeze().await {
            drop(self);
            return pending().await;
        }
        if world(|world| world.happens(Fault::LedgerError)) {
            return Err(simulated_fault());
        }
        self.run(&Sql::new(statement))?;
        self.is_open = false;
        report_to_judge(&self.connection);
        drop(self);

        process.maybe_crash_or_freeze("after a commit");
        process.wait_until_running().await;
        if world(|world| world.happens(Fault::CommitResultLost)) {
            world(|world| world.log(format_args!("{process} loses the result of its commit")));
            return Err(simulated_fault());
        }
        Ok(())
    }
}

impl Drop for SimulatedTransaction {
    fn drop(&mut self) {
        if self.is_open {
            self.connection.run(&Sql::new("ROLLBACK")).unwrap();
        }
    }
}

/// An in-memory SQLite has no reason to fail, so a real error is a bug in one of our statements.
fn fail_run_on_error<T>(result: Result<T>) -> Result<T> {
    result.inspect_err(|error| world(|world| world.fail("", format_args!("SQLite says: {error}"))))
}

fn simulated_fault() -> LedgerError {
    LedgerError::Unavailable("a simulated fault".into())
}
