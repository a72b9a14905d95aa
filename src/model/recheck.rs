//! The recheck: a search for duplicates that our own retry may have caused.
//!
//! A notification is retried when a lookup shows that its first call was absent. If the vendor then
//! acts on that first call after all, the recipient gets two messages. So the vendor is asked once
//! more, when it has had time to list both. `transition/recheck.rs` takes the steps.

use super::{
    call::{NoEffect, Verdict},
    policy::Policy,
    record::Record,
    time::Time,
};

impl Record {
    /// When the vendor should be listing every message that our calls made. `None` if no recheck
    /// is pending, or if the notification has no outcome yet.
    pub fn recheck_due_at(&self, policy: &Policy) -> Option<Time> {
        if self.delivery_state.recheck.is_none() || self.state().is_open() {
            return None;
        }
        let call = self.delivery_state.calls.last()?;
        let ended = match call.reported_at {
            Some(reported_at) if !call.is_in_flight_or_in_doubt() => reported_at,
            _ => call.deadline,
        };
        let longest_lag = policy.lookup.as_ref().map(|lookup| lookup.settle_without_canary);
        Some(ended + longest_lag.unwrap_or_default())
    }

    /// Whether the current vendor's lookup showed a call to be absent, and could still show that
    /// the call sent a message after all.
    pub(super) fn has_absence_to_recheck(&self, policy: &Policy, now: Time) -> bool {
        let Some(lookup) = &policy.lookup else { return false };
        self.calls_to_current_vendor().any(|call| {
            call.verdict == Verdict::NoEffect(NoEffect::Absent)
                && call.fingerprint == policy.identity.fingerprint
                && now < call.began + lookup.retention
        })
    }
}
