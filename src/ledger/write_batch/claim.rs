//! Claims due notifications, as far as each vendor's control allows.
//!
//! `model::claim_planner` decides which notifications a worker may claim.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    jobs::{StartedNotification, StartedStep},
    unit_of_work::UnitOfWork,
};
use crate::{
    ledger::{
        error::Result,
        requests::{ClaimRequest, WorkRequest, WorkResult},
        store::Transaction,
        tables::{
            due::{DueNotification, SizeLimit},
            notifications::Content,
        },
    },
    model::{
        HealthSignal, Input, Permit, Record, Seq, UploadRoom, VendorControl, VendorControls,
        WorkKind, claim_planner::ClaimPlanner,
    },
};

/// How many more notifications a claim reads after it has had to pass some over.
const LOOK_AHEAD: usize = 512;

/// One claim, while it is being filled.
struct ClaimProgress<'c> {
    request: &'c ClaimRequest,
    /// The request's limit, lowered to what the vendor's control allows.
    limit: usize,
    permit: Permit,
    control: VendorControl,
    uploads: UploadRoom,
    /// The notifications that the claim has dealt with. The database still lists them as due,
    /// because a batch writes only at its end.
    seen: BTreeSet<Seq>,
    started: Vec<StartedNotification>,
    /// How many due notifications were postponed because the vendor refuses their group.
    postponed: usize,
    waits_for_uploads: bool,
}

impl UnitOfWork<'_> {
    /// Reads every vendor control, locks those that this batch can change, and gives them the
    /// workers' health signals. Returns the locked controls as they were before those signals.
    pub async fn load_vendor_controls(
        &mut self,
        transaction: &mut Transaction<'_>,
        work: &[WorkRequest],
    ) -> Result<VendorControls> {
        let claims = || {
            work.iter()
                .flat_map(|request| &request.claim)
                .filter(|claim| matches!(claim.kind, WorkKind::Calls | WorkKind::Lookups))
        };
        if claims().next().is_none() {
            return Ok(VendorControls::new());
        }
        (self.controls, self.send_blocks) = transaction.controls_and_send_blocks().await?;
        let to_lock: BTreeSet<_> = claims()
            .filter(|claim| self.can_change_control(claim))
            .map(|claim| &claim.vendor)
            .collect();
        let locked = transaction.lock_shared::<VendorControl>(to_lock).await?;
        self.controls.extend(locked.clone());
        for claim in claims().filter(|claim| locked.contains_key(&claim.vendor)) {
            let policy = self.context.policies.of(&claim.vendor);
            let control = self.controls.entry(claim.vendor.clone()).or_default();
            control.groups.forget_unused(self.now);
            for signal in &claim.health_signals {
                control.record(signal.clone(), policy, self.now);
            }
        }
        Ok(locked)
    }

    /// The control of a healthy vendor with no rate limit is not locked, so that no gateway waits
    /// for another.
    fn can_change_control(&self, claim: &ClaimRequest) -> bool {
        let is_bad_news = |signal: &HealthSignal| !matches!(signal, HealthSignal::Worked { .. });
        self.context.policies.of(&claim.vendor).rate.is_some()
            || self.controls.get(&claim.vendor).is_some_and(|control| !control.is_healthy())
            || claim.health_signals.iter().any(is_bad_news)
    }

    /// Starts the next step of some due notifications, and adds their jobs to `result`.
    pub async fn claim(
        &mut self,
        transaction: &mut Transaction<'_>,
        request: &ClaimRequest,
        result: &mut WorkResult,
    ) -> Result<()> {
        let vendor = &request.vendor;
        let kind = request.kind;
        let now = self.now;
        let policies = &*self.context.policies;
        let policy = policies.of(vendor);
        let control = self.controls.get(vendor).cloned().unwrap_or_default();
        let limit = request.limit.min(control.allowance(kind, policy, now));
        if limit == 0 || !self.may_claim {
            return Ok(());
        }
        let planner = ClaimPlanner { policies, controls: &self.controls, now };
        let probe_query = planner.probe_query(vendor, kind);
        let queries = planner.queries(vendor, kind);
        let set_aside_before = transaction.rows_set_aside.len();
        let mut progress = ClaimProgress {
            request,
            limit,
            permit: planner.permit(vendor, kind),
            control,
            uploads: request.uploads,
            seen: BTreeSet::new(),
            started: Vec::new(),
            postponed: 0,
            waits_for_uploads: false,
        };

        let mut due = transaction.lock_due(probe_query.as_slice(), SizeLimit::Any, limit).await?;
        if due.is_empty() {
            due = transaction.lock_due(&queries, SizeLimit::Any, limit).await?;
        }
        self.start_due(transaction, &mut progress, due).await?;

        // Notifications that must wait should not keep the free slots from those behind them.
        let has_postponed = progress.postponed > 0;
        if progress.started.len() < limit && (has_postponed || progress.waits_for_uploads) {
            let size_limit =
                if progress.waits_for_uploads { SizeLimit::Small } else { SizeLimit::Any };
            let count = if has_postponed { limit + LOOK_AHEAD } else { limit };
            let due = transaction.lock_due(&queries, size_limit, count).await?;
            self.start_due(transaction, &mut progress, due).await?;
        }

        let ClaimProgress { mut control, mut started, postponed, waits_for_uploads, .. } = progress;
        match kind {
            WorkKind::Calls => control.start_calls(started.len(), policy, now),
            WorkKind::Lookups => {
                let not_before = control.reserve_lookups(started.len(), policy, now);
                for lookup in &mut started {
                    lookup.step = StartedStep::Lookup { not_before };
                }
            }
            WorkKind::CheckBacks | WorkKind::Timers => {}
        }
        self.controls.insert(vendor.clone(), control);

        let set_aside = transaction.rows_set_aside.len() - set_aside_before;
        result.passed_over = postponed + set_aside;
        result.waits_for_uploads = waits_for_uploads && started.len() < limit;
        for notification in started {
            result.jobs.push(self.create_job(notification, Some(&*request.renderer)));
        }
        Ok(())
    }

    async fn start_due(
        &mut self,
        transaction: &mut Transaction<'_>,
        progress: &mut ClaimProgress<'_>,
        mut due: Vec<DueNotification>,
    ) -> Result<()> {
        let request = progress.request;
        // A timer only changes its notification, so it needs no content and makes no job.
        if request.kind == WorkKind::Timers {
            for notification in due {
                self.apply_claim(request, notification.record)?;
            }
            return Ok(());
        }
        if request.kind == WorkKind::Calls {
            due = transaction.replace_blocked(&self.send_blocks, due).await?;
        }
        due.retain(|notification| !progress.seen.contains(&notification.record.seq));
        let due = self.as_many_as_fit(progress, due);

        let fingerprint = self.context.policies.of(&request.vendor).identity.fingerprint;
        let wanted: Vec<_> =
            due.iter().map(|notification| (notification.record.seq, fingerprint)).collect();
        let mut contents = transaction.contents(&wanted).await?;
        for notification in due {
            if progress.started.len() == progress.limit {
                break;
            }
            let seq = notification.record.seq;
            progress.seen.insert(seq);
            match contents.take(&notification.record, fingerprint) {
                Ok(content) => self.start_one(progress, notification, content)?,
                Err(error) => transaction.set_aside(seq, &error).await?,
            }
        }
        Ok(())
    }

    /// Keeps the notifications that fit in the transaction's bytes and in the vendor's room for
    /// uploads. The limit on bytes always lets one through, so that no claim starves.
    fn as_many_as_fit(
        &mut self,
        progress: &mut ClaimProgress,
        due: Vec<DueNotification>,
    ) -> Vec<DueNotification> {
        let mut uploads = progress.uploads;
        let mut fitting = Vec::new();
        for notification in due {
            if self.claim_bytes_left == 0 && !fitting.is_empty() {
                break;
            }
            if uploads.take(notification.size) {
                self.claim_bytes_left = self.claim_bytes_left.saturating_sub(notification.size);
                fitting.push(notification);
            } else {
                progress.waits_for_uploads = true;
            }
        }
        fitting
    }

    /// Starts one notification's step, or postpones it if the vendor refuses one of its groups.
    fn start_one(
        &mut self,
        progress: &mut ClaimProgress,
        due: DueNotification,
        content: Content,
    ) -> Result<()> {
        let request = progress.request;
        let DueNotification { record, size } = due;
        let seq = record.seq;
        let policy = self.context.policies.of(&request.vendor);
        let now = self.now;
        if progress.permit == Permit::ProbeByRead {
            progress.started.push(StartedNotification {
                step: StartedStep::ReadProbe,
                record,
                content,
            });
            return Ok(());
        }

        let holds = &mut progress.control.groups;
        let refused_groups = if request.kind == WorkKind::Calls {
            holds.matching(|kind| request.renderer.group_name(kind, &content.message), now)
        } else {
            Vec::new()
        };
        for group in &refused_groups {
            if let Some(until) = holds.wait_until(group, seq, policy, now) {
                let vendor = request.vendor.clone();
                self.add_stored([record]);
                self.apply(seq, &Input::GroupRefused { vendor, kind: group.kind, until }, None)?;
                self.to_reindex.insert(seq);
                progress.postponed += 1;
                return Ok(());
            }
        }

        if self.apply_claim(request, record)? {
            for group in &refused_groups {
                holds.start_probe(group, policy, now);
            }
            progress.uploads.take(size);
            let step = match request.kind {
                WorkKind::Calls => StartedStep::Call { size, tested_groups: refused_groups },
                WorkKind::Lookups => StartedStep::Lookup { not_before: now },
                // A timer is finished by its claim, so it never gets this far.
                WorkKind::CheckBacks | WorkKind::Timers => StartedStep::CheckBack,
            };
            let record = self.record(seq)?.clone();
            progress.started.push(StartedNotification { step, record, content });
        }
        Ok(())
    }

    /// Tells the model that a worker has claimed the notification. Returns whether the model
    /// started a step for that worker.
    fn apply_claim(&mut self, request: &ClaimRequest, record: Arc<Record>) -> Result<bool> {
        let seq = record.seq;
        self.add_stored([record]);
        let input = Input::Claim(request.vendor.clone(), request.kind);
        let has_started = self.apply(seq, &input, None)?.started.is_some();
        if !has_started {
            self.to_reindex.insert(seq);
        }
        Ok(has_started)
    }
}
