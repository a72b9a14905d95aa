//! Starts the next step of one due notification, if there is room for it and its vendor takes it.

use std::collections::BTreeSet;

use super::{
    jobs::{StartedNotification, StartedStep},
    suppression::CheckedRecipients,
    turns::Demand,
    unit_of_work::{RecordOrigin, UnitOfWork},
};
use crate::{
    ledger::{
        byte_budget::Reservation,
        error::{LedgerError, Result},
        requests::ClaimRequest,
        store::Transaction,
        tables::{due::DueNotification, notifications::LockedRow},
    },
    model::{
        Input, Message, Permit, RefusalGroup, Seq, StopMark, UploadRoom, VendorControl, WorkKind,
    },
};

/// How many notifications a claim may look at without starting them.
const LOOK_AHEAD: usize = 512;
/// How many bytes of large messages a claim may read, to see whether their group is refused.
const GROUP_CHECK_BYTES: usize = 8 << 20;

/// One claim, while it is being filled.
pub(super) struct ClaimProgress<'c> {
    pub request: &'c ClaimRequest,
    /// The request's limit, lowered to what the vendor's control allows.
    limit: usize,
    permit: Permit,
    pub control: VendorControl,
    uploads: UploadRoom,
    /// The notifications that the claim has dealt with.
    pub seen: BTreeSet<Seq>,
    pub checked: CheckedRecipients,
    pub started: Vec<StartedNotification>,
    /// How many due notifications got no call, because they are suppressed or the vendor refuses their
    /// group.
    pub postponed: usize,
    /// Whether a notification did not fit. From then on, the claim takes only small ones.
    pub waits_for_room: bool,
    /// Whether the claim has reached a limit on bytes, and can take nothing more.
    is_full: bool,
    group_check_bytes: usize,
}

impl<'c> ClaimProgress<'c> {
    pub fn new(
        request: &'c ClaimRequest,
        limit: usize,
        permit: Permit,
        control: VendorControl,
    ) -> Self {
        Self {
            request,
            limit,
            permit,
            control,
            uploads: request.uploads,
            seen: BTreeSet::new(),
            checked: CheckedRecipients::new(),
            started: Vec::new(),
            postponed: 0,
            waits_for_room: false,
            is_full: false,
            group_check_bytes: 0,
        }
    }

    /// `None` once the claim is complete.
    pub fn demand(&self) -> Option<Demand> {
        let free = self.limit - self.started.len();
        let not_started = self.seen.len() - self.started.len();
        if free == 0 || not_started >= LOOK_AHEAD || self.is_full {
            return None;
        }
        // Read at least as many rows as were postponed, to get past a refused group quickly.
        Some(Demand { count: free.max(self.postponed), only_small: self.waits_for_room })
    }

    /// Finds room for the notification in the byte budget and in the vendor's uploads.
    fn reserve(&mut self, due: &DueNotification) -> Option<Reservation> {
        let size = due.row.extras.size;
        let mut uploads = self.uploads;
        // Once a large notification has not fitted, smaller ones must not overtake it for ever.
        if (due.is_small() || !self.waits_for_room)
            && uploads.take(size)
            && let Some(reservation) = self.request.budget.try_reserve(size)
        {
            return Some(reservation);
        }
        self.waits_for_room = true;
        self.is_full |= due.is_small();
        None
    }
}

impl UnitOfWork<'_> {
    /// Returns whether the notification has used up its tenant's turn. It has not if it must wait
    /// for room.
    pub async fn try_start(
        &mut self,
        transaction: &mut Transaction<'_>,
        progress: &mut ClaimProgress<'_>,
        due: DueNotification,
    ) -> Result<bool> {
        let seq = due.seq();
        let kind = progress.request.kind;
        if progress.seen.contains(&seq) {
            return Ok(false);
        }
        // A timer only changes its notification, so it needs no content and makes no job.
        if kind == WorkKind::Timers {
            progress.seen.insert(seq);
            return self.apply_claim(progress.request, due.row).map(|_| true);
        }
        let Some(reservation) = progress.reserve(&due) else { return Ok(false) };
        progress.seen.insert(seq);
        let message_and_groups = async {
            let message = due.message.transpose()?;
            let groups =
                self.refused_groups(transaction, progress, &due.row, message.as_ref()).await?;
            Ok((message, groups))
        };
        match message_and_groups.await {
            Ok((message, groups)) => self.start(progress, due.row, message, groups, reservation)?,
            Err(error @ LedgerError::Unreadable(_)) => transaction.set_aside(seq, &error).await?,
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Those of the notification's groups that the vendor is refusing.
    async fn refused_groups(
        &self,
        transaction: &mut Transaction<'_>,
        progress: &mut ClaimProgress<'_>,
        row: &LockedRow,
        message: Option<&Message>,
    ) -> Result<Vec<RefusalGroup>> {
        let request = progress.request;
        let holds = &progress.control.groups;
        if request.kind != WorkKind::Calls || holds.current(self.now).next().is_none() {
            return Ok(Vec::new());
        }
        let message =
            match (message, &self.records.get(&row.record.seq).map(|loaded| &loaded.origin)) {
                (Some(message), _) => message,
                (None, Some(RecordOrigin::New(content))) => &content.notification.message,
                (None, _) => {
                    progress.group_check_bytes += row.extras.size;
                    progress.is_full |= progress.group_check_bytes >= GROUP_CHECK_BYTES;
                    &transaction.bare_message(row.record.seq).await?
                }
            };
        Ok(holds.matching(|kind| request.renderer.group_name(kind, message), self.now))
    }

    /// Starts one notification's step, or postpones it if the vendor refuses one of its groups.
    fn start(
        &mut self,
        progress: &mut ClaimProgress,
        row: LockedRow,
        message: Option<Message>,
        refused_groups: Vec<RefusalGroup>,
        reservation: Reservation,
    ) -> Result<()> {
        let request = progress.request;
        let seq = row.record.seq;
        let size = row.extras.size;
        let policy = self.context.policies.of(&request.vendor);
        let now = self.now;
        let reservation = Some(reservation);
        if progress.permit == Permit::ProbeByRead {
            let step = StartedStep::ReadProbe;
            progress.started.push(StartedNotification {
                step,
                record: row.record,
                message,
                reservation,
            });
            return Ok(());
        }

        if self.is_stopped_by_suppression(progress, &row)? {
            progress.postponed += 1;
            return Ok(());
        }

        let holds = &mut progress.control.groups;
        for group in &refused_groups {
            if let Some(until) = holds.wait_until(group, seq, policy, now) {
                let vendor = request.vendor.clone();
                self.add_stored([row]);
                self.apply(seq, &Input::GroupRefused { vendor, kind: group.kind, until }, None)?;
                self.to_reindex.insert(seq);
                progress.postponed += 1;
                return Ok(());
            }
        }

        if self.apply_claim(request, row)? {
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
            progress.started.push(StartedNotification { step, record, message, reservation });
        }
        Ok(())
    }

    /// Tells the model who is suppressed. Returns whether that has left the notification with no call.
    fn is_stopped_by_suppression(
        &mut self,
        progress: &mut ClaimProgress,
        row: &LockedRow,
    ) -> Result<bool> {
        let seq = row.record.seq;
        let known = &row.record.delivery_state.recipients;
        let mut listed = progress.checked.remove(&seq).unwrap_or_default();
        let concerns_anyone = listed.iter().any(Option::is_some)
            || known.iter().any(|known| known.suppressed.is_some());
        if progress.request.kind != WorkKind::Calls || !concerns_anyone {
            return Ok(false);
        }
        listed.resize(known.len().max(1), None);
        self.add_stored([LockedRow { record: row.record.clone(), extras: row.extras.clone() }]);
        self.apply(seq, &Input::SuppressionChecked(listed), None)?;
        Ok(self.record(seq)?.delivery_state.stop_mark == Some(StopMark::Suppressed))
    }

    /// Tells the model that a worker has claimed the notification. Returns whether the model
    /// started a step for that worker.
    fn apply_claim(&mut self, request: &ClaimRequest, row: LockedRow) -> Result<bool> {
        let seq = row.record.seq;
        self.add_stored([row]);
        let input = Input::Claim(request.vendor.clone(), request.kind);
        let has_started = self.apply(seq, &input, None)?.started.is_some();
        if !has_started {
            self.to_reindex.insert(seq);
        }
        Ok(has_started)
    }
}
