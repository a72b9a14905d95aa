//! A connection of the test's own, to a ledger or an application's database.

use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqliteConnection};

pub enum Database {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
}

impl Database {
    pub async fn at(url: &str) -> Self {
        if !url.starts_with("postgres") {
            return Self::Sqlite(SqliteConnection::connect(url).await.unwrap());
        }
        Self::Postgres(PgConnection::connect(url).await.unwrap())
    }

    /// Whichever suits this database.
    pub fn either<T>(&self, sqlite: T, postgres: T) -> T {
        if matches!(self, Self::Sqlite(_)) { sqlite } else { postgres }
    }

    pub async fn attempt(&mut self, sql: &str) -> sqlx::Result<()> {
        let sql = AssertSqlSafe(sql.to_owned());
        match self {
            Self::Sqlite(connection) => connection.execute(sql).await.map(drop),
            Self::Postgres(connection) => connection.execute(sql).await.map(drop),
        }
    }

    pub async fn run(&mut self, sql: &str) {
        self.attempt(sql).await.unwrap();
    }

    /// The first column, which must be text.
    pub async fn texts(&mut self, sql: &str) -> Vec<String> {
        let sql = AssertSqlSafe(sql.to_owned());
        match self {
            Self::Sqlite(connection) => {
                sqlx::query_scalar(sql).fetch_all(connection).await.unwrap()
            }
            Self::Postgres(it) => sqlx::query_scalar(sql).fetch_all(it).await.unwrap(),
        }
    }

    /// Of the rows in `from`, which may have a WHERE.
    pub async fn count(&mut self, from: &str) -> usize {
        self.texts(&format!("SELECT CAST(count(*) AS TEXT) FROM {from}")).await[0].parse().unwrap()
    }

    pub async fn until_count(&mut self, from: &str, count: usize) {
        let what = format!("{from} has {count} rows");
        super::until(&what, async || (self.count(from).await == count).then_some(())).await;
    }

    /// Until [`Self::allow_writes`], nothing can be added to the ledger's history.
    pub async fn refuse_writes(&mut self) {
        self.run(self.either(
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
        self.run(self.either(sqlite, "DROP FUNCTION refuse CASCADE")).await;
    }
}
