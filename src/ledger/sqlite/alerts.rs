//! What the alerts look for, and their memory across restarts.

use sqlx::Row;

use super::{
    Sqlite,
    rows::{parsed, set, time},
};
use crate::{
    ledger::{AlertPost, Backlog, Firing, Result, batch::ALL_QUEUES},
    model::{Time, VendorName},
};

/// Selects a count, and the oldest row's ID and time, from a query of `seq` and `since`.
/// Beside `min()`, SQLite takes a bare column from the row that has the minimum.
macro_rules! backlog_of {
    ($rows:literal) => {
        concat!(
            "SELECT total, id, oldest FROM (SELECT count(*) AS total, seq, min(since) AS oldest FROM (",
            $rows,
            ")) JOIN notifications USING (seq)"
        )
    };
}

impl Sqlite {
    /// UNKNOWN rows in doubt since `cutoff` or before, less those that are acknowledged.
    pub async fn unknown_since(
        &self,
        vendor: &VendorName,
        cutoff: Time,
    ) -> Result<Option<Backlog>> {
        let sql = backlog_of!(
            "SELECT seq, unknown_since AS since FROM notifications INDEXED BY notifications_unknown
             WHERE vendor = $1 AND unknown_since <= $2 AND coalesce(acknowledged_until, 0) <= $3"
        );
        let query = sqlx::query(sql).bind(vendor.as_str()).bind(cutoff.millis());
        backlog(query.bind(self.now().millis()).fetch_optional(&self.readers).await?)
    }

    /// Rows whose next step was due before `cutoff`.
    pub async fn overdue(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let sql = backlog_of!(
            "SELECT seq, due_at AS since FROM notifications INDEXED BY notifications_due
             WHERE vendor = $1 AND queue IN (SELECT value FROM json_each($3)) AND due_at < $2"
        );
        let query = sqlx::query(sql).bind(vendor.as_str()).bind(cutoff.millis());
        backlog(query.bind(set(ALL_QUEUES)).fetch_optional(&self.readers).await?)
    }

    /// Rows first called at `cutoff` or before, of which no call has got through.
    pub async fn stalled(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let sql = backlog_of!(
            "SELECT seq, retrying_since AS since FROM notifications
             WHERE vendor = $1 AND retrying_since <= $2"
        );
        let query = sqlx::query(sql).bind(vendor.as_str()).bind(cutoff.millis());
        backlog(query.fetch_optional(&self.readers).await?)
    }

    pub async fn contradicted(&self, vendor: &VendorName) -> Result<Option<Backlog>> {
        let sql = backlog_of!(
            "SELECT seq, created_at AS since FROM notifications
             WHERE vendor = $1 AND contradicted = 1"
        );
        backlog(sqlx::query(sql).bind(vendor.as_str()).fetch_optional(&self.readers).await?)
    }

    pub async fn firing(&self) -> Result<Vec<Firing>> {
        let sql = "SELECT alert, vendor, since FROM alerts";
        let found = sqlx::query(sql).fetch_all(&self.readers).await?;
        let firing = found.iter().map(|row| {
            Ok(Firing { alert: row.try_get(0)?, vendor: parsed(row, 1)?, since: time(row, 2)? })
        });
        firing.collect()
    }

    /// Records that an alert began, together with the post that says so. False if it was known.
    pub async fn fire(&self, firing: &Firing, post: Option<&str>) -> Result<bool> {
        let sql =
            "INSERT INTO alerts (alert, vendor, since) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.change_alert(sql, firing, post).await
    }

    /// The opposite of [`Self::fire`].
    pub async fn resolve(&self, firing: &Firing, post: Option<&str>) -> Result<bool> {
        let sql = "DELETE FROM alerts WHERE alert = $1 AND vendor = $2 AND since = $3";
        self.change_alert(sql, firing, post).await
    }

    async fn change_alert(
        &self,
        sql: &'static str,
        firing: &Firing,
        post: Option<&str>,
    ) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let query = sqlx::query(sql).bind(&firing.alert).bind(firing.vendor.as_str());
        let done = query.bind(firing.since.millis()).execute(&mut transaction.connection).await?;
        let changed = done.rows_affected() > 0;
        if let Some(post) = post.filter(|_| changed) {
            let insert = sqlx::query("INSERT INTO alert_posts (body) VALUES ($1)").bind(post);
            insert.execute(&mut transaction.connection).await?;
        }
        transaction.finish().await?;
        Ok(changed)
    }

    pub async fn oldest_owed_post(&self) -> Result<Option<AlertPost>> {
        let sql = "SELECT number, body FROM alert_posts ORDER BY number LIMIT 1";
        let found = sqlx::query_as(sql).fetch_optional(&self.readers).await?;
        Ok(found.map(|(number, body)| AlertPost { number, body }))
    }

    pub async fn forget_post(&self, post: &AlertPost) -> Result<()> {
        let mut transaction = self.begin().await?;
        let delete = sqlx::query("DELETE FROM alert_posts WHERE number = $1").bind(post.number);
        delete.execute(&mut transaction.connection).await?;
        transaction.finish().await
    }
}

fn backlog(row: Option<sqlx::sqlite::SqliteRow>) -> Result<Option<Backlog>> {
    let Some(row) = row else { return Ok(None) };
    let (count, oldest_id, oldest_since) = (row.try_get(0)?, parsed(&row, 1)?, time(&row, 2)?);
    Ok(Some(Backlog { count, oldest_id, oldest_since }))
}
