//! Runs the store's statements on a real SQLite file.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use futures_util::future::BoxFuture;
use tokio::task::{block_in_place, spawn_blocking};

use super::{
    admin,
    connection::{SqliteConnection, StatementResult},
    driver::{SqliteDisk, SqliteDriver, SqliteTransaction},
};
use crate::{
    ledger::{
        error::Result,
        store::{reader_pool::ReaderPool, schema::OpenMode, sql::Sql, sql_row::SqlRow},
    },
    model::Time,
};

const READERS: usize = 4;
const READER: &str = "PRAGMA query_only = ON; PRAGMA cache_size = -1024";
const WRITER: &str = "
    PRAGMA cache_size = -2048;
    -- In pages. The longer the log, the more versions of a page are copied back as one.
    PRAGMA wal_autocheckpoint = 8192";

pub struct SqlitePath(pub PathBuf);

struct FileDriver {
    path: PathBuf,
    readers: ReaderPool<SqliteConnection>,
    /// Empty during a transaction, and after a failed one. Closing the connection is the only sure
    /// way to roll back.
    idle_writer: Mutex<Option<SqliteConnection>>,
}

struct FileTransaction<'a> {
    driver: &'a FileDriver,
    connection: SqliteConnection,
}

impl fmt::Display for SqlitePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

impl SqliteDisk for SqlitePath {
    fn driver(&self) -> Box<dyn SqliteDriver> {
        Box::new(FileDriver {
            path: self.0.clone(),
            readers: ReaderPool::new(READERS),
            idle_writer: Mutex::default(),
        })
    }
}

impl SqliteDriver for FileDriver {
    fn prepare(&self, open_mode: OpenMode) -> BoxFuture<'_, sqlx::Result<i64>> {
        Box::pin(admin::prepare(&self.path, open_mode))
    }

    fn read<'a>(&'a self, sql: Sql<'a>) -> BoxFuture<'a, Result<Vec<SqlRow>>> {
        Box::pin(async move {
            let permit = self.readers.acquire().await;
            let path = self.path.clone();
            let sql = sql.into_owned();
            let reading = spawn_blocking(move || {
                let reader = match permit.take_idle() {
                    Some(reader) => reader,
                    None => SqliteConnection::open(&path, READER)?,
                };
                let rows = reader.run(&sql)?.rows;
                permit.release(reader);
                Ok(rows)
            });
            reading.await?
        })
    }

    fn begin(&self) -> BoxFuture<'_, Result<Box<dyn SqliteTransaction + '_>>> {
        Box::pin(async move {
            let idle = self.idle_writer.lock().unwrap_or_else(PoisonError::into_inner).take();
            let connection = match idle {
                Some(connection) => connection,
                None => block_in_place(|| SqliteConnection::open(&self.path, WRITER))?,
            };
            let transaction = FileTransaction { driver: self, connection };
            transaction.run(&Sql::new("BEGIN IMMEDIATE"))?;
            Ok(Box::new(transaction) as Box<dyn SqliteTransaction + '_>)
        })
    }

    fn now(&self) -> Time {
        SystemTime::now().into()
    }

    fn is_blocking(&self) -> bool {
        true
    }

    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }
}

impl SqliteTransaction for FileTransaction<'_> {
    fn run(&self, sql: &Sql) -> Result<StatementResult> {
        block_in_place(|| self.connection.run(sql))
    }

    fn end<'a>(self: Box<Self>, statement: &'static str) -> BoxFuture<'a, Result<()>>
    where
        Self: 'a,
    {
        Box::pin(async move {
            self.run(&Sql::new(statement))?;
            let Self { driver, connection } = *self;
            *driver.idle_writer.lock().unwrap_or_else(PoisonError::into_inner) = Some(connection);
            Ok(())
        })
    }
}
