//! Remembers across restarts which alerts are firing, and which posts about them are still to be
//! sent.

use crate::{
    ledger::{
        error::Result,
        store::{Sql, SqlRow, Store},
    },
    model::Time,
};

pub struct FiringAlert {
    pub alert: String,
    /// A vendor's name, a source's, or empty.
    pub about: String,
    pub since: Time,
}

/// A message that announces an alert's start or end, and has not been delivered yet.
pub struct AlertPost {
    pub number: i64,
    pub body: String,
}

impl Store {
    pub async fn firing_alerts(&self) -> Result<Vec<FiringAlert>> {
        let firing = |row: &SqlRow| {
            Ok(FiringAlert { alert: row.get(0)?, about: row.get(1)?, since: row.time(2)? })
        };
        self.fetch_all(Sql::new("SELECT alert, about, since FROM alerts"))
            .await?
            .iter()
            .map(firing)
            .collect()
    }

    /// Records that an alert has started, and queues the post that says so. Returns false if the
    /// alert was already firing.
    pub async fn fire_alert(&self, firing: &FiringAlert, post: Option<&str>) -> Result<bool> {
        let sql =
            "INSERT INTO alerts (alert, about, since) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        self.change_alert(sql, firing, post).await
    }

    /// Records that an alert has ended, and queues the post that says so. Returns false if the
    /// alert was not firing.
    pub async fn resolve_alert(&self, firing: &FiringAlert, post: Option<&str>) -> Result<bool> {
        let sql = "DELETE FROM alerts WHERE alert = $1 AND about = $2 AND since = $3";
        self.change_alert(sql, firing, post).await
    }

    async fn change_alert(
        &self,
        sql: &str,
        firing: &FiringAlert,
        post: Option<&str>,
    ) -> Result<bool> {
        let mut transaction = self.begin().await?;
        let sql = Sql::new(sql).bind(&firing.alert).bind(&firing.about).bind(firing.since);
        let changed = transaction.execute(sql).await? > 0;
        if changed && let Some(post) = post {
            let insert = Sql::new("INSERT INTO alert_posts (body) VALUES ($1)").bind(post);
            transaction.execute(insert).await?;
        }
        transaction.commit().await?;
        Ok(changed)
    }

    pub async fn oldest_alert_post(&self) -> Result<Option<AlertPost>> {
        let sql = Sql::new("SELECT number, body FROM alert_posts ORDER BY number LIMIT 1");
        let post = |row: SqlRow| Ok(AlertPost { number: row.get(0)?, body: row.get(1)? });
        self.fetch_all(sql).await?.pop().map(post).transpose()
    }

    pub async fn delete_alert_post(&self, post: &AlertPost) -> Result<()> {
        let sql = Sql::new("DELETE FROM alert_posts WHERE number = $1").bind(post.number);
        self.write(sql).await.map(drop)
    }
}
