//! Starts and drains the gateway's loops by name, and stops all of them when one dies.

use std::fmt;

use anyhow::anyhow;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::model::{SourceName, SubscriberName, VendorName};

/// Every loop that a gateway can run.
#[derive(Clone, Debug, PartialEq)]
pub enum LoopName {
    Dispatcher(VendorName),
    Reconciler(VendorName),
    CheckBacks(VendorName),
    Timers(VendorName),
    Source(SourceName),
    Subscriber(SubscriberName),
    Alerts,
    LedgerWatch,
    ClockWatch,
    UnreadableRows,
    Retention,
    UnmatchedCallbacks,
    Replan,
}

impl LoopName {
    /// Whether the loop claims work for a vendor.
    pub fn is_worker(&self) -> bool {
        matches!(
            self,
            Self::Dispatcher(_) | Self::Reconciler(_) | Self::CheckBacks(_) | Self::Timers(_)
        )
    }
}

impl fmt::Display for LoopName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dispatcher(vendor) => write!(f, "the dispatcher of `{vendor}`"),
            Self::Reconciler(vendor) => write!(f, "the reconciler of `{vendor}`"),
            Self::CheckBacks(vendor) => write!(f, "the check-back loop of `{vendor}`"),
            Self::Timers(vendor) => write!(f, "the timer loop of `{vendor}`"),
            Self::Source(source) => write!(f, "the source `{source}`"),
            Self::Subscriber(subscriber) => write!(f, "the event loop of `{subscriber}`"),
            Self::Alerts => f.write_str("the alert loop"),
            Self::LedgerWatch => f.write_str("the watch on the ledger's health"),
            Self::ClockWatch => f.write_str("the watch on the ledger's clock and format"),
            Self::UnreadableRows => f.write_str("the check of unreadable rows"),
            Self::Retention => f.write_str("the retention loop"),
            Self::UnmatchedCallbacks => f.write_str("the sweep of unmatched callbacks"),
            Self::Replan => f.write_str("the replanning of parked notifications"),
        }
    }
}

/// Owns the task of each loop. Dropping the supervisor aborts the tasks.
pub struct Supervisor {
    /// Drains the whole gateway. It is the parent of each loop's own token.
    draining: CancellationToken,
    tasks: JoinSet<anyhow::Result<()>>,
    running: Vec<RunningLoop>,
    first_failure: Option<anyhow::Error>,
}

struct RunningLoop {
    name: LoopName,
    task: task::Id,
    stop: CancellationToken,
}

impl Supervisor {
    pub fn new(draining: CancellationToken) -> Self {
        Self { draining, tasks: JoinSet::new(), running: Vec::new(), first_failure: None }
    }

    /// Starts a loop, and gives it a token of its own. Once that token is cancelled, the loop must
    /// finish the work that it has in flight and return. A loop with nothing left to do may return
    /// `Ok` sooner.
    pub fn start<F>(&mut self, name: LoopName, run: impl FnOnce(CancellationToken) -> F)
    where
        F: Future<Output = anyhow::Result<()>> + Send + 'static,
    {
        let stop = self.draining.child_token();
        let task = self.tasks.spawn(run(stop.clone())).id();
        self.running.push(RunningLoop { name, task, stop });
    }

    /// Tells the named loop to stop, and waits until it has. The other loops keep running.
    pub async fn drain(&mut self, name: &LoopName) {
        while let Some(running) = self.running.iter().find(|running| running.name == *name) {
            running.stop.cancel();
            self.wait_for_any_to_end().await;
        }
    }

    /// Tells the chosen loops to stop, and does not wait for them.
    pub fn stop(&self, is_chosen: impl Fn(&LoopName) -> bool) {
        for running in self.running.iter().filter(|running| is_chosen(&running.name)) {
            running.stop.cancel();
        }
    }

    /// Notices the loops that end, until the gateway starts to drain. It is safe to cancel.
    pub async fn until_draining(&mut self) {
        let draining = self.draining.clone();
        while !draining.is_cancelled() && !self.running.is_empty() {
            draining.run_until_cancelled(self.wait_for_any_to_end()).await;
        }
    }

    /// Waits until the gateway starts to drain, and then until every loop has ended. Fails with the
    /// error of the first loop that died.
    pub async fn run(mut self) -> anyhow::Result<()> {
        self.until_draining().await;
        while let Some(name) = self.running.first().map(|running| running.name.clone()) {
            self.drain(&name).await;
        }
        self.first_failure.map_or(Ok(()), Err)
    }

    /// A gateway with one loop missing would look alive and leave notifications waiting. So a loop
    /// that fails or panics drains all the others, which still record their calls in flight.
    async fn wait_for_any_to_end(&mut self) {
        let Some(ended) = self.tasks.join_next_with_id().await else { return };
        let (task, result) = match ended {
            Ok((task, result)) => (task, result),
            Err(panic) => (panic.id(), Err(panic.into())),
        };
        let Some(index) = self.running.iter().position(|running| running.task == task) else {
            return;
        };
        let name = self.running.remove(index).name;
        if let Err(error) = result {
            self.draining.cancel();
            self.first_failure.get_or_insert_with(|| anyhow!("{name} has died: {error:#}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use anyhow::bail;
    use tokio::time::sleep;

    use super::*;

    fn dispatcher(vendor: &str) -> LoopName {
        LoopName::Dispatcher(vendor.parse().unwrap())
    }

    /// Starts a loop that needs a second to drain. The returned token is cancelled once it has.
    fn start_healthy(supervisor: &mut Supervisor, name: LoopName) -> CancellationToken {
        let drained = CancellationToken::new();
        let signal = drained.clone();
        supervisor.start(name, |stop| async move {
            stop.cancelled().await;
            sleep(Duration::from_secs(1)).await;
            signal.cancel();
            Ok(())
        });
        drained
    }

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_dies_drains_the_others_and_fails_the_gateway() {
        let draining = CancellationToken::new();
        let mut supervisor = Supervisor::new(draining.clone());
        let healthy = start_healthy(&mut supervisor, LoopName::Alerts);
        supervisor.start(dispatcher("sms"), |_| async { panic!("a bug") });

        let error = supervisor.run().await.expect_err("the gateway must fail").to_string();

        assert!(error.starts_with("the dispatcher of `sms` has died: "), "{error}");
        assert!(error.contains("a bug"), "{error}");
        assert!(draining.is_cancelled());
        assert!(healthy.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn the_gateway_fails_with_the_error_of_the_first_loop_that_died() {
        let mut supervisor = Supervisor::new(CancellationToken::new());
        supervisor.start(dispatcher("mail"), |stop| async move {
            stop.cancelled().await;
            bail!("a consequence")
        });
        supervisor.start(dispatcher("sms"), |_| async { bail!("the cause") });

        let error = supervisor.run().await.expect_err("the gateway must fail");

        assert_eq!(error.to_string(), "the dispatcher of `sms` has died: the cause");
    }

    #[tokio::test(start_paused = true)]
    async fn one_loop_can_be_drained_and_started_again_while_the_others_run() {
        let draining = CancellationToken::new();
        let mut supervisor = Supervisor::new(draining.clone());
        let sms = start_healthy(&mut supervisor, dispatcher("sms"));
        let mail = start_healthy(&mut supervisor, dispatcher("mail"));

        supervisor.drain(&dispatcher("sms")).await;
        assert!(sms.is_cancelled());

        let new_sms = start_healthy(&mut supervisor, dispatcher("sms"));
        sleep(Duration::from_secs(60)).await;
        assert!(!new_sms.is_cancelled() && !mail.is_cancelled() && !draining.is_cancelled());

        draining.cancel();
        supervisor.run().await.unwrap();
        assert!(new_sms.is_cancelled() && mail.is_cancelled());
    }

    #[tokio::test(start_paused = true)]
    async fn a_loop_that_finishes_its_work_stops_no_other() {
        let draining = CancellationToken::new();
        let mut supervisor = Supervisor::new(draining.clone());
        supervisor.start(LoopName::Replan, |_| async { Ok(()) });
        let alerts = start_healthy(&mut supervisor, LoopName::Alerts);

        let supervising = tokio::spawn(supervisor.run());
        sleep(Duration::from_secs(60)).await;
        assert!(!supervising.is_finished() && !alerts.is_cancelled());

        draining.cancel();
        supervising.await.unwrap().unwrap();
    }
}
