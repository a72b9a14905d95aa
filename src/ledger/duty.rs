//! Jobs that one gateway does for the whole cluster.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::{Ledger, Result, store::Sql};
use crate::model::Time;

/// How long a dead or frozen gateway keeps a duty from the others.
const LEASE: Duration = Duration::from_secs(5);
const RENEWAL: Duration = Duration::from_millis(1500);
const WATCH: Duration = Duration::from_millis(500);

impl Ledger {
    /// Runs `job` whenever this process holds the duty, and drops it if the lease is lost.
    /// Returns when the job does, or when `stop` is cancelled while another has the duty.
    pub async fn on_duty<F: Future<Output = ()>>(
        &self,
        duty: &str,
        stop: &CancellationToken,
        job: impl Fn() -> F,
    ) {
        let holder = uuid::Uuid::new_v4().to_string();
        while let Some(until) = stop.run_until_cancelled(self.take_over(duty, &holder)).await {
            tokio::select! {
                // After a freeze, the lease is looked at before the job goes on.
                biased;
                () = self.keep(duty, &holder, until) => continue,
                () = job() => {}
            }
            let release = Sql::new("DELETE FROM duties WHERE name = $1 AND holder = $2");
            // If this fails, the lease runs out instead.
            drop(self.write(release.bind(duty).bind(&holder)).await);
            return;
        }
    }

    /// Returns when the lease will end.
    async fn take_over(&self, duty: &str, holder: &str) -> Instant {
        loop {
            let held = Sql::new(
                "SELECT holder FROM duties WHERE name = $1 AND held_until BETWEEN $2 AND $3",
            );
            let held = held.bind(duty).bind(self.now()).bind(latest_end(self.now()));
            let is_free = self.all(held).await.is_ok_and(|it| it.is_empty());
            if is_free && let Ok(Some(until)) = self.renew(duty, holder).await {
                return until;
            }
            sleep(WATCH).await;
        }
    }

    /// Returns when the lease is lost.
    async fn keep(&self, duty: &str, holder: &str, mut until: Instant) {
        let renew = || async {
            sleep(RENEWAL).await;
            self.renew(duty, holder).await
        };
        loop {
            match timeout_at(until, renew()).await {
                Ok(Ok(Some(later))) => until = later,
                Ok(Err(_)) => {}
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    async fn renew(&self, duty: &str, holder: &str) -> Result<Option<Instant>> {
        let mut transaction = self.begin().await?;
        let (began, now) = (transaction.began, transaction.now);
        let sql = Sql::new(
            "INSERT INTO duties (name, holder, held_until) VALUES ($1, $2, $3)
             ON CONFLICT (name) DO UPDATE SET holder = $2, held_until = $3
             WHERE duties.holder = $2 OR duties.held_until NOT BETWEEN $4 AND $5",
        );
        let sql = sql.bind(duty).bind(holder).bind(now + LEASE).bind(now).bind(latest_end(now));
        let taken = transaction.execute(sql).await?;
        transaction.commit().await?;
        Ok((taken > 0).then_some(began + LEASE))
    }
}

/// A lease that ends later than this was taken before the clock stepped back, and is void. The
/// margin allows for a renewal that commits while we wait for its lock.
fn latest_end(now: Time) -> Time {
    now + LEASE * 2
}
