//! The steps of a write batch, from taking its locks to storing its changes.

use std::collections::BTreeSet;

use super::{
    context::WriteContext,
    intake_limits::IntakeLimits,
    orders::{ordering_key_of, ordering_keys_to_lock},
    unit_of_work::UnitOfWork,
};
use crate::{
    ledger::{
        error::Result,
        polling::poll_interval,
        requests::{Admission, EncodedAdmission, WorkRequest, WorkResult},
        store::Transaction,
        tables::{
            batch_context::BatchContext, pending_writes::PendingWrites,
            shared_state::shared_state_updates,
        },
    },
    model::{
        Policies, Time, VendorControls, VendorName, WorkKind, claim_planner::possible_claimants,
    },
};

/// The requests that share one commit.
#[derive(Default)]
pub(in crate::ledger) struct WriteBatch {
    /// One list for each caller.
    pub admissions: Vec<Vec<EncodedAdmission>>,
    pub work: Vec<WorkRequest>,
    /// Whether a caller wants to know that a write can be committed.
    pub checks_writable: bool,
}

/// The answers, in the order of the requests. They are true only once the transaction has
/// committed.
pub(in crate::ledger) struct BatchResult {
    pub admissions: Vec<Vec<Admission>>,
    pub work: Vec<WorkResult>,
    pub breaker_changes: Vec<BreakerChange>,
    /// The workers that have a new step to take before their next poll.
    pub wakeups: Vec<(VendorName, WorkKind)>,
    pub wrote_history: bool,
}

/// A vendor's breaker has opened or closed.
pub(in crate::ledger) struct BreakerChange {
    pub vendor: VendorName,
    pub is_open: bool,
}

impl WriteBatch {
    /// Does everything except commit. The sequence of the steps keeps to the lock order in
    /// `tables`.
    pub async fn apply(
        &self,
        transaction: &mut Transaction<'_>,
        start: BatchContext,
        context: &WriteContext,
    ) -> Result<BatchResult> {
        let mut unit = UnitOfWork::new(context, transaction, start)?;
        unit.writes.checks_writable = self.checks_writable;
        let locked_controls = unit.lock_vendor_controls(transaction, &self.work).await?;

        // Find the requests with new IDs, and the stored notifications that the batch will change.
        let admissions = || self.admissions.iter().flatten();
        let keys: Vec<_> = admissions().map(|admission| &admission.key).collect();
        // In an order, sequence numbers must follow commit order, so they are taken under its lock.
        let has_orders =
            admissions().any(|admission| ordering_key_of(&admission.request).is_some());
        let (mut taken_ids, mut seqs) =
            transaction.taken_ids_and_new_seqs(&keys, !has_orders).await?;
        let recipient_keys = admissions().flat_map(|admission| &admission.request.recipient_keys);
        taken_ids.extend(
            transaction.taken_recipients(&recipient_keys.copied().collect::<Vec<_>>()).await?,
        );
        let mut new = Vec::new();
        let mut to_lock = BTreeSet::new();
        for EncodedAdmission { request, key, .. } in admissions() {
            match taken_ids.get(key) {
                None => new.push(request),
                // A source's redelivery goes into the history of the stored notification.
                Some(taken) if request.receipt.is_some() => {
                    to_lock.insert(taken.seq);
                }
                Some(_) => {}
            }
        }
        let changes: Vec<_> = self.work.iter().flat_map(|work| &work.changes).collect();
        to_lock.extend(changes.iter().map(|change| change.seq));
        let origins: Vec<_> =
            new.iter().filter_map(|request| request.replay_origin.as_deref()).collect();
        to_lock.extend(origins.iter().filter_map(|origin| origin.parent));

        // Lock and load them.
        unit.intake_limits = IntakeLimits::load(transaction, &context.policies, &new).await?;
        let ordering_keys = ordering_keys_to_lock(transaction, &new, &changes).await?;
        unit.lock_with_orders(transaction, &ordering_keys, to_lock).await?;
        let originals: Vec<_> = origins.iter().map(|origin| &origin.original).collect();
        unit.redrivable_entries = transaction.lock_redrivable(&originals).await?;
        // A write check reserves a number too, because that needs a database privilege of its own.
        let wanted = new.len() + usize::from(self.checks_writable);
        seqs.extend(transaction.reserve_seqs(wanted - seqs.len()).await?);

        // Every change comes before any claim, so that a cancellation in the same batch wins.
        let admissions = unit.admit(&self.admissions, taken_ids, seqs)?;
        let mut work = Vec::with_capacity(self.work.len());
        for request in &self.work {
            work.push(unit.apply_changes(transaction, &request.changes).await?);
        }
        unit.apply_early_callbacks(transaction).await?;
        unit.add_suppressions(transaction).await?;
        for (request, result) in self.work.iter().zip(&mut work) {
            if let Some(claim) = &request.claim {
                unit.claim(transaction, claim, result).await?;
            }
        }

        let breaker_changes = store_controls(&mut unit.writes, &locked_controls, &unit.controls);
        unit.writes.shared_states.extend(shared_state_updates(&unit.intake_limits.rate_limiters));
        let mut writes = unit.into_writes();
        transaction.write_all(&mut writes).await?;
        // Set rows aside after `write_all`, which would overwrite their queue.
        for (change, result) in changes.iter().zip(work.iter().flat_map(|work| &work.changed)) {
            if let (Some(error), Some(result)) = (&change.content_error, result)
                && !result.record.is_erased()
            {
                transaction.set_aside(change.seq, error).await?;
            }
        }
        Ok(BatchResult {
            admissions,
            work,
            breaker_changes,
            wakeups: wakeups(&writes, &context.policies, transaction.now),
            wrote_history: writes.rows.iter().any(|row| !row.new_entries.is_empty()),
        })
    }
}

/// Stores each control that was `locked` and has changed since. Returns the breakers that changed.
fn store_controls(
    writes: &mut PendingWrites,
    locked: &VendorControls,
    current: &VendorControls,
) -> Vec<BreakerChange> {
    let mut changed = Vec::new();
    let mut breaker_changes = Vec::new();
    for (vendor, control) in current {
        if let Some(before) = locked.get(vendor)
            && before != control
        {
            changed.push((vendor, control));
            let is_open = control.open_breaker.is_some();
            if is_open != before.open_breaker.is_some() {
                breaker_changes.push(BreakerChange { vendor: vendor.clone(), is_open });
            }
        }
    }
    writes.shared_states.extend(shared_state_updates(changed));
    breaker_changes
}

/// The workers that might claim one of the written notifications before their next poll.
fn wakeups(writes: &PendingWrites, policies: &Policies, now: Time) -> Vec<(VendorName, WorkKind)> {
    let mut wakeups = Vec::new();
    for record in writes.rows.iter().map(|row| &row.record) {
        let Some(next) = record.delivery_state.next else { continue };
        let kind = next.step.work_kind();
        if next.at >= now + poll_interval(kind) {
            continue;
        }
        for vendor in possible_claimants(policies, record) {
            let worker = (vendor.clone(), kind);
            if !wakeups.contains(&worker) {
                wakeups.push(worker);
            }
        }
    }
    wakeups
}
