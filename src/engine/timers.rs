//! The steps that need only the passage of time: a lease lapses, or a notification expires or is
//! given up. The ledger applies each step while it claims the notification, so no job follows.

use std::{convert::Infallible, time::Duration};

use tokio::{task::JoinSet, time::sleep};

use super::worker::{JobHandler, Unrecorded, WarningLimiter};
use crate::{
    ledger::{Change, ClaimedJob, Ledger, POLL_INTERVAL},
    model::{Record, WorkKind},
};

const STEPS_PER_CLAIM: usize = 512;
/// After the ledger was down, other gateways get this long to write the verdicts that they hold.
const HEAD_START: Duration = Duration::from_secs(1);

/// Has the ledger apply the timed steps of one vendor's notifications.
pub struct Timers {
    ledger: Ledger,
}

impl Timers {
    pub fn new(ledger: Ledger) -> Self {
        Self { ledger }
    }
}

impl JobHandler for Timers {
    const KIND: WorkKind = WorkKind::Timers;

    type Output = Infallible;

    fn free_slots(&self, _running: usize) -> usize {
        STEPS_PER_CLAIM
    }

    fn start(&mut self, jobs: Vec<ClaimedJob>, _: &mut JoinSet<Infallible>) {
        debug_assert!(jobs.is_empty(), "a claim for timers gives no jobs");
    }

    fn finish(&mut self, output: Infallible, _: &mut Unrecorded) {
        match output {}
    }

    fn report(&self, _: &Change, _: Option<&Record>, _: &mut WarningLimiter) {}

    /// Leases run out while the ledger is down, although their gateways know how the calls ended.
    /// Lapsing those leases at once would put the calls in doubt for no reason.
    async fn after_failed_write(&self) {
        while self.ledger.check_writable().await.is_err() {
            sleep(POLL_INTERVAL).await;
        }
        sleep(HEAD_START).await;
    }
}
