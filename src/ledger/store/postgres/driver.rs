//! Holds one process's connections to the server, and runs its reads and transactions.

use std::{
    io::ErrorKind,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, Row as _};
use tokio::time::{Instant, timeout};

use super::{
    admin,
    query::{joined_query, query},
    session::{READER, WRITER, connect},
};
use crate::{
    ledger::{
        error::Result,
        postgres_server::{PostgresServer, with_timeout},
        store::{
            dialect::Dialect, reader_pool::ReaderPool, schema::OpenMode, sql::Sql, sql_row::SqlRow,
            writer_role::WriterRole,
        },
    },
    model::Time,
};

/// With the two writers, a process has five connections. Deployments size their pools by that.
const READERS: usize = 3;
/// How long a read waits for a free connection.
const READER_TIMEOUT: Duration = Duration::from_secs(4);

/// Cached plans go stale as tables grow, so they are discarded at this age. Planning takes several
/// milliseconds, which is too much to spend on each transaction.
const PLAN_LIFETIME: Duration = Duration::from_secs(1);

const CLOCK_AND_FORMAT: &str = "SELECT @now, oldest_reader FROM format";

pub struct Postgres {
    server: PostgresServer,
    readers: ReaderPool<PgConnection>,
    /// One for each [`WriterRole`].
    idle_writers: [IdleWriter; 2],
    /// The server's time at the last reading, and an instant of ours that is no earlier.
    server_clock: Mutex<Option<(Time, Instant)>>,
}

/// Empty during a transaction, and after a failed one. Closing the connection is the only sure way
/// to roll back.
type IdleWriter = Mutex<Option<WriteConnection>>;

struct WriteConnection {
    connection: PgConnection,
    /// When its prepared statements must be planned again.
    plans_expire: Instant,
    /// The queries that it has prepared for running together with `BEGIN`.
    first_queries: Vec<&'static str>,
}

pub struct PostgresTransaction<'a> {
    /// Where the connection goes when the transaction has ended.
    idle_writer: &'a IdleWriter,
    writer: WriteConnection,
}

/// What a transaction learns as it begins.
pub struct TransactionStart {
    /// On this process's clock, and no later than `now`.
    pub began: Instant,
    /// On the server's clock.
    pub now: Time,
    pub oldest_reader: i64,
    /// The result of the caller's first query.
    pub rows: Vec<SqlRow>,
}

impl Postgres {
    pub fn at(server: &PostgresServer) -> Self {
        Self {
            server: server.clone(),
            readers: ReaderPool::new(READERS),
            idle_writers: Default::default(),
            server_clock: Mutex::default(),
        }
    }

    /// Migrates the schema if `open_mode` allows. Returns its version, or 0 if there is no schema.
    pub async fn prepare(&self, open_mode: OpenMode) -> sqlx::Result<i64> {
        let (version, reader) = admin::prepare(&self.server, open_mode).await?;
        if let Some(reader) = reader {
            self.readers.acquire().await.release(reader);
        }
        Ok(version)
    }

    /// The server's time, estimated from the last reading.
    pub fn now(&self) -> Time {
        match *self.server_clock.lock().unwrap_or_else(PoisonError::into_inner) {
            Some((time, read_at)) => time + read_at.elapsed(),
            None => SystemTime::now().into(),
        }
    }

    pub fn set_clock(&self, reading: Time) {
        let mut clock = self.server_clock.lock().unwrap_or_else(PoisonError::into_inner);
        *clock = Some((reading, Instant::now()));
    }

    /// `first_query` has no parameters, and runs in the same round trip as `BEGIN`.
    pub async fn begin(
        &self,
        role: WriterRole,
        first_query: Option<&'static str>,
    ) -> sqlx::Result<(PostgresTransaction<'_>, TransactionStart)> {
        let idle_writer = &self.idle_writers[role as usize];
        let idle = idle_writer.lock().unwrap_or_else(PoisonError::into_inner).take();
        // If the idle connection fails, the server may only have restarted, so try a new one.
        if let Some(writer) = idle
            && let Ok(begun) = begin_on(writer, idle_writer, first_query).await
        {
            return Ok(begun);
        }
        let connection = connect(&self.server, WRITER).await?;
        let writer =
            WriteConnection { connection, plans_expire: Instant::now(), first_queries: Vec::new() };
        begin_on(writer, idle_writer, first_query).await
    }

    /// The query runs in a task of its own, so a caller that gives up does not cost a connection.
    pub async fn read(&self, sql: Sql<'_>) -> Result<Vec<SqlRow>> {
        let permit = timeout(READER_TIMEOUT, self.readers.acquire()).await;
        let permit = permit.map_err(|_| sqlx::Error::PoolTimedOut)?;
        let server = self.server.clone();
        let sql = sql.into_owned();
        let reading = tokio::spawn(async move {
            let mut idle = permit.take_idle();
            loop {
                let (was_idle, mut reader) = match idle.take() {
                    Some(idle) => (true, idle),
                    None => (false, connect(&server, READER).await?),
                };
                match fetch_all(&mut reader, &sql).await {
                    Ok(rows) => {
                        reader.shrink_buffers();
                        permit.release(reader);
                        return Ok(rows);
                    }
                    // The server may only have restarted since, so a new connection gets one try.
                    Err(error) if was_idle && !is_timeout(&error) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        });
        reading.await?
    }
}

async fn begin_on<'a>(
    mut writer: WriteConnection,
    idle_writer: &'a IdleWriter,
    first_query: Option<&'static str>,
) -> sqlx::Result<(PostgresTransaction<'a>, TransactionStart)> {
    let began = Instant::now();
    let mut begin = String::from("BEGIN;");
    if began >= writer.plans_expire {
        begin += "DISCARD PLANS;";
        writer.plans_expire = began + PLAN_LIFETIME;
    }
    // Only plain text can hold several statements, so these are prepared in SQL and not by sqlx.
    for query in [Some(CLOCK_AND_FORMAT), first_query].into_iter().flatten() {
        let known = writer.first_queries.iter().position(|known| *known == query);
        let number = known.unwrap_or(writer.first_queries.len());
        if known.is_none() {
            let text = Sql::new(query).to_text(Dialect::Postgres);
            begin += &format!("PREPARE first_{number} AS {text};");
            writer.first_queries.push(query);
        }
        begin += &format!("EXECUTE first_{number};");
    }
    let mut rows =
        with_timeout(writer.connection.fetch_all(AssertSqlSafe(begin))).await?.into_iter();
    let row = rows.next().ok_or(sqlx::Error::RowNotFound)?;
    let start = TransactionStart {
        began,
        now: Time::from_millis(row.try_get(0)?),
        oldest_reader: row.try_get(1)?,
        rows: rows.map(SqlRow::Postgres).collect(),
    };
    Ok((PostgresTransaction { idle_writer, writer }, start))
}

impl PostgresTransaction<'_> {
    pub async fn fetch_all(&mut self, sql: &Sql<'_>) -> sqlx::Result<Vec<SqlRow>> {
        fetch_all(&mut self.writer.connection, sql).await
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &Sql<'_>) -> sqlx::Result<u64> {
        Ok(with_timeout(query(sql).execute(&mut self.writer.connection)).await?.rows_affected())
    }

    /// Runs the statements in one round trip. Returns how many rows each of them changed.
    pub async fn execute_joined(&mut self, statements: Vec<Sql<'_>>) -> sqlx::Result<Vec<u64>> {
        let query = joined_query(&statements);
        // The query has its own copy of the parameters, which can be large.
        drop(statements);
        let rows = with_timeout(query.fetch_all(&mut self.writer.connection)).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        (0..row.len()).map(|column| row.try_get(column).map(i64::unsigned_abs)).collect()
    }

    /// Runs `COMMIT` or `ROLLBACK`. If that works, the connection is kept for the next transaction.
    pub async fn end(mut self, statement: &'static str) -> sqlx::Result<()> {
        self.execute(&Sql::new(statement)).await?;
        // Otherwise the buffers would keep the size of the largest message for ever.
        self.writer.connection.shrink_buffers();
        *self.idle_writer.lock().unwrap_or_else(PoisonError::into_inner) = Some(self.writer);
        Ok(())
    }
}

fn is_timeout(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if error.kind() == ErrorKind::TimedOut)
}

async fn fetch_all(connection: &mut PgConnection, sql: &Sql<'_>) -> sqlx::Result<Vec<SqlRow>> {
    Ok(with_timeout(query(sql).fetch_all(connection))
        .await?
        .into_iter()
        .map(SqlRow::Postgres)
        .collect())
}
