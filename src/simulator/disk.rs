//! One in-memory SQLite database, as each process sees it.
//!
//! A statement blocks the thread until it is done, so no task and no time moves meanwhile.

use std::{future::pending, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::timeout,
};

use super::{
    faults::Fault,
    process::Pid,
    world::{pause, world},
};
use crate::ledger::{
    Database, LedgerError, Ran, Result, Row, SQLITE_MIGRATOR, SqliteConnection, Statement,
};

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
    /// This file as one process sees it.
    pub fn as_database(&self, process: Pid) -> Database {
        Database::Simulated(Disk { file: self.clone(), process })
    }

    pub fn new() -> Self {
        let connection = rusqlite::Connection::open_in_memory().unwrap();
        SQLITE_MIGRATOR.iter().for_each(|it| connection.execute_batch(it.sql.as_str()).unwrap());
        Self(Arc::new(Mutex::new(SqliteConnection::over(connection).unwrap())))
    }

    /// As a person with a SQL prompt does.
    pub async fn run(&self, sql: &str) {
        self.0.lock().await.bare().execute_batch(sql).unwrap();
    }

    pub async fn back_up(&self) {
        let connection = self.0.lock().await;
        connection.bare().execute_batch("ATTACH ':memory:' AS backup").unwrap();
        for_each_table(&connection, |it| {
            format!("CREATE TABLE backup.{it} AS SELECT * FROM main.{it}")
        });
    }

    pub async fn restore(&self) {
        let connection = self.0.lock().await;
        for_each_table(&connection, |it| format!("DELETE FROM main.{it}"));
        for_each_table(&connection, |it| {
            format!("INSERT INTO main.{it} SELECT * FROM backup.{it}")
        });
        world(|world| world.ledger_was_restored());
        show_the_judge(&connection);
    }
}

fn for_each_table(connection: &SqliteConnection, sql: impl Fn(&str) -> String) {
    for table in connection.run(&Statement::new(TABLES)).unwrap().rows {
        connection.bare().execute_batch(&sql(table.get(0).unwrap())).unwrap();
    }
}

fn show_the_judge(connection: &SqliteConnection) {
    let sql = Statement::new("SELECT json_group_object(id, reason) FROM notifications");
    let reasons = connection.run(&sql).unwrap().rows[0].json(0).unwrap();
    world(|world| world.ledger_says(reasons));
}

impl Disk {
    pub async fn read(&self, sql: &Statement<'_>) -> Result<Vec<Row>> {
        let rows = checked(self.lock().await?.run(sql))?.rows;
        // So that other processes act between a read and whatever is made of it.
        pause(0..=3).await;
        self.process.go_on().await;
        Ok(rows)
    }

    pub async fn begin(&self) -> Result<Session> {
        let connection = self.lock().await?;
        checked(connection.run(&Statement::new("BEGIN")))?;
        Ok(Session { connection, process: self.process, is_open: true })
    }

    async fn lock(&self) -> Result<OwnedMutexGuard<SqliteConnection>> {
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
    pub fn run(&self, sql: &Statement) -> Result<Ran> {
        checked(self.connection.run(sql))
    }

    pub async fn end(mut self, how: &'static str) -> Result<()> {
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
        self.run(&Statement::new(how))?;
        self.is_open = false;
        show_the_judge(&self.connection);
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
            self.connection.run(&Statement::new("ROLLBACK")).unwrap();
        }
    }
}

/// SQLite itself has no reason to fail here, so that is a fault in a statement.
fn checked<T>(result: Result<T>) -> Result<T> {
    result.inspect_err(|error| world(|world| world.fail("", format_args!("SQLite says: {error}"))))
}

fn unavailable() -> LedgerError {
    LedgerError::Unavailable("a simulated fault".into())
}
