//! The interface between the store and a SQLite database.
//!
//! Production implements it with a file and the system's clock. The simulator implements it with
//! an in-memory database that is slow, fails and crashes, and with a virtual clock.

use std::{fmt::Display, path::Path};

use futures_util::future::BoxFuture;

use super::connection::StatementResult;
use crate::{
    ledger::{
        error::Result,
        store::{schema::OpenMode, sql::Sql, sql_row::SqlRow},
    },
    model::Time,
};

/// A place where a SQLite database is kept. It displays as a name for error messages.
pub trait SqliteDisk: Display + Send + Sync {
    /// Makes a driver for one store. Its connections close when it is dropped.
    fn driver(&self) -> Box<dyn SqliteDriver>;
}

/// One store's connections to a SQLite database.
pub trait SqliteDriver: Send + Sync {
    /// Migrates the schema if `open_mode` allows. Returns its version, or 0 if there is no schema.
    fn prepare(&self, open_mode: OpenMode) -> BoxFuture<'_, sqlx::Result<i64>>;

    /// Runs a query outside any transaction.
    fn read<'a>(&'a self, sql: Sql<'a>) -> BoxFuture<'a, Result<Vec<SqlRow>>>;

    /// Takes the database's write lock. The store runs one transaction at a time.
    fn begin(&self) -> BoxFuture<'_, Result<Box<dyn SqliteTransaction + '_>>>;

    /// The clock of the machine that the database is on.
    fn now(&self) -> Time;

    /// Whether a transaction blocks its thread for long enough to need a thread of its own.
    fn is_blocking(&self) -> bool;

    /// The database's file. Without one, there is no backup and no write-ahead log.
    fn path(&self) -> Option<&Path>;
}

/// An open transaction. Dropping it rolls it back.
pub trait SqliteTransaction: Send {
    /// Runs a statement on the caller's thread.
    fn run(&self, sql: &Sql) -> Result<StatementResult>;

    /// Runs `COMMIT` or `ROLLBACK`.
    fn end<'a>(self: Box<Self>, statement: &'static str) -> BoxFuture<'a, Result<()>>
    where
        Self: 'a;
}
