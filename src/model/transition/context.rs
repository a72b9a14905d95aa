//! A transition in progress, the basic changes that it is built from, and its result.

use super::error::TransitionError;
use crate::model::{
    call::{Call, Verdict},
    delivery_state::FirstDoubt,
    history::{HistoryEntry, HistoryEvent},
    ids::VendorName,
    policy::{Policies, Policy},
    record::Record,
    route::Route,
    step::WorkKind,
    suppression::SuppressionCause,
    time::Time,
};

/// The result of applying an input to a record.
#[derive(Debug, Default)]
pub struct Applied {
    /// The entries to append to the history.
    pub entries: Vec<HistoryEntry>,
    /// The kind of work that was started. The worker must do it once the change is committed.
    pub started: Option<WorkKind>,
    /// Why the input was refused. The passing of time may have changed the record even so.
    pub error: Option<TransitionError>,
    /// Who must be put on the suppression list, in the same commit.
    pub to_suppress: Vec<SuppressionCause>,
}

/// Whether a call in flight is put in doubt once its lease has ended.
#[derive(Clone, Copy, PartialEq)]
pub enum CallLease {
    MayLapse,
    /// This process is making the call, or has its result and is about to write it. The lease is
    /// extended instead.
    HeldHere,
}

/// One change to one record. Each file of this module adds the methods for one kind of input.
pub(super) struct Transition<'a> {
    pub(super) record: &'a mut Record,
    pub(super) policies: &'a Policies,
    /// The policy of the record's current vendor.
    pub(super) policy: &'a Policy,
    pub(super) now: Time,
    pub(super) lease: CallLease,
    pub(super) applied: Applied,
}

impl<'a> Transition<'a> {
    pub(super) fn new(
        record: &'a mut Record,
        lease: CallLease,
        policies: &'a Policies,
        now: Time,
    ) -> Self {
        let policy = policies.of(&record.vendor);
        Self { record, policies, policy, now, lease, applied: Applied::default() }
    }

    pub(super) fn route(&self) -> Option<&'a Route> {
        self.policies.routes.get(self.record.route.as_ref()?)
    }

    /// The entry holds the notification's reason as it is now, so change the record first.
    pub(super) fn add_history(&mut self, event: HistoryEvent) {
        self.record.delivery_state.history_len += 1;
        self.applied.entries.push(HistoryEntry {
            position: self.record.delivery_state.history_len,
            at: self.now,
            reason: self.record.reason(),
            event,
        });
    }

    /// The vendor to name in a call or a history entry. None is named for a notification that has
    /// no route, because it only ever has one vendor.
    pub(super) fn vendor_if_routed(&self, vendor: &VendorName) -> Option<VendorName> {
        if self.record.route.is_some() { Some(vendor.clone()) } else { None }
    }

    pub(super) fn call_mut(&mut self, number: u32) -> Option<&mut Call> {
        self.record.delivery_state.calls.iter_mut().find(|call| call.number == number)
    }

    /// Gives a call its verdict. A verdict of doubt is what makes a notification UNKNOWN.
    pub(super) fn set_verdict(&mut self, number: u32, verdict: Verdict, at: Time) {
        let was_in_flight = self.record.call_in_flight().is_some_and(|call| call.number == number);
        let Some(call) = self.call_mut(number) else { return };
        call.verdict = verdict;
        if call.is_in_doubt() {
            let call_began = call.earliest_start();
            let first_doubt = &mut self.record.delivery_state.first_doubt;
            let first_doubt = first_doubt.get_or_insert(FirstDoubt { at, call_began });
            first_doubt.call_began = first_doubt.call_began.min(call_began);
        }
        // A resend that had no effect has risked no duplicate, so it stays pending.
        if was_in_flight && !matches!(verdict, Verdict::NoEffect(_)) {
            self.record.delivery_state.resend = None;
        }
        self.record.delivery_state.was_ever_refused |= verdict.is_refusal();
    }

    /// Makes `vendor` the current vendor. A `Retry-After` applies only to the vendor that gave it,
    /// so the old vendor's is put away, and the new vendor's is taken out.
    pub(super) fn switch_to(&mut self, vendor: &VendorName) {
        if *vendor == self.record.vendor {
            return;
        }
        let old_vendor = std::mem::replace(&mut self.record.vendor, vendor.clone());
        let delivery_state = &mut self.record.delivery_state;
        if let Some(until) = delivery_state.not_before {
            delivery_state.not_before_elsewhere.insert(old_vendor, until);
        }
        delivery_state.not_before = delivery_state.not_before_elsewhere.remove(vendor);
        self.policy = self.policies.of(vendor);
    }
}
