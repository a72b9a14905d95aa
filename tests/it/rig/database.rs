//! The test's own SQL connection, to a ledger or to an application's database.

use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};

use super::wait::wait_until;

pub enum Database {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

/// The statement twice, with each table of notifications in place of `@table`.
pub fn in_both_tables(sql: &str) -> String {
    ["open_notifications", "finished_notifications"]
        .map(|table| sql.replace("@table", table))
        .join(";")
}

impl Database {
    pub async fn connect(url: &str) -> Self {
        if !url.starts_with("postgres") {
            return Self::Sqlite(SqliteConnection::connect(url).await.unwrap());
        }
        Self::Postgres(PgConnection::connect(url).await.unwrap())
    }

    /// Returns the argument that applies to this database.
    pub fn sqlite_or_postgres<T>(&self, sqlite: T, postgres: T) -> T {
        if matches!(self, Self::Sqlite(_)) { sqlite } else { postgres }
    }

    pub async fn try_run(&mut self, sql: &str) -> sqlx::Result<()> {
        let sql = AssertSqlSafe(sql.to_owned());
        match self {
            Self::Sqlite(connection) => connection.execute(sql).await.map(drop),
            Self::Postgres(connection) => connection.execute(sql).await.map(drop),
        }
    }

    pub async fn run(&mut self, sql: &str) {
        // A statement that locks several tables can deadlock with a gateway, and is then undone.
        let is_deadlock = |error: &sqlx::Error| {
            error.as_database_error().is_some_and(|error| error.code().as_deref() == Some("40P01"))
        };
        while let Err(error) = self.try_run(sql).await {
            assert!(is_deadlock(&error), "{sql}: {error}");
        }
    }

    /// Runs `UPDATE … SET change` on both tables of notifications. `change` may end with a WHERE
    /// clause.
    pub async fn update_notifications(&mut self, change: &str) {
        self.run(&in_both_tables(&format!("UPDATE @table SET {change}"))).await;
    }

    /// How many notifications had their first call later than the time that `query` selects.
    pub async fn count_first_calls_after(&mut self, query: &str) -> usize {
        let time = self.select_texts(&format!("SELECT CAST(({query}) AS TEXT)")).await;
        let time: i64 = time[0].parse().unwrap();
        let rows = "SELECT created_at || ' ' || history FROM notifications WHERE history LIKE '%\"called\"%'";
        let is_later = |row: &&String| {
            let (created_at, history) = row.split_once(' ').unwrap();
            let lines = history.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
            let mut offsets = lines.filter_map(|line| line["called"][0].as_i64());
            created_at.parse::<i64>().unwrap() + offsets.next().unwrap() > time
        };
        self.select_texts(rows).await.iter().filter(is_later).count()
    }

    /// Runs a query, and returns the first column of each row. That column must be text.
    pub async fn select_texts(&mut self, sql: &str) -> Vec<String> {
        let sql = AssertSqlSafe(sql.to_owned());
        match self {
            Self::Sqlite(connection) => {
                sqlx::query_scalar(sql).fetch_all(connection).await.unwrap()
            }
            Self::Postgres(connection) => {
                sqlx::query_scalar(sql).fetch_all(connection).await.unwrap()
            }
        }
    }

    /// Counts rows. `from` is a table's name, optionally followed by a WHERE clause.
    pub async fn count(&mut self, from: &str) -> usize {
        self.select_texts(&format!("SELECT CAST(count(*) AS TEXT) FROM {from}")).await[0]
            .parse()
            .unwrap()
    }

    pub async fn wait_for_count(&mut self, from: &str, count: usize) {
        let what = format!("{from} has {count} rows");
        wait_until(&what, async || self.count(from).await == count).await;
    }

    /// Makes the ledger act as if it were read-only, until [`Self::allow_writes`]. Triggers refuse
    /// every write of a notification, and the write that a gateway makes to check its own health.
    pub async fn refuse_writes(&mut self) {
        self.refuse_notifications("true").await;
        self.run(self.sqlite_or_postgres(
            "CREATE TRIGGER no_probe BEFORE UPDATE ON ledger BEGIN SELECT RAISE(FAIL, 'read-only'); END",
            "CREATE TRIGGER no_probe BEFORE UPDATE ON ledger EXECUTE FUNCTION refuse()",
        ))
        .await;
    }

    /// Refuses to write a notification whose `NEW` row meets `condition`, until
    /// [`Self::allow_writes`].
    pub async fn refuse_notifications(&mut self, condition: &str) {
        let (function, action) = self.sqlite_or_postgres(
            ("", "BEGIN SELECT RAISE(FAIL, 'read-only'); END"),
            (
                "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql
                 AS $$ BEGIN RAISE 'read-only'; END $$;",
                "EXECUTE FUNCTION refuse()",
            ),
        );
        let triggers = ["INSERT", "UPDATE"].map(|write| {
            in_both_tables(&format!(
                "CREATE TRIGGER no_{write}_@table BEFORE {write} ON @table
                 FOR EACH ROW WHEN ({condition}) {action}"
            ))
        });
        self.run(&format!("BEGIN; {function}{}; COMMIT", triggers.join(";"))).await;
    }

    pub async fn allow_writes(&mut self) {
        let sqlite = in_both_tables(
            "DROP TRIGGER no_insert_@table; DROP TRIGGER no_update_@table; DROP TRIGGER IF EXISTS no_probe",
        );
        self.run(self.sqlite_or_postgres(&*sqlite, "DROP FUNCTION refuse CASCADE")).await;
    }
}
