//! A database on the throwaway PostgreSQL server. It is removed when it is dropped, so that its
//! autovacuum does not slow the next run, and its rows do not fill the disk.

use anyhow::Result;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::server_url;

pub struct Database {
    pub name: String,
    /// The server offers TLS, and didsend prefers it.
    pub url: String,
}

impl Database {
    pub async fn new() -> Result<Self> {
        Self::from_template("template1").await
    }

    pub async fn copy(&self) -> Result<Self> {
        let copy = Self::from_template(&self.name).await?;
        // Otherwise the copy's pages would be written to disk during the measurement.
        execute("CHECKPOINT".into()).await?;
        Ok(copy)
    }

    async fn from_template(template: &str) -> Result<Self> {
        let name = format!("bench_{}", fastrand::u64(..));
        execute(format!("CREATE DATABASE {name} TEMPLATE {template}")).await?;
        Ok(Self { url: format!("{}/{name}", server_url("postgres")?), name })
    }

    pub fn url_without_tls(&self) -> String {
        format!("{}?sslmode=disable", self.url)
    }

    /// Gathers the planner's statistics now, which autovacuum would do at some time in the run.
    pub async fn analyze(&self) -> Result<()> {
        self.connect().await?.execute("ANALYZE").await?;
        Ok(())
    }

    pub async fn connect(&self) -> Result<PgConnection> {
        Ok(PgConnection::connect(&self.url).await?)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let statement = format!("DROP DATABASE {} WITH (FORCE)", self.name);
        // This thread already has a runtime, and so cannot block on another.
        let removal = std::thread::spawn(|| {
            tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(execute(statement))
        });
        if let Ok(Err(error)) = removal.join() {
            eprintln!("The database {} was not removed: {error}", self.name);
        }
    }
}

async fn execute(statement: String) -> Result<()> {
    let url = format!("{}/postgres", server_url("postgres")?);
    PgConnection::connect(&url).await?.execute(AssertSqlSafe(statement)).await?;
    Ok(())
}
