//! What the alerts look for, and their memory across restarts.

use super::{
    AlertPost, Backlog, Firing, Result,
    rows::{ALL_QUEUES, queues},
    store::{Row, Sql, Store},
};
use crate::model::{Lane, SourceName, Tenant, Time, VendorName};

impl Store {
    /// UNKNOWN rows in doubt since `cutoff` or before, less those that are acknowledged.
    pub async fn unknown_since(
        &self,
        vendor: &VendorName,
        tenant: Option<&Tenant>,
        cutoff: Time,
    ) -> Result<Option<Backlog>> {
        let rows = "@by(notifications_unknown) WHERE vendor = $1 AND unknown_since <= $2
                    AND coalesce(acknowledged_until, 0) <= $3 AND ($4 IS NULL OR tenant = $4)";
        let sql = backlog("unknown_since", rows).bind(vendor).bind(cutoff);
        self.backlog(sql.bind(self.now()).bind(tenant)).await
    }

    /// Rows whose next step was due before `cutoff`.
    pub async fn overdue(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let rows = format!(
            "@by(notifications_due) WHERE queue IN ({ALL_QUEUES}) AND vendor = $1 AND due_at < $2"
        );
        self.backlog(backlog("due_at", &rows).bind(vendor).bind(cutoff)).await
    }

    /// Rows first called at `cutoff` or before, of which no call has got through.
    pub async fn stalled(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let rows = "@by(notifications_retrying) WHERE vendor = $1 AND retrying_since <= $2";
        self.backlog(backlog("retrying_since", rows).bind(vendor).bind(cutoff)).await
    }

    /// Half messages whose check-backs are spent, or that have none and came by `cutoff`.
    pub async fn undecided(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let rows = format!(
            "@by(notifications_unsent) WHERE state = 'PREPARED' AND state <> 'SENT' AND vendor = $1
             AND coalesce(queue, 0) <> {} AND (reason = 'undecided' OR created_at <= $2)",
            queues(Lane::CheckBacks)[0]
        );
        self.backlog(backlog("created_at", &rows).bind(vendor).bind(cutoff)).await
    }

    /// UNKNOWN rows for which the lookup has been of no use since `cutoff` or before.
    pub async fn blind(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let rows = "@by(notifications_unknown) WHERE vendor = $1 AND unknown_since <= $2
            AND blind_since <= $2 AND coalesce(acknowledged_until, 0) <= $3";
        self.backlog(backlog("blind_since", rows).bind(vendor).bind(cutoff).bind(self.now())).await
    }

    /// Rows that have failed or expired since `cutoff`, and that no one has seen to.
    pub async fn failed(&self, vendor: &VendorName, cutoff: Time) -> Result<Option<Backlog>> {
        let rows = "@by(notifications_failed) WHERE vendor = $1 AND failed_at > $2";
        self.backlog(backlog("failed_at", rows).bind(vendor).bind(cutoff)).await
    }

    /// For each source, how many archive entries no one has seen to, and the first one's number.
    pub async fn open_entries(&self) -> Result<Vec<(SourceName, u64, i64)>> {
        let sql = "SELECT source, count(*), min(number) FROM archive WHERE state = 'open' GROUP BY source";
        self.all(Sql::new(sql))
            .await?
            .iter()
            .map(|row| Ok((row.parsed(0)?, row.count(1)?, row.get(2)?)))
            .collect()
    }

    pub async fn contradicted(&self, vendor: &VendorName) -> Result<Option<Backlog>> {
        let rows = "@by(notifications_contradicted) WHERE vendor = $1 AND contradicted = 1";
        self.backlog(backlog("created_at", rows).bind(vendor)).await
    }

    async fn backlog(&self, sql: Sql<'_>) -> Result<Option<Backlog>> {
        let Some(row) = self.all(sql).await?.pop() else { return Ok(None) };
        let (count, oldest_id, oldest_since) = (row.count(0)?, row.parsed(1)?, row.time(2)?);
        Ok(Some(Backlog { count, oldest_id, oldest_since }))
    }

    pub async fn firing(&self) -> Result<Vec<Firing>> {
        let firing =
            |row: &Row| Ok(Firing { alert: row.get(0)?, about: row.get(1)?, since: row.time(2)? });
        self.all(Sql::new("SELECT alert, about, since FROM alerts"))
            .await?
            .iter()
            .map(firing)
            .collect()
    }

    /// Records that an alert began, together with the post that says so. False if it was known.
    pub async fn fire(&self, firing: &Firing, post: Option<&str>) -> Result<bool> {
        let sql =
            "INSERT INTO alerts (alert, about, since) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.change_alert(sql, firing, post).await
    }

    /// The opposite of [`Self::fire`].
    pub async fn resolve(&self, firing: &Firing, post: Option<&str>) -> Result<bool> {
        let sql = "DELETE FROM alerts WHERE alert = $1 AND about = $2 AND since = $3";
        self.change_alert(sql, firing, post).await
    }

    async fn change_alert(&self, sql: &str, firing: &Firing, post: Option<&str>) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let sql = Sql::new(sql).bind(&firing.alert).bind(&firing.about).bind(firing.since);
        let changed = transaction.execute(sql).await? > 0;
        if let Some(post) = post.filter(|_| changed) {
            let insert = Sql::new("INSERT INTO alert_posts (body) VALUES ($1)").bind(post);
            transaction.execute(insert).await?;
        }
        transaction.commit().await?;
        Ok(changed)
    }

    pub async fn oldest_owed_post(&self) -> Result<Option<AlertPost>> {
        let sql = Sql::new("SELECT number, body FROM alert_posts ORDER BY number LIMIT 1");
        let post = |row: Row| Ok(AlertPost { number: row.get(0)?, body: row.get(1)? });
        self.all(sql).await?.pop().map(post).transpose()
    }

    pub async fn forget_post(&self, post: &AlertPost) -> Result<()> {
        let sql = Sql::new("DELETE FROM alert_posts WHERE number = $1").bind(post.number);
        self.write(sql).await.map(drop)
    }
}

/// Counts some rows, and finds the one with the earliest `since`.
fn backlog<'a>(since: &str, rows: &str) -> Sql<'a> {
    Sql::new(format!(
        "SELECT (SELECT count(*) FROM notifications {rows}), id, {since} FROM notifications
         WHERE seq = (SELECT seq FROM notifications {rows} ORDER BY {since} LIMIT 1)"
    ))
}
