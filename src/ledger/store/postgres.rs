//! What is particular to PostgreSQL: rows are locked one by one, and the server has the clock.

use std::{io::ErrorKind, time::Duration};

use sqlx::{
    AssertSqlSafe, Connection, Executor, PgConnection, Row as _, migrate::Migrator,
    postgres::PgArguments, query::Query,
};
use tokio::time::{Instant, timeout};

use super::{
    Cell, Opening, Row, Sql,
    readers::Readers,
    sql::{Dialect, POSTGRES_NOW},
};
use crate::{
    ledger::{
        Result,
        postgres_server::{Server, patiently},
    },
    model::Time,
};

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/postgres");

const OLDEST_SERVER: i32 = 14;
const READER_PATIENCE: Duration = Duration::from_secs(4);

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
/// The best index for a search depends on what is sought.
const READER: &str = "SET plan_cache_mode = force_custom_plan";
/// In a small group, planning would take longer than the work.
const WRITER: &str = "SET plan_cache_mode = force_generic_plan";

/// A plan suits the size that its tables had. So it is kept only while transactions follow closely,
/// which lets no table grow unseen, and stay quick, which they do not once a plan is outgrown.
const PLANS_SURVIVE_PAUSE: Duration = Duration::from_secs(1);
const PLANS_SURVIVE_TRANSACTION: Duration = Duration::from_millis(20);

pub struct Postgres {
    server: Server,
    readers: Readers<PgConnection>,
}

pub struct Writer {
    pub connection: PgConnection,
    began: Instant,
    /// When its prepared statements are to be planned again.
    plans_expire: Instant,
}

impl Postgres {
    pub fn at(server: &Server) -> Self {
        Self { server: server.clone(), readers: Readers::new() }
    }

    /// Returns the schema's version afterwards, or 0 if there is no schema.
    pub async fn prepare(&self, opening: Opening) -> sqlx::Result<i64> {
        let mut connection = connect(&self.server, READER).await?;
        check_server(&mut connection).await?;
        let found = version(&mut connection).await?;
        if !opening.migrates(found, &MIGRATOR) {
            self.readers.turn().await.keep(connection);
            return Ok(found);
        }
        // Gateways that start at once take turns, however long a migration takes. The lock ends
        // with the connection.
        let alone = "RESET lock_timeout; SELECT pg_advisory_lock(hashtext('didsend migrate'))";
        connection.execute(alone).await?;
        ensure_schema(&mut connection).await?;
        if opening.migrates(version(&mut connection).await?, &MIGRATOR) {
            MIGRATOR.run_direct(None, &mut connection, false).await?;
        }
        let version = version(&mut connection).await?;
        connection.close().await?;
        Ok(version)
    }

    pub async fn writer(&self) -> sqlx::Result<Writer> {
        let (connection, now) = (connect(&self.server, WRITER).await?, Instant::now());
        Ok(Writer { connection, began: now, plans_expire: now })
    }

    pub async fn read(&self, sql: Sql<'_>) -> Result<Vec<Row>> {
        let turn = timeout(READER_PATIENCE, self.readers.turn()).await;
        let turn = turn.map_err(|_| sqlx::Error::PoolTimedOut)?;
        let (server, sql) = (self.server.clone(), sql.into_owned());
        let reading = tokio::spawn(async move {
            let mut kept = turn.kept();
            loop {
                let (was_kept, mut reader) = match kept.take() {
                    Some(kept) => (true, kept),
                    None => (false, connect(&server, READER).await?),
                };
                match all(&mut reader, &sql).await {
                    Ok(rows) => {
                        turn.keep(reader);
                        return Ok(rows);
                    }
                    // The server may only have restarted since, so a new connection gets one try.
                    Err(error) if was_kept && !is_silence(&error) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        });
        reading.await?
    }
}

impl Writer {
    /// Returns the server's time, and the ledger's `oldest_reader`.
    pub async fn begin(&mut self) -> sqlx::Result<(Time, i64)> {
        self.began = Instant::now();
        let discard = if self.began < self.plans_expire { "" } else { "DISCARD PLANS;" };
        let begin = AssertSqlSafe(format!(
            "BEGIN; {discard} SELECT {POSTGRES_NOW}, oldest_reader::bigint FROM format"
        ));
        let rows = patiently(self.connection.fetch_all(begin)).await?;
        let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
        Ok((Time::from_millis(row.try_get(0)?), row.try_get(1)?))
    }

    pub fn has_ended(&mut self) {
        let was_quick = self.began.elapsed() < PLANS_SURVIVE_TRANSACTION;
        self.plans_expire = if was_quick { self.began + PLANS_SURVIVE_PAUSE } else { self.began };
    }
}

async fn connect(server: &Server, role: &str) -> sqlx::Result<PgConnection> {
    let mut connection = server.connect().await?;
    patiently(connection.execute(AssertSqlSafe(format!("{SESSION}; {role}")))).await?;
    Ok(connection)
}

fn is_silence(error: &sqlx::Error) -> bool {
    matches!(error, sqlx::Error::Io(error) if error.kind() == ErrorKind::TimedOut)
}

pub async fn all(connection: &mut PgConnection, sql: &Sql<'_>) -> sqlx::Result<Vec<Row>> {
    Ok(patiently(query(sql).fetch_all(connection)).await?.into_iter().map(Row::Postgres).collect())
}

/// Returns how many rows it changed.
pub async fn execute(connection: &mut PgConnection, sql: &Sql<'_>) -> sqlx::Result<u64> {
    Ok(patiently(query(sql).execute(connection)).await?.rows_affected())
}

fn query(sql: &Sql) -> Query<'static, sqlx::Postgres, PgArguments> {
    let query = sqlx::query(AssertSqlSafe(sql.spelled(Dialect::Postgres)));
    let query = query.persistent(sql.is_reused);
    let Some(width) = sql.columns.width() else {
        return sql.parameters.iter().fold(query, |query, cell| match cell {
            Cell::Integer(integer) => query.bind(*integer),
            Cell::Text(text) => query.bind(text.as_deref()),
            Cell::Bytes(bytes) => query.bind(&**bytes),
        });
    };
    sql.parameters.iter().take(width).enumerate().fold(query, |query, (column, first)| {
        let cells = sql.parameters.iter().skip(column).step_by(width);
        match first {
            Cell::Integer(_) => query.bind(cells.map(Cell::as_integer).collect::<Vec<_>>()),
            _ => query.bind(cells.map(Cell::as_text).collect::<Vec<_>>()),
        }
    })
}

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
        patiently(sqlx::query_as(sql).fetch_one(connection)).await?;
    if version < OLDEST_SERVER {
        let why = format!("this is PostgreSQL {version}; didsend needs {OLDEST_SERVER} or later");
        return Err(sqlx::Error::InvalidArgument(why));
    }
    // In any other, one emoji would fail every write that shared its commit.
    if !matches!(&*encoding, "UTF8" | "SQL_ASCII") {
        let why = format!("its encoding is {encoding}; create the database with ENCODING 'UTF8'");
        return Err(sqlx::Error::InvalidArgument(why));
    }
    if !fsync {
        tracing::warn!("PostgreSQL has fsync off, so a power cut can lose or repeat messages");
    }
    Ok(())
}

/// Our own `format` table is asked for as well, since an application may use sqlx too.
async fn version(connection: &mut PgConnection) -> sqlx::Result<i64> {
    let tables = "SELECT count(*) FROM pg_class JOIN pg_namespace AS n ON n.oid = relnamespace
                  WHERE nspname = current_schema() AND relname IN ('_sqlx_migrations', 'format')";
    if sqlx::query_scalar::<_, i64>(tables).fetch_one(&mut *connection).await? < 2 {
        return Ok(0);
    }
    sqlx::query_scalar(super::SCHEMA_VERSION).fetch_one(connection).await
}
