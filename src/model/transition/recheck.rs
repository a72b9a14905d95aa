//! The steps of the search for a duplicate after a retry, which `model/recheck.rs` explains.

use super::context::Transition;
use crate::model::{
    call::LEASE_GRACE,
    delivery_state::{Contradiction, Recheck},
    lookup::{Lookup, LookupSummary},
    step::WorkKind,
};

/// If the lookup keeps failing or stays behind, the recheck is given up after this many tries.
const MOST_TRIES: u32 = 100;

impl Transition<'_> {
    /// Runs when a call is about to begin. If the call relies on an absence, a recheck must follow.
    pub(super) fn require_recheck_after_absence(&mut self) {
        if self.record.has_absence_to_recheck(self.policy, self.now) {
            self.record.delivery_state.recheck = Some(Recheck::default());
        }
    }

    pub(super) fn start_recheck(&mut self) {
        if let Some(recheck) = &mut self.record.delivery_state.recheck {
            recheck.tries += 1;
            recheck.lookup_began_at = Some(self.now);
            recheck.not_before = Some(self.now + self.policy.timeout + LEASE_GRACE);
            self.applied.started = Some(WorkKind::Lookups);
        }
    }

    /// Uses a lookup as the recheck, if a recheck was due when the lookup began. Returns whether
    /// the lookup belongs in the history, and the contradiction if the lookup shows a duplicate.
    pub(super) fn end_recheck(
        &mut self,
        lookup: &Lookup,
        summary: &LookupSummary,
    ) -> (bool, Option<Contradiction>) {
        let was_due = self.record.recheck_due_at(self.policy).is_some_and(|at| at <= lookup.began);
        let delivery_state = &mut self.record.delivery_state;
        let recheck = match &mut delivery_state.recheck {
            Some(recheck) if was_due => recheck,
            _ => return (true, None),
        };
        if summary.message_count > 1 {
            delivery_state.recheck = None;
            return (true, Some(Contradiction::SecondMessage));
        }
        // If the lookup does not even show the message that we know was accepted, it cannot rule
        // out a second one.
        let is_behind = delivery_state.accepted.is_some()
            && !delivery_state.hidden_from_lookup
            && summary.message_count == 0;
        if (lookup.rules_out_duplicates && !is_behind) || recheck.tries >= MOST_TRIES {
            delivery_state.recheck = None;
            return (true, None);
        }
        let backoff_end = self.now + self.policy.reconcile_delays.nth(recheck.tries);
        let requested = lookup.retry_after.map(|wait| wait.not_before(self.now));
        recheck.not_before = Some(backoff_end).max(requested);
        // Of the tries that bring no answer, only the first goes into the history.
        (recheck.tries <= 1, None)
    }

    /// Drops a recheck that the vendor can no longer answer, or whose recipient has been erased.
    pub(super) fn drop_pointless_recheck(&mut self) {
        if self.record.recheck_due_at(self.policy).is_none() {
            return;
        }
        // A gateway whose config lacks the vendor cannot tell, and leaves the recheck to a gateway
        // that has the vendor.
        let cannot_be_answered =
            self.policy.is_configured && !self.record.has_absence_to_recheck(self.policy, self.now);
        if cannot_be_answered || self.record.is_erased() {
            self.record.delivery_state.recheck = None;
        }
    }
}
