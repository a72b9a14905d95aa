//! Opens a connection with the settings that the ledger's statements rely on.

use sqlx::{AssertSqlSafe, Executor, PgConnection};

use crate::ledger::postgres_server::{PostgresServer, with_timeout};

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
    SET enable_memoize = off;
    SET max_parallel_workers_per_gather = 0;
    SET jit = off";
/// Readers plan each query afresh, because the best index for a search depends on its values.
pub const READER: &str = "SET plan_cache_mode = force_custom_plan";
/// The writer reuses plans, because planning a small write batch would take longer than running it.
pub const WRITER: &str = "SET plan_cache_mode = force_generic_plan";

/// `role` is [`READER`] or [`WRITER`].
pub async fn connect(server: &PostgresServer, role: &str) -> sqlx::Result<PgConnection> {
    let mut connection = server.connect().await?;
    with_timeout(connection.execute(AssertSqlSafe(format!("{SESSION}; {role}")))).await?;
    Ok(connection)
}
