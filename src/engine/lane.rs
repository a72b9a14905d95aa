//! The loop that works one lane of one vendor. Nothing in it is shared with another vendor's, so
//! a slow one holds up no other.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep},
};

use super::{
    Gateway, Line, Pacer,
    check_back::Producers,
    streak::{Streak, WaveId},
};
use crate::{
    ledger::{Change, Changed, Claim, LedgerError, POLL, Task, Ticket, Work, poll_of},
    model::{Conclusion, Evidence, Lane, Listed, NoEffect, Sign, State, Time, Verdict},
};

const TIMERS_AT_ONCE: usize = 1000;
const CHECK_BACKS_AT_ONCE: usize = 256;
/// The wait after a claim that found every due row held by another gateway.
const YIELD: Duration = Duration::from_millis(10);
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

/// What it takes to act on one vendor's tickets.
pub struct Errands {
    pub gateway: Arc<Gateway>,
    pub line: Line,
    pub producers: Arc<Producers>,
}

enum Done {
    /// `began` is when the row's latest call did.
    Row {
        change: Box<Change>,
        wave: WaveId,
        began: Time,
    },
    Read {
        passed: bool,
    },
}

impl Errands {
    async fn run(self: Arc<Self>, ticket: Ticket, wave: WaveId) -> Done {
        let (Gateway { config, ledger, .. }, Ticket { record, message, task }) =
            (&*self.gateway, ticket);
        // Boxed, or each task would be as large as the largest errand, and be copied several times.
        let change = match task {
            Task::Call { request, deadline } => {
                Box::pin(self.line.call(&record, &message, request, deadline)).await
            }
            Task::Look { began, wait } => {
                let pacer = Pacer::booked(ledger, wait);
                Box::pin(self.line.look(pacer, &record, &message, began, None)).await
            }
            Task::CheckBack => Box::pin(self.producers.ask(config, &record)).await,
            Task::Read => {
                let passed = Box::pin(self.line.answers(&record, &message, ledger.now())).await;
                return Done::Read { passed };
            }
        };
        Done::Row { change: change.into(), wave, began: record.last_called_at() }
    }
}

struct Worker {
    gateway: Arc<Gateway>,
    errands: Arc<Errands>,
    lane: Lane,
    streak: Streak,
    running: JoinSet<Done>,
    /// Kept until it is committed. A claim only ever commits together with it.
    unrecorded: Vec<Change>,
    last_warning: Option<Instant>,
}

impl Worker {
    async fn run(mut self) -> anyhow::Result<()> {
        let gateway = self.gateway.clone();
        if self.lane == Lane::Calls {
            // If this fails, the next probe only comes at its usual time.
            drop(gateway.ledger.probe_soon(&self.errands.line.vendor.name).await);
        }
        while !gateway.draining.is_cancelled() {
            if self.unrecorded.is_empty() {
                let has_room = self.streak.free_slots(self.running.len()) > 0;
                tokio::select! {
                    biased;
                    () = gateway.draining.cancelled() => break,
                    Some(ended) = self.running.join_next() => self.take(ended?),
                    () = until_due(&gateway, &self.errands.line, self.lane), if has_room => {}
                }
            }
            if let Err(error) = self.step().await? {
                if self.may_warn() {
                    let (vendor, kept) =
                        (self.errands.line.vendor.name.as_str(), self.unrecorded.len());
                    tracing::error!(vendor, kept, %error, "no call starts until the ledger can be written");
                }
                sleep(POLL).await;
            }
        }
        self.drain().await
    }

    fn take(&mut self, done: Done) {
        let (change, wave, began) = match done {
            Done::Read { passed } => return self.streak.signs.push(Sign::Read { passed }),
            Done::Row { change, wave, began } => (change, wave, began),
        };
        match &change.evidence {
            Evidence::CallEnded { report, .. } => self.streak.end(wave, began, report),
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
        let vendor = &self.errands.line.vendor;
        let is_draining = self.gateway.draining.is_cancelled();
        let claim = Some(Claim {
            vendor: vendor.name.clone(),
            lane: self.lane,
            limit: if is_draining { 0 } else { self.streak.free_slots(self.running.len()) },
            signs: self.streak.signs.clone(),
            compose: vendor.adapter.clone(),
        });
        let worked = match self
            .gateway
            .ledger
            .work(Work { changes: self.unrecorded.clone(), claim })
            .await
        {
            Ok(worked) => worked,
            Err(error) => return Ok(Err(error)),
        };
        if worked.tickets.is_empty() && worked.changed.is_empty() {
            sleep(YIELD).await;
        }
        self.streak.signs.clear();
        let wave = match worked.tickets.first() {
            Some(Ticket { record, task: Task::Call { .. }, .. }) => {
                self.streak.begin(worked.tickets.len(), record.last_called_at())
            }
            _ => WaveId::default(),
        };
        for ticket in worked.tickets {
            self.running.spawn(self.errands.clone().run(ticket, wave));
        }
        for (change, changed) in std::mem::take(&mut self.unrecorded).iter().zip(&worked.changed) {
            changed.iter().for_each(|changed| self.report(&change.evidence, changed));
        }
        Ok(Ok(()))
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
        if state == State::Sent && record.facts.first_doubt.is_some() {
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

/// Only reads, so an idle gateway never takes the write lock.
async fn until_due(gateway: &Gateway, line: &Line, lane: Lane) {
    let (ledger, vendor) = (&gateway.ledger, &line.vendor.name);
    let (waker, poll) = (ledger.waker(vendor, lane), poll_of(lane));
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
