//! The loop that the dispatcher, the reconciler, the check-backs and the timers share.
//!
//! A worker serves one kind of work for one vendor. It claims as many due notifications as it has
//! free slots, runs a job for each, and records the results in the same commit as its next claim.
//! Workers share no slots, so a slow vendor holds up no other. A [`JobHandler`] supplies what
//! differs between the kinds of work.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, bail};
use futures_util::future::OptionFuture;
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use super::due_watch::DueWatch;
use crate::{
    ledger::{
        BudgetShare, Change, ClaimRequest, ClaimedJob, Content, LeaseGuard, Ledger, LedgerError,
        POLL_INTERVAL, StandingClaim, WorkRequest, WorkResult,
    },
    model::{HealthSignal, Input, Message, Record, State, UploadRoom, WorkKind},
    providers::VendorConfig,
};

/// The wait after a commit that achieved nothing, as when another gateway has locked every due row.
const EMPTY_CLAIM_WAIT: Duration = Duration::from_millis(10);
/// How long a draining worker keeps trying to record its last calls.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// An outage fails every call in the same way, so a worker logs one warning in this time.
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// What a worker does with the notifications that it claims.
pub trait JobHandler {
    const KIND: WorkKind;

    /// Whether a gateway that stops waits for the running jobs and records them. Otherwise they are
    /// dropped, which is safe only for a job that can always be done again, such as a lookup.
    const FINISHES_JOBS_ON_DRAIN: bool = false;

    /// What a job returns.
    type Output: Send + 'static;

    /// How many jobs the next claim may start while `running` jobs are under way.
    fn free_slots(&self, running: usize) -> usize;

    /// How many bytes of large messages the next claim may take.
    fn upload_room(&self) -> UploadRoom {
        UploadRoom::UNLIMITED
    }

    /// Spawns a task for each job of one claim.
    fn start(&mut self, jobs: Vec<ClaimedJob>, running: &mut JoinSet<Self::Output>);

    /// Turns the output of a job into what the worker must write to the ledger.
    fn finish(&mut self, output: Self::Output, unrecorded: &mut Unrecorded);

    /// Logs and counts a change that has been committed. `record` is the notification after the
    /// change, or `None` if it has been removed or cannot be read.
    fn report(&self, change: &Change, record: Option<&Record>, warnings: &mut WarningLimiter);

    /// Delays the next claim after a write to the ledger has failed.
    fn after_failed_write(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

/// The results of finished jobs. They are kept until they are committed, and no claim commits
/// before they do.
#[derive(Default)]
pub struct Unrecorded {
    pub changes: Vec<Change>,
    /// The leases of the calls in `changes`, which must not lapse before those calls are recorded.
    pub leases: Vec<LeaseGuard>,
    /// What the jobs have shown of the vendor's health. The next claim carries it to the ledger.
    pub health_signals: Vec<HealthSignal>,
}

/// What a worker needs so that a reload can replace it.
#[derive(Clone)]
pub struct ReloadSignals {
    /// A reload waits until every worker has dropped this.
    pub held_while_claiming: watch::Receiver<()>,
    pub gateway_draining: CancellationToken,
}

pub struct Worker<H: JobHandler> {
    handler: H,
    ledger: Ledger,
    vendor: Arc<VendorConfig>,
    stop: CancellationToken,
    running: JoinSet<H::Output>,
    unrecorded: Unrecorded,
    due_watch: DueWatch,
    budget: BudgetShare,
    last_write_failed: bool,
    /// Whether the latest claim needed the vendor's lock. A standing claim would then start nothing.
    needs_vendor_lock: bool,
    warnings: WarningLimiter,
}

impl<H: JobHandler> Worker<H> {
    pub fn new(
        handler: H,
        ledger: Ledger,
        vendor: Arc<VendorConfig>,
        stop: CancellationToken,
    ) -> Self {
        Self {
            due_watch: DueWatch::new(ledger.clone(), vendor.name.clone(), H::KIND),
            budget: ledger.worker_budget(),
            handler,
            ledger,
            vendor,
            stop,
            running: JoinSet::new(),
            unrecorded: Unrecorded::default(),
            last_write_failed: false,
            needs_vendor_lock: false,
            warnings: WarningLimiter::default(),
        }
    }

    /// Works until `stop` is cancelled. Fails if a job panics, or if the last calls cannot be
    /// recorded.
    pub async fn run(mut self, signals: ReloadSignals) -> anyhow::Result<()> {
        while !self.stop.is_cancelled() {
            let should_commit = !self.unrecorded.changes.is_empty() || self.wait().await?;
            if should_commit {
                self.collect_finished_jobs()?;
                if let Err(error) = self.record_and_claim().await {
                    self.back_off(&error).await;
                }
            }
        }
        drop(signals.held_while_claiming);
        if H::FINISHES_JOBS_ON_DRAIN {
            self.drain(&signals.gateway_draining).await?;
        } else {
            // After a reload there is time to finish. A dropped job would wait for its timeout.
            let draining = &signals.gateway_draining;
            draining.run_until_cancelled(self.drain(draining)).await.transpose()?;
        }
        Ok(())
    }

    /// Waits for the running jobs, and records each of them. A worker that a reload has replaced
    /// keeps trying for as long as the gateway runs.
    async fn drain(&mut self, gateway_draining: &CancellationToken) -> anyhow::Result<()> {
        let mut failing_since = None;
        loop {
            if self.unrecorded.changes.is_empty() {
                let Some(output) = self.running.join_next().await else { return Ok(()) };
                self.handler.finish(output.context("a call has died")?, &mut self.unrecorded);
            }
            self.collect_finished_jobs()?;
            let Err(error) = self.record_and_claim().await else {
                failing_since = None;
                continue;
            };
            let since = *failing_since.get_or_insert_with(Instant::now);
            if since.elapsed() > LAST_WRITE_TIMEOUT
                && self.running.is_empty()
                && gateway_draining.is_cancelled()
            {
                let lost = self.unrecorded.changes.len();
                bail!(
                    "{lost} calls could not be recorded, and will be UNKNOWN at the next start: {error}"
                );
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Fails if a job has panicked.
    fn collect_finished_jobs(&mut self) -> anyhow::Result<()> {
        while let Some(output) = self.running.try_join_next() {
            self.handler.finish(output?, &mut self.unrecorded);
        }
        Ok(())
    }

    /// Records the finished jobs and fills the free slots, usually in one commit. The claim may be
    /// what makes that commit fail, so after a failure the results are written without a claim.
    async fn record_and_claim(&mut self) -> Result<(), LedgerError> {
        let has_results = !self.unrecorded.changes.is_empty();
        if self.last_write_failed && has_results {
            return self.commit(None).await;
        }
        // A claim for nothing still delivers the health signals.
        let claims_nothing = self.stop.is_cancelled() || !self.due_watch.begin_claim();
        let limit = if claims_nothing { 0 } else { self.handler.free_slots(self.running.len()) };
        let result = self.commit(Some(self.claim_request(limit))).await;
        if result.is_err() && has_results {
            return self.commit(None).await;
        }
        result
    }

    /// Waits until a job ends, work is due, or a standing claim is made. Returns whether there is
    /// anything to commit.
    async fn wait(&mut self) -> anyhow::Result<bool> {
        let free_slots = self.handler.free_slots(self.running.len());
        // Intake must never wait for the lock on the vendor's control.
        let may_stand = H::KIND == WorkKind::Calls
            && free_slots > 0
            && self.vendor.policy.rate.is_none()
            && !self.needs_vendor_lock
            && self.unrecorded.health_signals.is_empty()
            && !self.last_write_failed;
        let mut standing =
            may_stand.then(|| self.ledger.leave_claim(self.claim_request(free_slots)));
        let mut claimed = None;
        let mut output = None;
        // Biased, because a fair select draws a random number that the simulator cannot seed.
        let should_commit = tokio::select! {
            biased;
            () = self.stop.cancelled() => false,
            Some(result) = OptionFuture::from(standing.as_mut().map(StandingClaim::result)) => {
                claimed = result;
                standing = None;
                false
            }
            Some(ended) = self.running.join_next() => {
                output = Some(ended);
                true
            }
            () = self.due_watch.until_due(), if free_slots > 0 => true,
        };
        if let Some(standing) = standing {
            claimed = standing.withdraw().await;
        }
        match claimed {
            Some(Ok(result)) => self.start_claimed(result),
            // The next commit reports the error, if it lasts.
            Some(Err(_)) => self.last_write_failed = true,
            None => {}
        }
        if let Some(output) = output {
            self.handler.finish(output?, &mut self.unrecorded);
        }
        Ok(should_commit)
    }

    async fn back_off(&mut self, error: &LedgerError) {
        if self.warnings.allow() {
            let vendor = self.vendor.name.as_str();
            let kept = self.unrecorded.changes.len();
            tracing::error!(vendor, kept, %error, "no call starts until the ledger can be written");
        }
        sleep(POLL_INTERVAL).await;
        self.stop.run_until_cancelled(self.handler.after_failed_write()).await;
    }

    fn claim_request(&self, limit: usize) -> ClaimRequest {
        ClaimRequest {
            vendor: self.vendor.name.clone(),
            kind: H::KIND,
            limit,
            uploads: self.handler.upload_room(),
            budget: self.budget.clone(),
            health_signals: self.unrecorded.health_signals.clone(),
            renderer: self.vendor.adapter.clone(),
            is_standing: false,
        }
    }

    /// Writes the unrecorded results with the claim, if any, and starts the jobs that were claimed.
    async fn commit(&mut self, claim: Option<ClaimRequest>) -> Result<(), LedgerError> {
        let has_claim = claim.is_some();
        let request = WorkRequest { changes: self.unrecorded.changes.clone(), claim };
        let result = self.ledger.work(request).await;
        self.last_write_failed = result.is_err();
        let mut result = result?;
        let changed = std::mem::take(&mut result.changed);
        if result.jobs.is_empty() && changed.is_empty() && result.passed_over == 0 {
            sleep(EMPTY_CLAIM_WAIT).await;
        }
        if has_claim {
            self.unrecorded.health_signals.clear();
        }
        self.start_claimed(result);
        self.unrecorded.leases.clear();
        let recorded = std::mem::take(&mut self.unrecorded.changes);
        for (change, result) in recorded.iter().zip(&changed) {
            let record = result.as_ref().map(|result| &*result.record);
            self.handler.report(change, record, &mut self.warnings);
        }
        Ok(())
    }

    fn start_claimed(&mut self, result: WorkResult) {
        self.needs_vendor_lock = result.needs_vendor_lock;
        self.due_watch.learn_from(&result);
        self.handler.start(result.jobs, &mut self.running);
    }
}

/// Lowers a number of free slots to what one claim should take. A busy worker claims half of its
/// slots at a time, so that the jobs of one half run while the other half is being committed.
pub fn claim_size(free_slots: usize, concurrency: usize) -> usize {
    // A smaller commit than this would cost more than the overlap gains.
    const WORTH_A_COMMIT: usize = 64;
    free_slots.min(concurrency.div_ceil(2).max(WORTH_A_COMMIT))
}

/// The message for a lookup, from the claim if that read it. The error is the change to record in
/// place of the lookup.
pub async fn message_to_look_up(
    ledger: &Ledger,
    record: &Record,
    content: Option<Content>,
) -> Result<Message, Box<Change>> {
    if let Some(content) = content {
        return Ok(content.message);
    }
    let failed = |error| Change::new(record.seq, Input::TimePassed).after_failed_read(error).into();
    ledger.bare_message(record.seq).await.map_err(failed)
}

/// Lets a worker log at most one warning in each `WARNING_INTERVAL`.
#[derive(Default)]
pub struct WarningLimiter {
    last_warning: Option<Instant>,
}

impl WarningLimiter {
    /// Returns whether a warning may be logged now, and if so assumes that it is.
    pub fn allow(&mut self) -> bool {
        if self.last_warning.is_some_and(|last| last.elapsed() < WARNING_INTERVAL) {
            return false;
        }
        self.last_warning = Some(Instant::now());
        true
    }
}

/// Logs that a notification is SENT, if it was in doubt before.
pub fn log_if_doubt_resolved(record: &Record) {
    let state = record.state();
    if state == State::Sent && record.delivery_state.first_doubt.is_some() {
        tracing::info!(
            vendor = record.vendor.as_str(),
            tenant = record.tenant.as_str(),
            id = record.id.as_str(),
            %state,
            reason = %record.reason(),
            "doubt settled"
        );
    }
}
