//! The loop that works one lane of one vendor. Nothing in it is shared with another vendor's, so
//! a slow one holds up no other.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};

use super::{
    Gateway, Line,
    errands::{Done, EndedCall, Errands},
    streak::{Streak, WaveId},
};
use crate::{
    ledger::{
        Change, Changed, Claim, LeaseGuard, LedgerError, POLL, Task, Ticket, Work, Worked, poll_of,
    },
    model::{
        Conclusion, Evidence, Lane, Listed, NoEffect, Sign, State, Upload, UploadLimiter,
        UploadRoom, Verdict,
    },
};

const TIMERS_AT_ONCE: usize = 1000;
const CHECK_BACKS_AT_ONCE: usize = 256;
/// The wait after a claim that found every due row held by another gateway.
const YIELD: Duration = Duration::from_millis(10);
/// After the ledger was down, other gateways get this long to write the outcomes that they hold.
const HEAD_START: Duration = Duration::from_secs(1);
/// How long a stopping gateway keeps trying to record its last calls.
const LAST_WRITE_PATIENCE: Duration = Duration::from_secs(10);
/// An outage fails every call in the same way, and one line in this time says so.
const WARNING_GAP: Duration = Duration::from_secs(10);

pub async fn run(errands: Arc<Errands>, lane: Lane) -> anyhow::Result<()> {
    let slots = match lane {
        Lane::Calls | Lane::Looks => errands.line.vendor.concurrency,
        Lane::CheckBacks => CHECK_BACKS_AT_ONCE,
        Lane::Timers => TIMERS_AT_ONCE,
    };
    let (gateway, running, unrecorded) = (errands.gateway.clone(), JoinSet::new(), Vec::new());
    Worker {
        uploads: UploadLimiter::new(errands.line.vendor.policy.timeout),
        waits_for_uploads: false,
        leases: Vec::new(),
        is_failing: false,
        gateway,
        errands,
        lane,
        streak: Streak::new(slots),
        running,
        unrecorded,
        last_warning: None,
    }
    .run()
    .await
}

struct Worker {
    gateway: Arc<Gateway>,
    errands: Arc<Errands>,
    lane: Lane,
    streak: Streak,
    uploads: UploadLimiter,
    waits_for_uploads: bool,
    running: JoinSet<(Done, WaveId, Option<Upload>)>,
    /// Kept until it is committed. No claim commits before it does.
    unrecorded: Vec<Change>,
    /// Of the calls in `unrecorded`.
    leases: Vec<LeaseGuard>,
    /// Whether the latest write failed.
    is_failing: bool,
    last_warning: Option<Instant>,
}

impl Worker {
    async fn run(mut self) -> anyhow::Result<()> {
        let gateway = self.gateway.clone();
        while !gateway.draining.is_cancelled() {
            if self.unrecorded.is_empty() {
                let has_room = self.streak.free_slots(self.running.len()) > 0;
                tokio::select! {
                    biased;
                    () = gateway.draining.cancelled() => break,
                    Some(ended) = self.running.join_next() => self.take(ended?),
                    () = until_due(&gateway, &self.errands.line, self.lane, self.waits_for_uploads), if has_room => {}
                }
            }
            if let Err(error) = self.step().await? {
                if self.may_warn() {
                    let (vendor, kept) =
                        (self.errands.line.vendor.name.as_str(), self.unrecorded.len());
                    tracing::error!(vendor, kept, %error, "no call starts until the ledger can be written");
                }
                sleep(POLL).await;
                if self.lane == Lane::Timers {
                    gateway.draining.run_until_cancelled(let_outcomes_go_first(&gateway)).await;
                }
            }
        }
        self.drain().await
    }

    fn take(&mut self, (done, wave, upload): (Done, WaveId, Option<Upload>)) {
        let (change, began, call) = match done {
            Done::Read { passed } => return self.streak.signs.push(Sign::Read { passed }),
            Done::Row { change, began, call } => (change, began, call),
        };
        match &change.evidence {
            Evidence::CallEnded { report, .. } => {
                self.streak.end(wave, began, report);
                if let Some(EndedCall { lease, probes, took }) = call {
                    self.leases.push(lease);
                    self.streak.end_for_groups(probes, began, report);
                    if let Some(upload) = upload {
                        self.uploads.end(upload, report.verdict, took);
                    }
                }
            }
            // Only its reply was lost, so the call did work.
            Evidence::Looked { look, .. }
                if look.listing.iter().flatten().any(Listed::is_accepted) =>
            {
                self.streak.signs.push(Sign::Worked { began });
            }
            Evidence::Looked { look, .. } if look.status == Some(429) => {
                self.streak.signs.push(Sign::LookupThrottled(look.retry_after));
            }
            _ => {}
        }
        self.unrecorded.push(*change);
    }

    /// Records what has ended, and fills the free slots.
    async fn step(&mut self) -> anyhow::Result<Result<(), LedgerError>> {
        while let Some(ended) = self.running.try_join_next() {
            self.take(ended?);
        }
        // Outcomes usually share a commit with the next claim. They never wait for one that fails.
        if self.is_failing && !self.unrecorded.is_empty() {
            return Ok(self.commit(None).await);
        }
        let mut result = self.commit(Some(self.claim())).await;
        if result.is_err() && !self.unrecorded.is_empty() {
            result = self.commit(None).await;
        }
        Ok(result)
    }

    fn claim(&self) -> Claim {
        let vendor = &self.errands.line.vendor;
        let is_draining = self.gateway.draining.is_cancelled();
        Claim {
            vendor: vendor.name.clone(),
            lane: self.lane,
            limit: if is_draining { 0 } else { self.streak.free_slots(self.running.len()) },
            uploads: if self.lane == Lane::Calls {
                self.uploads.room()
            } else {
                UploadRoom::UNLIMITED
            },
            signs: self.streak.signs.clone(),
            compose: vendor.adapter.clone(),
        }
    }

    async fn commit(&mut self, claim: Option<Claim>) -> Result<(), LedgerError> {
        let has_claim = claim.is_some();
        let result =
            self.gateway.ledger.work(Work { changes: self.unrecorded.clone(), claim }).await;
        self.is_failing = result.is_err();
        let Worked { changed, tickets, passed_over, waits_for_uploads } = result?;
        if tickets.is_empty() && changed.is_empty() && passed_over == 0 {
            sleep(YIELD).await;
        }
        if has_claim {
            self.streak.signs.clear();
        }
        self.waits_for_uploads = waits_for_uploads && passed_over == 0;
        self.start(tickets);
        self.leases.clear();
        for (change, changed) in std::mem::take(&mut self.unrecorded).iter().zip(&changed) {
            match (changed, &change.evidence) {
                (Some(changed), evidence) => self.report(evidence, changed),
                (None, Evidence::CallEnded { number: call, report }) => {
                    let (seq, outcome) = (change.seq.0, report.verdict.reason());
                    tracing::error!(seq, call, %outcome, message_id = report.message_id, "a call ended, and its notification cannot be read to record that");
                    self.gateway.kept_outcomes.keep(change.clone());
                }
                (None, _) => {}
            }
        }
        Ok(())
    }

    fn start(&mut self, tickets: Vec<Ticket>) {
        let wave = match tickets.first() {
            Some(Ticket { record, task: Task::Call { .. }, .. }) => {
                self.streak.begin(tickets.len(), record.last_called_at())
            }
            _ => WaveId::default(),
        };
        let size = |ticket: &Ticket| match ticket.task {
            Task::Call { size, .. } => size,
            _ => 0,
        };
        let uploads = self.uploads.begin(&tickets.iter().map(size).collect::<Vec<_>>());
        for (ticket, upload) in tickets.into_iter().zip(uploads) {
            let errands = self.errands.clone();
            self.running.spawn(async move { (errands.run(ticket).await, wave, upload) });
        }
    }

    async fn drain(mut self) -> anyhow::Result<()> {
        if self.lane != Lane::Calls {
            // A question changes nothing, so it can be dropped and made again.
            return Ok(());
        }
        let mut failing_since = None;
        loop {
            if self.unrecorded.is_empty() {
                let Some(ended) = self.running.join_next().await else { return Ok(()) };
                self.take(ended.context("a call has died")?);
            }
            let Err(error) = self.step().await? else {
                failing_since = None;
                continue;
            };
            let since = *failing_since.get_or_insert_with(Instant::now);
            if since.elapsed() > LAST_WRITE_PATIENCE && self.running.is_empty() {
                let lost = self.unrecorded.len();
                bail!(
                    "{lost} calls could not be recorded, and will be UNKNOWN at the next start: {error}"
                );
            }
            sleep(POLL).await;
        }
    }

    fn report(&mut self, evidence: &Evidence, Changed { record, .. }: &Changed) {
        let (vendor, tenant, id) =
            (record.vendor.as_str(), record.tenant.as_str(), record.id.as_str());
        let (state, reason) = (record.state(), record.reason());
        let is_recheck = matches!(evidence, Evidence::Looked { look, .. } if look.is_complete);
        if state == State::Sent && record.facts.first_doubt.is_some() && !is_recheck {
            tracing::info!(vendor, tenant, id, %state, %reason, "doubt settled");
        }
        match evidence {
            Evidence::CallEnded { number: call, report } => {
                self.gateway.metrics.count_call(record, report.verdict);
                let (outcome, status) = (report.verdict.reason(), report.status);
                use NoEffect::{AccessRefused, ConnectionFailed, NotAllowed, Unsendable};
                match report.verdict {
                    Verdict::Doubt(_) => {
                        tracing::info!(vendor, tenant, id, call, %outcome, status, "call in doubt")
                    }
                    Verdict::NoEffect(
                        ConnectionFailed | AccessRefused | Unsendable | NotAllowed,
                    ) if self.may_warn() => {
                        tracing::warn!(vendor, tenant, id, %outcome, status, "calls are not getting through, and will be retried; `didsend show` has the cause");
                    }
                    _ => {
                        tracing::debug!(vendor, tenant, id, call, %outcome, status, %state, "call ended")
                    }
                }
            }
            Evidence::Looked { look, .. } => {
                self.gateway.metrics.count_lookup(record, &look.listing);
                let conclusion =
                    record.facts.inquiry.as_ref().and_then(|inquiry| inquiry.last_look);
                if matches!(conclusion, Some(Conclusion::Failed(_))) && self.may_warn() {
                    tracing::warn!(
                        vendor,
                        tenant,
                        id,
                        status = look.status,
                        "lookups are failing, so doubts stay; `didsend show` has the cause"
                    );
                }
            }
            _ => {}
        }
    }

    fn may_warn(&mut self) -> bool {
        let may = self.last_warning.is_none_or(|last| last.elapsed() >= WARNING_GAP);
        if may {
            self.last_warning = Some(Instant::now());
        }
        may
    }
}

/// While the ledger was down, leases have ended whose gateways hold the outcome.
async fn let_outcomes_go_first(gateway: &Gateway) {
    while gateway.ledger.probe().await.is_err() {
        sleep(POLL).await;
    }
    sleep(HEAD_START).await;
}

/// Only reads, so an idle gateway never takes the write lock.
async fn until_due(gateway: &Gateway, line: &Line, lane: Lane, waits_for_uploads: bool) {
    let (ledger, vendor) = (&gateway.ledger, &line.vendor.name);
    let (waker, poll) = (ledger.waker(vendor, lane), poll_of(lane));
    if waits_for_uploads {
        // The rows that are due cannot start, so only a new row is worth another claim.
        drop(timeout(poll, waker.notified()).await);
    }
    loop {
        let wait = match ledger.next_due(vendor, lane).await {
            Ok(due) => due.map_or(poll, |due| due.min(poll)),
            // The write that follows will report it.
            Err(_) => return sleep(POLL).await,
        };
        if wait.is_zero() {
            return;
        }
        tokio::select! {
            biased;
            () = waker.notified() => {}
            () = sleep(wait) => {}
        }
    }
}
