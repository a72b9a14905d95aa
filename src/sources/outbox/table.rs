//! The queries on an outbox: the table in an application's database that holds its notifications
//! until didsend has them.
//!
//! A row is leased, handed on, and then marked. There is no cursor, because a row can commit long
//! after rows with higher positions. No transaction stays open while we talk to another system.

use std::{collections::HashMap, str::FromStr, time::Duration};

use anyhow::anyhow;
use sqlx::{
    AssertSqlSafe, Connection, PgConnection, Postgres, Row,
    postgres::{PgArguments, PgRow},
};
use tokio::time::Instant;

use crate::{
    ledger::postgres_server::{PostgresServer, describe_error, with_timeout},
    sources::budget::MAX_BATCH_BYTES,
};

const MAX_BATCH_ROWS: i64 = 500;
/// A row that is not marked within this time is taken again, from the back of the queue.
const LEASE: Duration = Duration::from_secs(5);
/// Takes the place of a sensitive payload. Such a row is never taken again.
pub const REMOVED_PAYLOAD: &str = r#"{"content_removed":true}"#;
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

/// Two locations are equal if they name the same table, whichever user logs in.
#[derive(Clone)]
pub struct OutboxLocation {
    pub server: PostgresServer,
    pub table: OutboxTable,
}

impl PartialEq for OutboxLocation {
    fn eq(&self, other: &Self) -> bool {
        self.server.to_string() == other.server.to_string() && self.table == other.table
    }
}

/// A table's name, checked and quoted, so that it is safe to put into SQL.
#[derive(Clone, PartialEq)]
pub struct OutboxTable(String);

impl Default for OutboxTable {
    fn default() -> Self {
        Self("\"didsend_outbox\"".into())
    }
}

impl FromStr for OutboxTable {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let parts: Vec<_> = text.split('.').collect();
        let is_name = |part: &&str| (1..=63).contains(&part.len()) && part.chars().all(is_plain);
        if parts.len() > 2 || !parts.iter().all(is_name) {
            return Err("must be TABLE or SCHEMA.TABLE, in lowercase letters, digits and `_`");
        }
        Ok(Self(format!("\"{}\"", parts.join("\".\""))))
    }
}

impl OutboxTable {
    /// The SQL that creates the table.
    pub fn definition(&self) -> String {
        include_str!("table.sql").replace("@table", &self.0)
    }
}

pub struct OutboxRow {
    pub position: i64,
    pub id: String,
    pub tenant: Option<String>,
    pub payload: Vec<u8>,
    /// How often the row has been leased. The column is named `attempts`.
    pub lease_count: i64,
}

#[derive(Default)]
pub struct FoundRows {
    pub rows: Vec<OutboxRow>,
    /// How many of the IDs were searched for, from the first. The rows of the rest did not fit.
    pub id_count: usize,
}

/// The columns of an [`OutboxRow`]. The ID and the payload are read as bytes, because a SQL_ASCII
/// database can hold text that the server would refuse to send as UTF-8.
const COLUMNS: &str = "position, convert_to(id, current_setting('didsend.encoding')), tenant, \
                     convert_to(payload, current_setting('didsend.encoding')), attempts";

const SESSION_SETUP: &str = "
    SELECT set_config('didsend.encoding', CASE getdatabaseencoding()
        WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false);
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '4s';
    -- A plan made while the table was empty would go on scanning it once it is full.
    SET plan_cache_mode = force_custom_plan;
    SET enable_seqscan = off;
    SET jit = off";

/// A client for one outbox. It connects when it needs to, and again after any error.
pub struct Outbox {
    location: OutboxLocation,
    connection: Option<PgConnection>,
    pruned_at: Option<Instant>,
}

type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

impl Outbox {
    pub fn at(location: &OutboxLocation) -> Self {
        Self { location: location.clone(), connection: None, pruned_at: None }
    }

    /// Leases a full batch, for a caller that shares no budget with others.
    pub async fn lease(&mut self, other_tenants: &[&str]) -> anyhow::Result<Vec<OutboxRow>> {
        self.lease_up_to(MAX_BATCH_BYTES, other_tenants).await
    }

    /// Leases the oldest rows that are due, except those of `other_tenants`, and returns them in
    /// order of position. It takes the first row even if that is larger than `max_bytes`.
    pub async fn lease_up_to(
        &mut self,
        max_bytes: usize,
        other_tenants: &[&str],
    ) -> anyhow::Result<Vec<OutboxRow>> {
        let query = self.query(&format!(
            "WITH due AS (
                 SELECT position, due_at, octet_length(payload) AS size FROM @table
                 WHERE marked_at IS NULL AND due_at <= now() AND coalesce(tenant, '') <> ALL ($2)
                 ORDER BY due_at, position LIMIT {MAX_BATCH_ROWS} FOR NO KEY UPDATE SKIP LOCKED
             ), sized AS (
                 SELECT position, row_number() OVER queue AS place, sum(size) OVER queue AS total
                 FROM due WINDOW queue AS (ORDER BY due_at, position)
             )
             UPDATE @table SET due_at = now() + $1, attempts = attempts + 1
             WHERE position = ANY (ARRAY (
                 SELECT position FROM sized WHERE place = 1 OR total <= $3))
             RETURNING {COLUMNS}"
        ));
        let query = query.bind(LEASE).bind(other_tenants).bind(i64::try_from(max_bytes)?);
        let mut rows = self.fetch_rows(query).await?;
        rows.sort_by_key(|row| row.position);
        Ok(rows)
    }

    /// Marks rows as handed on, so that they are not leased again. Those of them that are in
    /// `sensitive` lose their payload.
    pub async fn mark(&mut self, positions: &[i64], sensitive: &[i64]) -> anyhow::Result<()> {
        let query = if sensitive.is_empty() {
            // A role that may not update `payload` is enough until a route is sensitive.
            self.query("UPDATE @table SET marked_at = now() WHERE position = ANY ($1)")
                .bind(positions)
        } else {
            let query = self.query(&format!(
                "UPDATE @table SET marked_at = now(),
                     payload = CASE WHEN position = ANY ($2) THEN '{REMOVED_PAYLOAD}' ELSE payload END
                 WHERE position = ANY ($1)"
            ));
            query.bind(positions).bind(sensitive)
        };
        self.run(query).await.map(drop)
    }

    /// Reads every tenant's rows, marked or not, for the first of these IDs: as many as fit in
    /// `max_bytes`, and at least one. An ID counts each time that it is given, because each message
    /// gets a copy of its row.
    pub async fn find(&mut self, ids: &[String], max_bytes: usize) -> anyhow::Result<FoundRows> {
        let query =
            "SELECT id, sum(octet_length(payload)) FROM @table WHERE id = ANY ($1) GROUP BY id";
        let mut sizes: HashMap<String, usize> = HashMap::new();
        for row in self.run(self.query(query).bind(ids)).await? {
            sizes.insert(row.try_get(0)?, row.try_get::<i64, _>(1)?.try_into()?);
        }
        let mut ids_to_read = Vec::new();
        let mut id_count = 0;
        let mut bytes = 0;
        for id in ids {
            if let Some(size) = sizes.get(id) {
                bytes += size;
                if bytes > max_bytes && !ids_to_read.is_empty() {
                    break;
                }
                ids_to_read.push(id.as_str());
            }
            id_count += 1;
        }
        let query = self.query(&format!("SELECT {COLUMNS} FROM @table WHERE id = ANY ($1)"));
        Ok(FoundRows { rows: self.fetch_rows(query.bind(ids_to_read)).await?, id_count })
    }

    /// Deletes some of the rows that were marked more than `keep` ago. It does nothing if a recent
    /// call left none. Old rows do no harm, so a failure is only logged.
    pub async fn prune(&mut self, keep: Duration) {
        const MAX_ROWS: usize = 5000;
        if self.pruned_at.is_some_and(|at| at.elapsed() < PRUNE_INTERVAL.min(keep)) {
            return;
        }
        let query = self.query(&format!(
            "DELETE FROM @table WHERE position = ANY (ARRAY (
                 SELECT position FROM @table WHERE marked_at < now() - $1
                 ORDER BY marked_at LIMIT {MAX_ROWS} FOR UPDATE SKIP LOCKED))
             RETURNING position"
        ));
        let deleted = self.run(query.bind(whole_millis(keep))).await;
        let more_may_be_left = deleted.as_ref().is_ok_and(|rows| rows.len() == MAX_ROWS);
        self.pruned_at = if more_may_be_left { None } else { Some(Instant::now()) };
        if let Err(error) = deleted {
            tracing::warn!(%error, "marked rows cannot be pruned");
        }
    }

    /// Unmarks the rows that were marked within `period`, or that have this ID. Returns how many.
    pub async fn rewind(
        &mut self,
        period: Option<Duration>,
        id: Option<&str>,
    ) -> anyhow::Result<usize> {
        const MAX_ROWS: usize = 10_000;
        let began: String = self.run(self.query("SELECT now()::text")).await?[0].try_get(0)?;
        let mut total = 0;
        loop {
            // A row that a source or a relay has marked again since `began` is left alone.
            let query = self.query(&format!(
                "UPDATE @table SET marked_at = NULL, due_at = now() WHERE position = ANY (ARRAY (
                     SELECT position FROM @table WHERE marked_at < $1::timestamptz
                     AND (marked_at >= $1::timestamptz - $2 OR id = $3)
                     AND payload <> '{REMOVED_PAYLOAD}' LIMIT {MAX_ROWS}))
                 RETURNING position"
            ));
            let query = query.bind(&began).bind(period.map(whole_millis)).bind(id);
            match self.run(query).await?.len() {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }

    fn query(&self, text: &str) -> Query {
        sqlx::query(AssertSqlSafe(text.replace("@table", &self.location.table.0)))
    }

    /// Runs a query that selects [`COLUMNS`].
    async fn fetch_rows(&mut self, query: Query) -> anyhow::Result<Vec<OutboxRow>> {
        let decode = |row: PgRow| {
            Ok(OutboxRow {
                position: row.try_get(0)?,
                id: String::from_utf8_lossy(row.try_get(1)?).into(),
                tenant: row.try_get(2)?,
                payload: row.try_get(3)?,
                lease_count: row.try_get(4)?,
            })
        };
        let rows = self.run(query).await?;
        // Otherwise the connection keeps a buffer as large as the largest row, outside the budget.
        if let Some(connection) = &mut self.connection {
            connection.shrink_buffers();
        }
        rows.into_iter().map(decode).collect()
    }

    async fn run(&mut self, query: Query) -> anyhow::Result<Vec<PgRow>> {
        let rows = async {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let rows = with_timeout(query.fetch_all(&mut connection)).await?;
            self.connection = Some(connection);
            Ok(rows)
        };
        rows.await.map_err(|error: sqlx::Error| {
            const NO_SUCH_TABLE: &str = "42P01";
            let code = error.as_database_error().and_then(|error| error.code());
            let is_missing = code.is_some_and(|code| code == NO_SUCH_TABLE);
            let fix = if is_missing { "; create it with `didsend outbox sql`" } else { "" };
            anyhow!(
                "the outbox at {} cannot be used: {}{fix}",
                self.location.server,
                describe_error(&error)
            )
        })
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.location.server.connect().await?;
        with_timeout(sqlx::Executor::execute(&mut connection, SESSION_SETUP)).await?;
        Ok(connection)
    }
}

/// Rounds down, because sqlx refuses an interval that is finer than PostgreSQL can store.
fn whole_millis(duration: Duration) -> Duration {
    Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000)
}
