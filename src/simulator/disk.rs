//! One in-memory SQLite database, as each process sees it.
//!
//! A statement blocks the thread until it is done, so no task and no time moves meanwhile.

use std::{future::pending, io, sync::Arc, time::Duration};

use futures_executor::block_on;
use sqlx::{
    AssertSqlSafe, Connection, Executor, Sqlite, SqliteConnection,
    sqlite::{SqliteArguments, SqliteConnectOptions, SqliteRow},
};
use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use super::{
    faults::Fault,
    process::Pid,
    world::{pause, world},
};

type Query<'q> = sqlx::query::Query<'q, Sqlite, SqliteArguments>;

const LOCK_PATIENCE: Duration = Duration::from_secs(3);
const TABLES: &str = "SELECT name FROM main.sqlite_schema WHERE type = 'table'
                      AND name NOT LIKE 'sqlite%' ORDER BY name <> 'notifications'";

#[derive(Clone)]
pub struct File(Arc<Mutex<SqliteConnection>>);

#[derive(Clone)]
pub struct Disk {
    pub(super) file: File,
    pub(super) process: Pid,
}

/// A transaction. Dropping it rolls it back.
pub struct Session {
    connection: OwnedMutexGuard<SqliteConnection>,
    process: Pid,
    is_open: bool,
}

impl File {
    pub fn new() -> Self {
        let options = SqliteConnectOptions::new().in_memory(true).statement_cache_capacity(500);
        let mut connection = block_on(SqliteConnection::connect_with(&options)).unwrap();
        block_on(sqlx::migrate!("migrations/sqlite").run(&mut connection)).unwrap();
        Self(Arc::new(Mutex::new(connection)))
    }

    pub async fn back_up(&self) {
        let connection = &mut *self.0.lock().await;
        block_on(connection.execute("ATTACH ':memory:' AS backup")).unwrap();
        for_each_table(connection, |it| {
            format!("CREATE TABLE backup.{it} AS SELECT * FROM main.{it}")
        });
    }

    pub async fn restore(&self) {
        let connection = &mut *self.0.lock().await;
        for_each_table(connection, |it| format!("DELETE FROM main.{it}"));
        for_each_table(connection, |it| format!("INSERT INTO main.{it} SELECT * FROM backup.{it}"));
        world(|world| world.ledger_was_restored());
        show_the_judge(connection);
    }
}

fn for_each_table(connection: &mut SqliteConnection, sql: impl Fn(String) -> String) {
    for table in block_on(sqlx::query_scalar(TABLES).fetch_all(&mut *connection)).unwrap() {
        block_on(connection.execute(AssertSqlSafe(sql(table)))).unwrap();
    }
}

fn show_the_judge(connection: &mut SqliteConnection) {
    let sql = "SELECT json_group_object(id, reason) FROM notifications";
    let reasons: String = block_on(sqlx::query_scalar(sql).fetch_one(connection)).unwrap();
    world(|world| world.ledger_says(serde_json::from_str(&reasons).unwrap()));
}

impl Disk {
    pub async fn read(&self, query: Query<'_>) -> sqlx::Result<Vec<SqliteRow>> {
        let rows = checked(block_on(query.fetch_all(&mut *self.lock().await?)))?;
        // So that other processes act between a read and whatever is made of it.
        pause(0..=3).await;
        self.process.go_on().await;
        Ok(rows)
    }

    pub async fn begin(&self) -> sqlx::Result<Session> {
        let mut connection = self.lock().await?;
        checked(block_on(sqlx::query("BEGIN").execute(&mut *connection)))?;
        Ok(Session { connection, process: self.process, is_open: true })
    }

    async fn lock(&self) -> sqlx::Result<OwnedMutexGuard<SqliteConnection>> {
        loop {
            self.process.go_on().await;
            let locked = timeout(LOCK_PATIENCE, self.file.0.clone().lock_owned()).await;
            if world(|world| self.process.is_running(world)) {
                let fails = world(|world| world.strikes(Fault::LedgerError));
                return locked.ok().filter(|_| !fails).ok_or_else(unavailable);
            }
        }
    }
}

impl Session {
    pub fn execute(&mut self, query: Query<'_>) -> sqlx::Result<u64> {
        Ok(checked(block_on(query.execute(&mut *self.connection)))?.rows_affected())
    }

    pub fn all(&mut self, query: Query<'_>) -> sqlx::Result<Vec<SqliteRow>> {
        checked(block_on(query.fetch_all(&mut *self.connection)))
    }

    pub async fn end(mut self, how: &'static str) -> sqlx::Result<()> {
        let process = self.process;
        pause(0..=8).await;
        process.tempt_fate("before a commit");
        if !process.outlasts_any_freeze().await {
            drop(self);
            return pending().await;
        }
        if world(|world| world.strikes(Fault::LedgerError)) {
            return Err(unavailable());
        }
        self.execute(sqlx::query(how))?;
        self.is_open = false;
        show_the_judge(&mut self.connection);
        drop(self);

        process.tempt_fate("after a commit");
        process.go_on().await;
        if world(|world| world.strikes(Fault::CommitResultLost)) {
            world(|world| world.say(format_args!("{process} loses the result of its commit")));
            return Err(unavailable());
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_open {
            block_on(self.connection.execute("ROLLBACK")).unwrap();
        }
    }
}

/// SQLite itself has no reason to fail here, so that is a fault in a statement.
fn checked<T>(result: sqlx::Result<T>) -> sqlx::Result<T> {
    result.inspect_err(|error| world(|world| world.fail("", format_args!("SQLite says: {error}"))))
}

fn unavailable() -> sqlx::Error {
    io::Error::other("a simulated fault").into()
}
