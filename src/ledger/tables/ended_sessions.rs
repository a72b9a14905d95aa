//! The console sessions that were signed out before they expired, so that every gateway refuses
//! their cookies. Each is a row in `gates` until it would have expired.

use crate::{
    ledger::{
        error::Result,
        store::{Sql, Store},
    },
    model::Time,
};

const KIND: &str = "ended_session";

/// The name of a session's row. It sorts by the session's expiry.
fn row_name(expires_at: Time, session: &str) -> String {
    format!("{:016}{session}", expires_at.millis())
}

impl Store {
    pub async fn end_session(&self, session: &str, expires_at: Time) -> Result<()> {
        let mut transaction = self.begin().await?;
        let forget = Sql::new("DELETE FROM gates WHERE kind = $1 AND name < $2");
        transaction.execute(forget.bind(KIND).bind(row_name(transaction.now, ""))).await?;
        let insert =
            "INSERT INTO gates (kind, name, gate) VALUES ($1, $2, '{}') ON CONFLICT DO NOTHING";
        transaction
            .execute(Sql::new(insert).bind(KIND).bind(row_name(expires_at, session)))
            .await?;
        transaction.commit().await
    }

    pub async fn has_session_ended(&self, session: &str, expires_at: Time) -> Result<bool> {
        let select = Sql::new("SELECT name FROM gates WHERE kind = $1 AND name = $2");
        Ok(!self.fetch_all(select.bind(KIND).bind(row_name(expires_at, session))).await?.is_empty())
    }
}
