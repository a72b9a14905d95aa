//! The test's own SQL connection, to a ledger or to an application's database.

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};

use super::wait::wait_until;

pub enum Database {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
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
        self.try_run(sql).await.unwrap();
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
    /// new history entries, and the write that a gateway makes to check its own health.
    pub async fn refuse_writes(&mut self) {
        self.run(self.sqlite_or_postgres(
            "CREATE TRIGGER no_history BEFORE INSERT ON history BEGIN SELECT RAISE(FAIL, 'read-only'); END;
             CREATE TRIGGER no_probe BEFORE UPDATE ON ledger BEGIN SELECT RAISE(FAIL, 'read-only'); END",
            "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'read-only'; END $$;
             CREATE TRIGGER no_history BEFORE INSERT ON history EXECUTE FUNCTION refuse();
             CREATE TRIGGER no_probe BEFORE UPDATE ON ledger EXECUTE FUNCTION refuse()",
        ))
        .await;
    }

    pub async fn allow_writes(&mut self) {
        let sqlite = "DROP TRIGGER no_history; DROP TRIGGER no_probe";
        self.run(self.sqlite_or_postgres(sqlite, "DROP FUNCTION refuse CASCADE")).await;
    }
}
