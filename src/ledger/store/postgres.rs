//! What is particular to PostgreSQL. Rows are locked one by one, and the server has the clock.

use std::{
    io::ErrorKind,
    sync::{Mutex, PoisonError},
    time::{Duration, SystemTime},
};

use sqlx::{
    AssertSqlSafe, Connection, Executor, PgConnection, Row as _, migrate::Migrator,
    postgres::PgArguments, query::Query,
};
use tokio::time::{Instant, timeout};

use super::{
    dialect::{Dialect, POSTGRES_NOW},
    reader_pool::ReaderPool,
    schema::{OpenMode, SCHEMA_VERSION},
    sql::Sql,
    sql_row::SqlRow,
    sql_value::SqlValue,
};
use crate::{
    ledger::{
        error::Result,
        postgres_server::{PostgresServer, with_timeout},
    },
    model::Time,
};

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/postgres");

const OLDEST_SERVER: i32 = 14;
/// How long a read waits for a free connection.
const READER_TIMEOUT: Duration = Duration::from_secs(4);

/// The settings of every connection.
const SESSION: &str = "
    -- A schema of our own keeps us clear of an application's tables, unless the URL names another.
    SELECT set_config('search_path',
        coalesce(nullif(current_setting('didsend.search_path', true), ''), 'didsend'), false)
    FROM pg_settings
    WHERE name = 'search_path' AND source <> 'client';
    -- Accepted means durable, whatever the server's default. A stricter one stays.
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    -- The server ends a frozen gateway's transaction, and the others outwait that.
    SET idle_in_transaction_session_timeout = '4s';
    SET tcp_user_timeout = '5s';
    SET lock_timeout = '10s';
    -- A queue's statistics are always stale, and every statement here is meant to seek an index.
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off";
/// Readers plan each query afresh, because the best index for a search depends on its values.
const READER: &str = "SET plan_cache_mode = force_custom_plan";
/// The writer reuses plans, because planning a small write batch would take longer than running it.
const WRITER: &str = "SET plan_cache_mode = force_generic_plan";

/// Cached plans go stale as tables grow. They are discarded after this long without a transaction,
/// since a table may have grown unseen.
const PLAN_IDLE_LIMIT: Duration = Duration::from_secs(1);
/// Cached plans are also discarded after a transaction this slow, which suggests a stale plan.
const SLOW_TRANSACTION: Duration = Duration::from_millis(20);

pub struct Postgres {
    server: PostgresServer,
    readers: ReaderPool<PgConnection>,
    /// Empty during a transaction, and after a failed one. Closing the connection is the only sure
    /// way to roll back.
    idle_writer: Mutex<Option<WriteConnection>>,
    /// The server's time at the last reading, and an instant of ours that is no earlier.
    server_clock: Mutex<Option<(Time, Instant)>>,
}

struct WriteConnection {
    connection: PgConnection,
    /// When its prepared statements must be planned again.
    plans_expire: Instant,
}

pub struct PostgresTransaction<'a> {
    postgres: &'a Postgres,
    connection: PgConnection,
    began: Instant,
}

/// What a transaction learns as it begins.
pub struct TransactionStart {
    /// On this process's clock, and no later than `now`.
    pub began: Instant,
    /// On the server's clock.
    pub now: Time,
    pub oldest_reader: i64,
}

impl Postgres {
    pub fn at(server: &PostgresServer) -> Self {
        Self {
            server: server.clone(),
            readers: ReaderPool::new(),
            idle_writer: Mutex::default(),
            server_clock: Mutex::default(),
        }
    }

    /// Migrates the schema if `open_mode` allows. Returns its version, or 0 if there is no schema.
    pub async fn prepare(&self, open_mode: OpenMode) -> sqlx::Result<i64> {
        let mut connection = connect(&self.server, READER).await?;
        check_server(&mut connection).await?;
        let found = version(&mut connection).await?;
        if !open_mode.should_migrate(found, &MIGRATOR) {
            self.readers.acquire().await.release(connection);
            return Ok(found);
        }
        // Gateways that start together take turns, however long a migration takes. Closing the
        // connection releases the lock.
        let take_lock = "RESET lock_timeout; SELECT pg_advisory_lock(hashtext('didsend migrate'))";
        connection.execute(take_lock).await?;
        ensure_schema(&mut connection).await?;
        if open_mode.should_migrate(version(&mut connection).await?, &MIGRATOR) {
            MIGRATOR.run_direct(None, &mut connection, false).await?;
        }
        let version = version(&mut connection).await?;
        connection.close().await?;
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

    pub async fn begin(&self) -> sqlx::Result<(PostgresTransaction<'_>, TransactionStart)> {
        let idle = self.idle_writer.lock().unwrap_or_else(PoisonError::into_inner).take();
        // If the idle connection fails, the server may only have restarted, so try a new one.
        if let Some(writer) = idle
            && let Ok(begun) = self.begin_on(writer).await
        {
            return Ok(begun);
        }
        let connection = connect(&self.server, WRITER).await?;
        self.begin_on(WriteConnection { connection, plans_expire: Instant::now() }).await
    }

    async fn begin_on(
        &self,
        writer: WriteConnection,
    ) -> sqlx::Result<(PostgresTransaction<'_>, TransactionStart)> {
        let WriteConnection { mut connection, plans_expire } = writer;
        let began = Instant::now();
        let discard = if began < plans_expire { "" } else { "DISCARD PLANS;" };
        let begin = AssertSqlSafe(format!(
            "BEGIN; {discard} SELECT {POSTGRES_NOW}, oldest_reader::bigint FROM format"
        ));
        let rows = with_timeout(connection.fetch_all(begin)).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        let start = TransactionStart {
            began,
            now: Time::from_millis(row.try_get(0)?),
            oldest_reader: row.try_get(1)?,
        };
        Ok((PostgresTransaction { postgres: self, connection, began }, start))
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

impl PostgresTransaction<'_> {
    pub async fn fetch_all(&mut self, sql: &Sql<'_>) -> sqlx::Result<Vec<SqlRow>> {
        fetch_all(&mut self.connection, sql).await
    }

    /// Returns how many rows the statement changed.
    pub async fn execute(&mut self, sql: &Sql<'_>) -> sqlx::Result<u64> {
        Ok(with_timeout(query(sql).execute(&mut self.connection)).await?.rows_affected())
    }

    /// Runs `COMMIT` or `ROLLBACK`. If that works, the connection is kept for the next transaction.
    pub async fn end(mut self, statement: &'static str) -> sqlx::Result<()> {
        self.execute(&Sql::new(statement)).await?;
        let Self { postgres, connection, began } = self;
        let was_quick = began.elapsed() < SLOW_TRANSACTION;
        let plans_expire = if was_quick { began + PLAN_IDLE_LIMIT } else { began };
        let mut idle = postgres.idle_writer.lock().unwrap_or_else(PoisonError::into_inner);
        *idle = Some(WriteConnection { connection, plans_expire });
        Ok(())
    }
}

/// `role` is [`READER`] or [`WRITER`].
async fn connect(server: &PostgresServer, role: &str) -> sqlx::Result<PgConnection> {
    let mut connection = server.connect().await?;
    with_timeout(connection.execute(AssertSqlSafe(format!("{SESSION}; {role}")))).await?;
    Ok(connection)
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

/// Binds the parameters: one by one, or as an array for each column of a row set.
fn query(sql: &Sql) -> Query<'static, sqlx::Postgres, PgArguments> {
    let query = sqlx::query(AssertSqlSafe(sql.to_text(Dialect::Postgres)));
    let query = query.persistent(sql.is_reused);
    let Some(width) = sql.columns.width() else {
        return sql.parameters.iter().fold(query, |query, value| match value {
            SqlValue::Integer(integer) => query.bind(*integer),
            SqlValue::Text(text) => query.bind(text.as_deref()),
            SqlValue::Bytes(bytes) => query.bind(&**bytes),
        });
    };
    sql.parameters.iter().take(width).enumerate().fold(query, |query, (column, first)| {
        let values = sql.parameters.iter().skip(column).step_by(width);
        match first {
            SqlValue::Integer(_) => {
                query.bind(values.map(SqlValue::as_integer).collect::<Vec<_>>())
            }
            _ => query.bind(values.map(SqlValue::as_text).collect::<Vec<_>>()),
        }
    })
}

/// Creates the schema `didsend` if it is missing. A schema that the URL names must exist already.
async fn ensure_schema(connection: &mut PgConnection) -> sqlx::Result<()> {
    let missing = "SELECT current_setting('search_path') WHERE current_schema() IS NULL";
    match sqlx::query_scalar::<_, String>(missing).fetch_optional(&mut *connection).await? {
        None => Ok(()),
        Some(name) if name == "didsend" => {
            connection.execute("CREATE SCHEMA didsend").await.map(drop)
        }
        Some(name) => {
            Err(sqlx::Error::InvalidArgument(format!("create the schema `{name}` first")))
        }
    }
}

async fn check_server(connection: &mut PgConnection) -> sqlx::Result<()> {
    let sql = "SELECT current_setting('server_version_num')::int / 10000,
                      current_setting('server_encoding'), current_setting('fsync')::bool";
    let (version, encoding, fsync): (i32, String, bool) =
        with_timeout(sqlx::query_as(sql).fetch_one(connection)).await?;
    if version < OLDEST_SERVER {
        let why = format!("this is PostgreSQL {version}; didsend needs {OLDEST_SERVER} or later");
        return Err(sqlx::Error::InvalidArgument(why));
    }
    // In any other encoding, one emoji would fail every write in the same commit.
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        let why = format!("its encoding is {encoding}; create the database with ENCODING 'UTF8'");
        return Err(sqlx::Error::InvalidArgument(why));
    }
    if !fsync {
        tracing::warn!("PostgreSQL has fsync off, so a power cut can lose or repeat messages");
    }
    Ok(())
}

/// The schema's version, or 0 if there is no schema. It also requires our `format` table, because
/// `_sqlx_migrations` could belong to an application that uses sqlx too.
async fn version(connection: &mut PgConnection) -> sqlx::Result<i64> {
    let tables = "SELECT count(*) FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
                  WHERE nspname = current_schema() AND relname IN ('_sqlx_migrations', 'format')";
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? < 2 {
        return Ok(0);
    }
    sqlx::query_scalar(SCHEMA_VERSION).fetch_one(connection).await
}
