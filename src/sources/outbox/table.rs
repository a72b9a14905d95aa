//! The table in the application's database that holds its notifications until we have them.
//!
//! Rows are leased and then marked. There is no cursor, since a row can commit long after rows
//! with higher numbers, and no transaction stays open while we talk to anything else.

use std::{str::FromStr, time::Duration};

use anyhow::anyhow;
use sqlx::{
    AssertSqlSafe, PgConnection, Postgres, Row,
    postgres::{PgArguments, PgRow},
};
use tokio::time::Instant;

use crate::ledger::postgres_server::{Server, describe, patiently};

const ROWS_AT_ONCE: i64 = 500;
const BYTES_AT_ONCE: i64 = 16 << 20;
/// A row that is not marked by then is taken again, from the back of the queue.
const LEASE: Duration = Duration::from_secs(5);
const PRUNING_GAP: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Location {
    pub server: Server,
    pub table: Table,
}

impl PartialEq for Location {
    fn eq(&self, other: &Self) -> bool {
        self.server.to_string() == other.server.to_string() && self.table == other.table
    }
}

/// A name that is safe in SQL, already quoted.
#[derive(Clone, PartialEq)]
pub struct Table(String);

impl Default for Table {
    fn default() -> Self {
        Self("\"didsend_outbox\"".into())
    }
}

impl FromStr for Table {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
        let parts: Vec<_> = text.split('.').collect();
        let is_name = |part: &&str| (1..=63).contains(&part.len()) && part.chars().all(plain);
        if parts.len() > 2 || !parts.iter().all(is_name) {
            return Err("must be TABLE or SCHEMA.TABLE, in lowercase letters, digits and `_`");
        }
        Ok(Self(format!("\"{}\"", parts.join("\".\""))))
    }
}

impl Table {
    pub fn definition(&self) -> String {
        include_str!("table.sql").replace("@table", &self.0)
    }
}

pub struct Entry {
    pub position: i64,
    pub id: String,
    pub tenant: Option<String>,
    pub payload: Vec<u8>,
    /// How often it has been leased.
    pub attempts: i64,
}

/// As bytes, because a SQL_ASCII database can hold text that the server would refuse to send.
const ENTRY: &str = "position, convert_to(id, current_setting('didsend.encoding')), tenant, \
                     convert_to(payload, current_setting('didsend.encoding')), attempts";

const SESSION: &str = "
    SELECT set_config('didsend.encoding', CASE getdatabaseencoding()
        WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END, false);
    SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '4s';
    -- A plan made while the table was empty would go on scanning it once it is full.
    SET plan_cache_mode = force_custom_plan;
    SET enable_seqscan = off;
    SET jit = off";

/// Connects when it needs to, and again after any error.
pub struct Outbox {
    location: Location,
    connection: Option<PgConnection>,
    pruned: Option<Instant>,
}

type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

impl Outbox {
    pub fn at(location: &Location) -> Self {
        Self { location: location.clone(), connection: None, pruned: None }
    }

    /// The oldest rows that no one else is working on, in their order, less those of
    /// `other_tenants`.
    pub async fn lease(&mut self, other_tenants: &[&str]) -> anyhow::Result<Vec<Entry>> {
        let query = self.query(&format!(
            "WITH due AS (
                 SELECT position, due_at, octet_length(payload) AS size FROM @table
                 WHERE marked_at IS NULL AND due_at <= now() AND coalesce(tenant, '') <> ALL ($2)
                 ORDER BY due_at, position LIMIT {ROWS_AT_ONCE} FOR NO KEY UPDATE SKIP LOCKED
             ), sized AS (
                 SELECT position, sum(size) OVER (ORDER BY due_at, position) - size AS before FROM due
             )
             UPDATE @table SET due_at = now() + $1, attempts = attempts + 1
             WHERE position = ANY (ARRAY (SELECT position FROM sized WHERE before < {BYTES_AT_ONCE}))
             RETURNING {ENTRY}"
        ));
        let mut entries = self.entries(query.bind(LEASE).bind(other_tenants)).await?;
        entries.sort_by_key(|entry| entry.position);
        Ok(entries)
    }

    pub async fn mark(&mut self, positions: &[i64]) -> anyhow::Result<()> {
        let query = self.query("UPDATE @table SET marked_at = now() WHERE position = ANY ($1)");
        self.run(query.bind(positions)).await.map(drop)
    }

    /// Every tenant's rows with these IDs, marked or not; and the IDs that were too much to read at
    /// once, which are never all of them.
    pub async fn find(&mut self, ids: &[&str]) -> anyhow::Result<(Vec<Entry>, Vec<String>)> {
        let sizes =
            "SELECT id, sum(octet_length(payload)) FROM @table WHERE id = ANY ($1) GROUP BY id";
        let (mut room, mut read, mut unread) = (BYTES_AT_ONCE, Vec::new(), Vec::<String>::new());
        for row in self.run(self.query(sizes).bind(ids)).await? {
            if room > 0 { &mut read } else { &mut unread }.push(row.try_get(0)?);
            room -= row.try_get::<i64, _>(1)?;
        }
        let query = self.query(&format!("SELECT {ENTRY} FROM @table WHERE id = ANY ($1)"));
        Ok((self.entries(query.bind(read)).await?, unread))
    }

    /// Deletes some rows marked more than `keep` ago, unless none was left a moment ago.
    pub async fn prune(&mut self, keep: Duration) -> anyhow::Result<()> {
        const AT_ONCE: usize = 5000;
        if self.pruned.is_some_and(|pruned| pruned.elapsed() < PRUNING_GAP.min(keep)) {
            return Ok(());
        }
        let query = self.query(&format!(
            "DELETE FROM @table WHERE position = ANY (ARRAY (
                 SELECT position FROM @table WHERE marked_at < now() - $1
                 ORDER BY marked_at LIMIT {AT_ONCE} FOR UPDATE SKIP LOCKED))
             RETURNING position"
        ));
        let deleted = self.run(query.bind(whole_millis(keep))).await;
        self.pruned =
            (!deleted.as_ref().is_ok_and(|rows| rows.len() == AT_ONCE)).then(Instant::now);
        deleted.map(drop)
    }

    /// Unmarks the rows that were marked within `period`, or have this ID. Returns how many.
    pub async fn rewind(
        &mut self,
        period: Option<Duration>,
        id: Option<&str>,
    ) -> anyhow::Result<usize> {
        const AT_ONCE: usize = 10_000;
        let began: String = self.run(self.query("SELECT now()::text")).await?[0].try_get(0)?;
        let mut total = 0;
        loop {
            // What a running relay marks again meanwhile is left alone.
            let query = self.query(&format!(
                "UPDATE @table SET marked_at = NULL, due_at = now() WHERE position = ANY (ARRAY (
                     SELECT position FROM @table WHERE marked_at < $1::timestamptz
                     AND (marked_at >= $1::timestamptz - $2 OR id = $3) LIMIT {AT_ONCE}))
                 RETURNING position"
            ));
            match self.run(query.bind(&began).bind(period.map(whole_millis)).bind(id)).await?.len()
            {
                0 => return Ok(total),
                count => total += count,
            }
        }
    }

    fn query(&self, text: &str) -> Query {
        sqlx::query(AssertSqlSafe(text.replace("@table", &self.location.table.0)))
    }

    async fn entries(&mut self, query: Query) -> anyhow::Result<Vec<Entry>> {
        let entry = |row: &PgRow| {
            let (position, tenant) = (row.try_get(0)?, row.try_get(2)?);
            let id = String::from_utf8_lossy(row.try_get(1)?).into();
            Ok(Entry { position, id, tenant, payload: row.try_get(3)?, attempts: row.try_get(4)? })
        };
        self.run(query).await?.iter().map(entry).collect()
    }

    async fn run(&mut self, query: Query) -> anyhow::Result<Vec<PgRow>> {
        let rows = async {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => self.connect().await?,
            };
            let rows = patiently(query.fetch_all(&mut connection)).await?;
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
                describe(&error)
            )
        })
    }

    async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = self.location.server.connect().await?;
        patiently(sqlx::Executor::execute(&mut connection, SESSION)).await?;
        Ok(connection)
    }
}

/// sqlx refuses an interval finer than PostgreSQL's.
fn whole_millis(duration: Duration) -> Duration {
    Duration::new(duration.as_secs(), duration.subsec_millis() * 1_000_000)
}
