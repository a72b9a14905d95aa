//! Tells a worker when a claim is worth making. It only reads, so an idle gateway never takes the
//! ledger's write lock.

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::{
    ledger::{Ledger, POLL_INTERVAL, WorkResult, poll_interval},
    model::{VendorName, WorkKind},
};

pub struct DueWatch {
    ledger: Ledger,
    vendor: VendorName,
    kind: WorkKind,
    waker: Arc<Notify>,
    /// The latest claim found that nothing is due before this, so the ledger need not be asked.
    nothing_due_until: Option<Instant>,
    /// Whether work may have become due since the latest claim began.
    woken_since_claim: bool,
    /// Whether the only due notifications must wait until fewer bytes are in flight.
    waits_for_room: bool,
}

impl DueWatch {
    pub fn new(ledger: Ledger, vendor: VendorName, kind: WorkKind) -> Self {
        let waker = ledger.waker(&vendor, kind);
        Self {
            ledger,
            vendor,
            kind,
            waker,
            nothing_due_until: None,
            woken_since_claim: false,
            waits_for_room: false,
        }
    }

    pub fn learn_from(&mut self, result: &WorkResult) {
        self.waits_for_room = result.waits_for_room && result.passed_over == 0;
        if !std::mem::take(&mut self.woken_since_claim) && result.nothing_due_until.is_some() {
            self.nothing_due_until = result.nothing_due_until;
        }
    }

    /// Call this just before a claim. Returns whether anything may be due.
    pub fn begin_claim(&mut self) -> bool {
        self.woken_since_claim = false;
        if self.waker.notified().now_or_never().is_some() {
            self.nothing_due_until = None;
        }
        self.nothing_due_until.is_none_or(|until| Instant::now() >= until)
    }

    /// It is safe to cancel.
    pub async fn until_due(&mut self) {
        let poll = poll_interval(self.kind);
        if let Some(until) = self.nothing_due_until {
            self.sleep_until_woken(until).await;
            self.nothing_due_until = None;
        } else if self.waits_for_room {
            // The notifications that are due cannot start, so only a new one is worth another
            // claim.
            self.sleep_until_woken(Instant::now() + poll).await;
        }
        loop {
            let wait = match self.ledger.next_due(&self.vendor, self.kind).await {
                Ok(due) => due.map_or(poll, |due| due.min(poll)),
                // The claim that follows will fail too, and report the error.
                Err(_) => return sleep(POLL_INTERVAL).await,
            };
            if wait.is_zero() {
                self.woken_since_claim = true;
                return;
            }
            self.sleep_until_woken(Instant::now() + wait).await;
        }
    }

    async fn sleep_until_woken(&mut self, at_latest: Instant) {
        self.woken_since_claim |= timeout_at(at_latest, self.waker.notified()).await.is_ok();
    }
}
