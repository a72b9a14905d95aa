//! Copies a SQLite ledger into an empty PostgreSQL database, which then takes its place.

use std::collections::BTreeMap;

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::ledger::{
    audit_entry::AuditEntry,
    error::{LedgerError, Result},
    notification_table::LAST_SEQ,
    postgres_server::PostgresServer,
    store::{Database, OpenMode, Sql, Store, Transaction, sqlite::admin_connection},
    tables::mode::LedgerMode,
};

const BYTES_AT_ONCE: usize = 1 << 20;

/// Lists every table, except those that belong to one database or to the running gateways.
const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table'
    AND name NOT IN ('format', 'duties', 'console_state', '_sqlx_migrations') AND name NOT LIKE 'sqlite%'";

impl Store {
    /// This ledger stops taking writes before the copy starts, so the two are never both live.
    /// Returns how many rows were copied from each table.
    pub async fn copy_to(
        &self,
        server: &PostgresServer,
        audit_entry: &AuditEntry,
    ) -> Result<BTreeMap<String, u64>> {
        let Some(source) = self.sqlite_path() else {
            let why = "this ledger is in PostgreSQL already; only a SQLite ledger is copied";
            return Err(LedgerError::Refused(why.into()));
        };
        let mode = self.mode().await?;
        let to = server.to_string();
        let (since, was) = match mode.clone() {
            // An earlier copy to the same server was interrupted.
            LedgerMode::Copied { since, to: earlier, was } if earlier == to => (since, *was),
            LedgerMode::Copied { to, .. } => return Err(LedgerError::Copied(to)),
            other => (self.now(), other),
        };
        let target = Self::open(&Database::Postgres(server.clone()), OpenMode::Migrate).await?;
        target.begin().await?.lock_if_unused(&to).await?;
        let copied = LedgerMode::Copied { since, to: to.clone(), was: Box::new(was.clone()) };
        self.change_mode(&mode, &copied, None).await?;

        let mut transaction = target.begin().await?;
        // If another copy has got there first, this ledger must go on refusing writes.
        transaction.lock_if_unused(&to).await?;
        let filled = async {
            let rows = transaction.fill_from(&mut admin_connection(source).await?).await?;
            transaction
                .execute(Sql::new("UPDATE ledger SET mode = $1").bind(was.to_column()))
                .await?;
            transaction.append_audit_entries([audit_entry]).await.map(|()| rows)
        };
        match filled.await {
            Ok(rows) => transaction.commit().await.map(|()| rows),
            Err(error) => {
                self.change_mode(&copied, &mode, None).await?;
                Err(error)
            }
        }
    }
}

impl Transaction<'_> {
    /// Locks the target database. Fails if it holds a ledger, or if a gateway is running on it.
    async fn lock_if_unused(&mut self, name: &str) -> Result<()> {
        self.execute(Sql::new(
            "LOCK TABLE ledger, notification_keys, open_notifications IN EXCLUSIVE MODE",
        ))
        .await?;
        let used = Sql::new(
            "(SELECT 1 FROM notification_keys LIMIT 1) UNION ALL (SELECT 1 FROM archive LIMIT 1)
             UNION ALL SELECT 1 FROM duties WHERE held_until >= $1",
        );
        if self.fetch_all(used.bind(self.now)).await?.is_empty() {
            return Ok(());
        }
        Err(LedgerError::Refused(format!(
            "{name} holds a ledger already, or a gateway is running on it; copy into an empty database"
        )))
    }

    /// Copies every table from one snapshot, and then moves each sequence past the copied numbers.
    async fn fill_from(&mut self, source: &mut SqliteConnection) -> Result<BTreeMap<String, u64>> {
        let mut snapshot = source.begin().await?;
        let mut copied = BTreeMap::new();
        for table in sqlx::query_scalar::<_, String>(TABLES).fetch_all(&mut *snapshot).await? {
            let rows = self.fill_table(&table, &mut snapshot).await?;
            copied.insert(table, rows);
        }
        let counters = sqlx::query_as::<_, (String, i64)>(
            "SELECT name, seq FROM sqlite_sequence WHERE seq > 0",
        );
        for (table, last) in counters.fetch_all(&mut *snapshot).await? {
            self.fetch_all(
                Sql::new("SELECT setval(pg_get_serial_sequence($1, 'number'), $2)")
                    .bind(table)
                    .bind(last),
            )
            .await?;
        }
        let numbers = format!(
            "SELECT setval('notification_numbers', greatest(1, last_seq, {LAST_SEQ})) FROM ledger"
        );
        self.fetch_all(Sql::new(numbers)).await?;
        Ok(copied)
    }

    /// The rows travel as JSON, so this needs no knowledge of the table's columns.
    async fn fill_table(&mut self, table: &str, source: &mut SqliteConnection) -> Result<u64> {
        let columns =
            sqlx::query_as::<_, (String, String)>("SELECT name, type FROM pragma_table_info($1)");
        let members =
            columns.bind(table).fetch_all(&mut *source).await?.into_iter().map(|(name, kind)| {
                match &*kind {
                    "BLOB" => format!("'{name}', iif({name} IS NULL, NULL, '\\x' || hex({name}))"),
                    _ => format!("'{name}', {name}"),
                }
            });
        let select =
            format!("SELECT json_object({}) FROM {table}", members.collect::<Vec<_>>().join(", "));
        let insert = format!(
            "INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, $1::jsonb)"
        );

        self.execute(Sql::new(format!("DELETE FROM {table}"))).await?;
        let mut rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(select)).fetch(source);
        let mut json = String::new();
        let mut copied = 0;
        loop {
            let next = rows.try_next().await?;
            if json.len() >= BYTES_AT_ONCE || next.is_none() {
                let array = format!("[{}]", std::mem::take(&mut json).trim_start_matches(','));
                copied += self.execute(Sql::new(&insert).bind(array)).await?;
            }
            let Some(row) = next else { return Ok(copied) };
            json.extend([",", &row]);
        }
    }
}
