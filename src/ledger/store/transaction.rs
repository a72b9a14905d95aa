//! A transaction on either database. The files in `tables` add their own statements to this type.

use std::collections::BTreeSet;

use tokio::{sync::MutexGuard, time::Instant};

use super::{
    postgres::PostgresTransaction, row_set::RowSet, sql::Sql, sql_row::SqlRow,
    sqlite::SqliteTransaction,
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
        began: Instant,
        now: Time,
    ) -> Self {
        Self {
            backend,
            _write_guard: write_guard,
            began,
            now,
            is_careful: false,
            rows_set_aside: BTreeSet::new(),
        }
    }

    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.backend, BackendTransaction::Postgres(_))
    }

    /// Trades speed for safety, after the database has rejected a statement. A careful transaction
    /// checks each notification against its history, and claims fewer bytes. It is also exempt from
    /// the server's `statement_timeout`, because one large message cannot be split. Our own timeout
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

    pub async fn insert(&mut self, table: &str, set: RowSet<'_>) -> Result<()> {
        self.execute_for_rows(set, &format!("INSERT INTO {table} (@columns) @values"))
            .await
            .map(drop)
    }

    /// Deletes each row that equals a row of `set` in all of the set's columns.
    pub async fn delete(&mut self, table: &str, set: RowSet<'_>) -> Result<()> {
        self.execute_for_rows(set, &format!("DELETE FROM {table} WHERE @listed")).await.map(drop)
    }

    /// Reserves sequence numbers for `count` new notifications, in ascending order.
    pub async fn reserve_seqs(&mut self, count: usize) -> Result<Vec<Seq>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        if self.is_postgres() {
            let sql =
                "SELECT nextval('notification_numbers') FROM generate_series(1, $1) ORDER BY 1";
            let rows = self.fetch_all(Sql::new(sql).bind(count)).await?;
            return rows.iter().map(|row| row.get(0).map(Seq)).collect();
        }
        let last = Sql::new(
            "SELECT max(last_seq, (SELECT coalesce(max(seq), 0) FROM notifications)) FROM ledger",
        );
        let last: i64 = self.fetch_all(last).await?.first().map_or(Ok(0), |row| row.get(0))?;
        Ok((last + 1..).map(Seq).take(count).collect())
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
