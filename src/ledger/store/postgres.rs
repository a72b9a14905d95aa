//! What is particular to PostgreSQL: rows are locked one by one, and the server has the clock.

use std::time::Duration;

use sqlx::{
    Connection, Executor, PgConnection, PgPool, Row, migrate::Migrator, postgres::PgPoolOptions,
};

use super::{Opening, READERS, sql::POSTGRES_NOW};
use crate::{
    model::Time,
    postgres::{Server, patiently},
};

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/postgres");

const OLDEST_SERVER: i32 = 14;
const READER_PATIENCE: Duration = Duration::from_secs(4);

const SESSION: &str = "
    -- A schema of our own keeps us clear of an application's tables, unless the URL names another.
    SELECT set_config('search_path', 'didsend', false) FROM pg_settings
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
    SET plan_cache_mode = force_custom_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off";

pub struct Postgres {
    server: Server,
    pub readers: PgPool,
}

impl Postgres {
    pub fn at(server: &Server) -> Self {
        let readers = PgPoolOptions::new()
            .max_connections(READERS)
            .acquire_timeout(READER_PATIENCE)
            .after_connect(|connection, _| {
                Box::pin(async { connection.execute(SESSION).await.map(drop) })
            })
            // The pool's own ping has no limit, and would keep the slot if the server vanished.
            .after_release(|it, _| Box::pin(async { patiently(it.ping()).await.map(|()| true) }))
            .connect_lazy_with(*server.0.clone());
        Self { server: server.clone(), readers }
    }

    /// Returns the schema's version afterwards, or 0 if there is no schema.
    pub async fn prepare(&self, opening: Opening) -> sqlx::Result<i64> {
        let mut connection = self.writer().await?;
        check_server(&mut connection).await?;
        if opening.migrates(version(&mut connection).await?, &MIGRATOR) {
            // Gateways that start at once take turns, however long a migration takes. The lock
            // ends with the connection.
            let alone = "RESET lock_timeout; SELECT pg_advisory_lock(hashtext('didsend migrate'))";
            connection.execute(alone).await?;
            ensure_schema(&mut connection).await?;
            if opening.migrates(version(&mut connection).await?, &MIGRATOR) {
                MIGRATOR.run_direct(None, &mut connection, false).await?;
            }
        }
        let version = version(&mut connection).await?;
        connection.close().await?;
        Ok(version)
    }

    pub async fn writer(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.server.connect().await?;
        patiently(connection.execute(SESSION)).await?;
        Ok(connection)
    }
}

/// Returns the server's time.
pub async fn begin(connection: &mut PgConnection) -> sqlx::Result<Time> {
    let begin = sqlx::AssertSqlSafe(format!("BEGIN; SELECT {POSTGRES_NOW}"));
    let rows = patiently(connection.fetch_all(begin)).await?;
    Ok(Time::from_millis(rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?))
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
