//! Elects one gateway to do a job for the whole cluster. The leases are in the table `duties`.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::{
    ledger::{
        error::Result,
        store::{Sql, Store},
    },
    model::Time,
};

/// How long a dead or frozen leader keeps the others from taking over.
const LEASE: Duration = Duration::from_secs(5);
const RENEWAL_INTERVAL: Duration = Duration::from_millis(1500);
/// How often the other gateways check whether the lease is free.
const ACQUIRE_INTERVAL: Duration = Duration::from_millis(500);

impl Store {
    /// Runs `job` whenever this process holds the lease called `name`, and drops the job if the
    /// lease is lost. Returns when the job does, or when `stop` is cancelled while another gateway
    /// leads.
    pub async fn run_as_leader<F: Future<Output = ()>>(
        &self,
        name: &str,
        stop: &CancellationToken,
        job: impl Fn() -> F,
    ) {
        let holder = uuid::Uuid::new_v4().to_string();
        while let Some(until) = stop.run_until_cancelled(self.acquire_lease(name, &holder)).await {
            tokio::select! {
                // After a freeze, the lease must be checked before the job continues.
                biased;
                () = self.keep_lease(name, &holder, until) => continue,
                () = job() => {}
            }
            let release = Sql::new("DELETE FROM duties WHERE name = $1 AND holder = $2");
            // If this fails, the lease runs out instead.
            drop(self.write(release.bind(name).bind(&holder)).await);
            return;
        }
    }

    /// Waits until this process has the lease. Returns the instant at which the lease will end.
    async fn acquire_lease(&self, name: &str, holder: &str) -> Instant {
        loop {
            let held = Sql::new(
                "SELECT holder FROM duties WHERE name = $1 AND held_until BETWEEN $2 AND $3",
            );
            let held = held.bind(name).bind(self.now()).bind(latest_valid_end(self.now()));
            let is_free = self.fetch_all(held).await.is_ok_and(|holders| holders.is_empty());
            if is_free && let Ok(Some(until)) = self.renew_lease(name, holder).await {
                return until;
            }
            sleep(ACQUIRE_INTERVAL).await;
        }
    }

    /// Keeps renewing the lease, and returns once it is lost.
    async fn keep_lease(&self, name: &str, holder: &str, mut until: Instant) {
        let renew = || async {
            sleep(RENEWAL_INTERVAL).await;
            self.renew_lease(name, holder).await
        };
        loop {
            match timeout_at(until, renew()).await {
                Ok(Ok(Some(later))) => until = later,
                // The ledger failed. Try again for as long as the lease lasts.
                Ok(Err(_)) => {}
                Ok(Ok(None)) | Err(_) => return,
            }
        }
    }

    /// Takes or extends the lease, and returns its new end. `None` if another gateway holds it.
    async fn renew_lease(&self, name: &str, holder: &str) -> Result<Option<Instant>> {
        let mut transaction = self.begin().await?;
        let began = transaction.began;
        let now = transaction.now;
        let sql = Sql::new(
            "INSERT INTO duties (name, holder, held_until) VALUES ($1, $2, $3)
             ON CONFLICT (name) DO UPDATE SET holder = $2, held_until = $3
             WHERE duties.holder = $2 OR duties.held_until NOT BETWEEN $4 AND $5",
        );
        let sql =
            sql.bind(name).bind(holder).bind(now + LEASE).bind(now).bind(latest_valid_end(now));
        let taken = transaction.execute(sql).await?;
        transaction.commit().await?;
        Ok(if taken > 0 { Some(began + LEASE) } else { None })
    }
}

/// A lease that ends later than this was taken before the clock stepped back, and is void. The
/// margin allows for a renewal that commits while we wait for its lock.
fn latest_valid_end(now: Time) -> Time {
    now + LEASE * 2
}
