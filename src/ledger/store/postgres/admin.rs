//! Checks the server, and creates or migrates the schema.

use sqlx::{Connection, Executor, PgConnection, migrate::Migrator};

use super::session::{READER, connect};
use crate::ledger::{
    postgres_server::{PostgresServer, with_timeout},
    store::schema::{COPYING_VERSION, IS_COPY_COMPLETE, OpenMode, SCHEMA_VERSION, latest_version},
};

pub static MIGRATOR: Migrator = sqlx::migrate!("migrations/postgres");

const OLDEST_SERVER: i32 = 14;

/// Migrates the schema if `open_mode` allows. Returns its version, or 0 if there is no schema, and
/// perhaps a connection that can be used for reads.
pub async fn prepare(
    server: &PostgresServer,
    open_mode: OpenMode,
) -> sqlx::Result<(i64, Option<PgConnection>)> {
    let mut connection = connect(server, READER).await?;
    check_server(&mut connection).await?;
    let found = version(&mut connection).await?;
    if open_mode == OpenMode::Existing || found >= latest_version(&MIGRATOR) {
        return Ok((found, Some(connection)));
    }
    // Processes that start together take turns, however long a migration takes. Closing the
    // connection releases the lock.
    let take_lock = "RESET lock_timeout; SET statement_timeout = 0;
                     SELECT pg_advisory_lock(hashtext('didsend migrate'))";
    connection.execute(take_lock).await?;
    ensure_schema(&mut connection).await?;
    if open_mode.should_migrate(version(&mut connection).await?, &MIGRATOR) {
        migrate(&mut connection).await?;
    }
    let version = version(&mut connection).await?;
    connection.close().await?;
    Ok((version, None))
}

/// Runs every migration that does not have to wait for notifications to be copied.
async fn migrate(connection: &mut PgConnection) -> sqlx::Result<()> {
    MIGRATOR.run_direct(Some(COPYING_VERSION), connection, false).await?;
    if version(connection).await? > COPYING_VERSION
        || sqlx::query_scalar(IS_COPY_COMPLETE).fetch_one(&mut *connection).await?
    {
        MIGRATOR.run_direct(None, connection, false).await?;
    }
    Ok(())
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
