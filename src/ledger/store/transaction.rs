//! A transaction on either database. The files in `tables` add their own statements to this type.

use std::collections::BTreeSet;

use tokio::{sync::MutexGuard, time::Instant};

use super::{
    postgres::PostgresTransaction,
    row_set::{CHUNK_BYTES, RowSet},
    sql::Sql,
    sql_row::SqlRow,
    sqlite::SqliteTransaction,
    writer_role::WriterRole,
};
use crate::{
    ledger::error::Result,
    model::{Seq, Time},
};

pub(super) enum BackendTransaction<'a> {
    Sqlite(Box<dyn SqliteTransaction + 'a>),
    Postgres(PostgresTransaction<'a>),
}

/// Dropping a transaction rolls it back, by closing its connection.
pub(in crate::ledger) struct Transaction<'a> {
    backend: BackendTransaction<'a>,
    /// Declared after `backend`, so that a rollback happens before the next transaction begins.
    _write_guard: MutexGuard<'a, ()>,
    pub role: WriterRole,
    /// When the transaction began, on this process's clock. It is no later than `now`.
    pub began: Instant,
    /// When the transaction began, on the ledger's clock.
    pub now: Time,
    /// See [`Self::make_careful`].
    pub is_careful: bool,
    /// The notifications that this transaction has found to be unreadable.
    pub rows_set_aside: BTreeSet<Seq>,
}

impl<'a> Transaction<'a> {
    pub(super) fn new(
        backend: BackendTransaction<'a>,
        write_guard: MutexGuard<'a, ()>,
        role: WriterRole,
        began: Instant,
        now: Time,
    ) -> Self {
        Self {
            backend,
            _write_guard: write_guard,
            role,
            began,
            now,
            is_careful: false,
            rows_set_aside: BTreeSet::new(),
        }
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.backend, BackendTransaction::Postgres(_))
    }

    /// Trades speed for safety, after the database has rejected a statement. A careful transaction
    /// checks each notification against the whole of its history. It is also exempt from the
    /// server's `statement_timeout`, because one large message cannot be split. Our own timeout
    /// on the server's reply still applies.
    pub async fn make_careful(&mut self) -> Result<()> {
        self.is_careful = true;
        if self.is_postgres() {
            self.execute(Sql::new("SET LOCAL statement_timeout = 0")).await?;
        }
        Ok(())
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: Sql<'_>) -> Result<u64> {
        match &mut self.backend {
            BackendTransaction::Sqlite(sqlite) => Ok(sqlite.run(&sql)?.changed),
            BackendTransaction::Postgres(postgres) => Ok(postgres.execute(&sql).await?),
        }
    }

    pub async fn fetch_all(&mut self, sql: Sql<'_>) -> Result<Vec<SqlRow>> {
        match &mut self.backend {
            BackendTransaction::Sqlite(sqlite) => Ok(sqlite.run(&sql)?.rows),
            BackendTransaction::Postgres(postgres) => Ok(postgres.fetch_all(&sql).await?),
        }
    }

    /// Runs the statement `text` for the rows of `set`. Returns how many rows it changed.
    pub async fn execute_for_rows(&mut self, set: RowSet<'_>, text: &str) -> Result<u64> {
        let mut changed = 0;
        for sql in set.statements(text) {
            changed += self.execute(sql).await?;
        }
        Ok(changed)
    }

    /// Runs the query `text` for the rows of `set`.
    pub async fn fetch_for_rows(&mut self, set: RowSet<'_>, text: &str) -> Result<Vec<SqlRow>> {
        let mut rows = Vec::new();
        for sql in set.statements(text) {
            rows.append(&mut self.fetch_all(sql).await?);
        }
        Ok(rows)
    }

    /// Runs statements that write, in order, and returns how many rows each changed. PostgreSQL
    /// gets them in one round trip, so they must not change the same row or need each other's
    /// changes.
    pub async fn execute_together(&mut self, statements: Vec<Sql<'_>>) -> Result<Vec<u64>> {
        if let BackendTransaction::Postgres(postgres) = &mut self.backend
            && statements.len() > 1
            && statements.iter().map(Sql::size).sum::<usize>() < CHUNK_BYTES
        {
            return Ok(postgres.execute_joined(statements).await?);
        }
        let mut changed = Vec::with_capacity(statements.len());
        for sql in statements {
            changed.push(self.execute(sql).await?);
        }
        Ok(changed)
    }

    pub async fn insert(&mut self, table: &str, set: RowSet<'_>) -> Result<()> {
        self.execute_together(set.insert_into(table)).await.map(drop)
    }

    /// Deletes each row that equals a row of `set` in all of the set's columns.
    pub async fn delete(&mut self, table: &str, set: RowSet<'_>) -> Result<()> {
        self.execute_together(set.delete_from(table)).await.map(drop)
    }

    pub async fn commit(self) -> Result<()> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(self, statement: &'static str) -> Result<()> {
        match self.backend {
            BackendTransaction::Sqlite(sqlite) => sqlite.end(statement).await,
            BackendTransaction::Postgres(postgres) => Ok(postgres.end(statement).await?),
        }
    }
}
