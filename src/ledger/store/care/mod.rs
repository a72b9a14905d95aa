//! What is done to a SQLite ledger as a whole: a backup, and the move into PostgreSQL.

mod wal;

use std::{collections::BTreeMap, fs::File, io, path::Path};

use futures_util::TryStreamExt;
use sqlx::{AssertSqlSafe, Connection, Executor, SqliteConnection};

use super::{Backend, Database, Opening, Sql, Store, Transaction, sqlite::Sqlite};
use crate::ledger::{Deed, LedgerError, Result, Standing, postgres_server::Server};

const BYTES_AT_ONCE: usize = 1 << 20;

/// Every table but those that belong to one database or one running gateway.
const TABLES: &str = "SELECT name FROM sqlite_schema WHERE type = 'table'
    AND name NOT IN ('format', 'duties', '_sqlx_migrations') AND name NOT LIKE 'sqlite%'";

impl Store {
    fn file(&self, otherwise: &str) -> Result<&Sqlite> {
        match &self.backend {
            Backend::Sqlite(sqlite) => Ok(sqlite),
            _ => Err(LedgerError::Refused(format!("this ledger is in PostgreSQL{otherwise}"))),
        }
    }

    /// The file appears whole or not at all, and is marked as a backup before it does.
    pub async fn back_up(&self, to: &Path) -> Result<()> {
        let source = self.file("; back it up with pg_dump or your server's own tools")?;
        let unwritable = |error: io::Error| {
            LedgerError::Refused(format!(
                "{} cannot be written: {error}; name a new file, in a folder that exists",
                to.display()
            ))
        };
        if to.exists() {
            return Err(unwritable(io::ErrorKind::AlreadyExists.into()));
        }
        let folder = std::path::absolute(to).map_err(unwritable)?.with_file_name("");
        let draft = tempfile::NamedTempFile::new_in(&folder).map_err(unwritable)?.into_temp_path();
        let standing = Standing::Backup {
            since: self.standing().await?.forgetful_since().unwrap_or(self.now()),
        };

        let mut connection = source.connect().await?;
        sqlx::query("VACUUM INTO $1")
            .bind(draft.to_string_lossy())
            .execute(&mut connection)
            .await?;
        let mut copy = Sqlite::at(&draft).connect().await?;
        sqlx::query("UPDATE ledger SET standing = $1")
            .bind(standing.stored())
            .execute(&mut copy)
            .await?;
        copy.execute("DELETE FROM duties; PRAGMA journal_mode = WAL").await?;
        copy.close().await?;

        File::open(&draft).and_then(|file| file.sync_all()).map_err(unwritable)?;
        draft.persist_noclobber(to).map_err(|it| unwritable(it.error))?;
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritable)?;
        Ok(())
    }

    /// This ledger stops taking writes first, so the two are never both live. Returns each table's rows.
    pub async fn copy_to(&self, server: &Server, deed: &Deed) -> Result<BTreeMap<String, u64>> {
        let source = self.file(" already; only a SQLite ledger is copied")?;
        let (standing, to) = (self.standing().await?, server.to_string());
        let (since, was) = match standing.clone() {
            // An earlier try was cut off.
            Standing::Copied { since, to: earlier, was } if earlier == to => (since, *was),
            Standing::Copied { to, .. } => return Err(LedgerError::Copied(to)),
            other => (self.now(), other),
        };
        let target = Self::open(&Database::Postgres(server.clone()), Opening::Migrate).await?;
        target.begin().await?.expect_unused(&to).await?;
        let copied = Standing::Copied { since, to: to.clone(), was: Box::new(was.clone()) };
        self.change_standing(&standing, &copied, None).await?;

        let mut transaction = target.begin().await?;
        // If another copy has got there first, this ledger must stay shut.
        transaction.expect_unused(&to).await?;
        let filled = async {
            let rows = transaction.fill_from(&mut source.connect().await?).await?;
            transaction
                .execute(Sql::new("UPDATE ledger SET standing = $1").bind(was.stored()))
                .await?;
            transaction.log([deed]).await.map(|()| rows)
        };
        match filled.await {
            Ok(rows) => transaction.commit().await.map(|()| rows),
            Err(error) => self.change_standing(&copied, &standing, None).await.and(Err(error)),
        }
    }
}

impl Transaction<'_> {
    async fn expect_unused(&mut self, name: &str) -> Result<()> {
        self.execute(Sql::new("LOCK TABLE ledger, names, notifications IN EXCLUSIVE MODE")).await?;
        let used = Sql::new(
            "(SELECT 1 FROM notifications LIMIT 1) UNION ALL (SELECT 1 FROM archive LIMIT 1)
             UNION ALL SELECT 1 FROM duties WHERE held_until >= $1",
        );
        match self.all(used.bind(self.now)).await?.is_empty() {
            true => Ok(()),
            false => Err(LedgerError::Refused(format!(
                "{name} holds a ledger already, or a gateway is running on it; copy into an empty database"
            ))),
        }
    }

    async fn fill_from(&mut self, source: &mut SqliteConnection) -> Result<BTreeMap<String, u64>> {
        let (mut snapshot, mut copied) = (source.begin().await?, BTreeMap::new());
        for table in sqlx::query_scalar::<_, String>(TABLES).fetch_all(&mut *snapshot).await? {
            let rows = self.fill_table(&table, &mut snapshot).await?;
            copied.insert(table, rows);
        }
        let counters = sqlx::query_as::<_, (String, i64)>(
            "SELECT name, seq FROM sqlite_sequence WHERE seq > 0",
        );
        for (table, last) in counters.fetch_all(&mut *snapshot).await? {
            self.all(
                Sql::new("SELECT setval(pg_get_serial_sequence($1, 'number'), $2)")
                    .bind(table)
                    .bind(last),
            )
            .await?;
        }
        let numbers = "SELECT setval('notification_numbers', greatest(1, last_seq, (SELECT max(seq) FROM notifications))) FROM ledger";
        self.all(Sql::new(numbers)).await.map(|_| copied)
    }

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
        let (mut json, mut copied) = (String::new(), 0);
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
