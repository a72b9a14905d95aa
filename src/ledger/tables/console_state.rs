//! Short-lived values that the console shares between gateways, each under a name.

use crate::{
    ledger::{
        error::Result,
        store::{Sql, Store},
    },
    model::Time,
};

impl Store {
    pub async fn put_console_state(&self, name: &str, value: &str, expires_at: Time) -> Result<()> {
        let sql = Sql::new(
            "INSERT INTO console_state (name, expires_at, value) VALUES ($1, $2, $3)
             ON CONFLICT (name) DO UPDATE SET expires_at = excluded.expires_at, value = excluded.value",
        );
        self.write(sql.bind(name).bind(expires_at).bind(value)).await.map(drop)
    }

    /// `None` if there is no such value, or it has expired.
    pub async fn console_state(&self, name: &str) -> Result<Option<String>> {
        let sql = Sql::new("SELECT value FROM console_state WHERE name = $1 AND expires_at > $2");
        self.fetch_all(sql.bind(name).bind(self.now()))
            .await?
            .first()
            .map(|row| row.get(0))
            .transpose()
    }

    pub async fn remove_expired_console_state(&self) -> Result<()> {
        let expired = "FROM console_state WHERE expires_at <= $1";
        let any = Sql::new(format!("SELECT name {expired} LIMIT 1")).bind(self.now());
        if self.fetch_all(any).await?.is_empty() {
            return Ok(());
        }
        self.erase_console_rows(Sql::new(format!("DELETE {expired}")).bind(self.now())).await
    }

    /// Removes each value for which `is_unwanted` is true. They are read one at a time, because a
    /// value may be large.
    pub async fn erase_console_state(&self, is_unwanted: impl Fn(&str) -> bool) -> Result<()> {
        self.remove_expired_console_state().await?;
        for row in self.fetch_all(Sql::new("SELECT name FROM console_state")).await? {
            let name = row.text(0);
            if self.console_state(&name).await?.is_some_and(|value| is_unwanted(&value)) {
                self.erase_console_rows(
                    Sql::new("DELETE FROM console_state WHERE name = $1").bind(name),
                )
                .await?;
            }
        }
        Ok(())
    }

    async fn erase_console_rows(&self, delete: Sql<'_>) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.execute(delete).await?;
        transaction.record_erasure().await?;
        transaction.commit().await
    }
}
