//! The steps of the search for our own duplicates, which `model/recheck.rs` explains.

use super::Transition;
use crate::model::{Contradiction, Gist, Lane, Look, Recheck, call::LEASE_GRACE};

impl Transition<'_> {
    /// For a call that is about to begin.
    pub(super) fn owe_recheck(&mut self) {
        if self.record.has_absence_to_recheck(self.policy, self.now) {
            self.record.facts.recheck = Some(Recheck::default());
        }
    }

    pub(super) fn start_recheck(&mut self) {
        if let Some(recheck) = &mut self.record.facts.recheck {
            recheck.tries += 1;
            recheck.asked_at = Some(self.now);
            recheck.not_before = Some(self.now + self.policy.timeout + LEASE_GRACE);
            self.applied.started = Some(Lane::Looks);
        }
    }

    /// Returns whether the lookup belongs in the history, and the duplicate if it shows one.
    pub(super) fn end_recheck(
        &mut self,
        look: &Look,
        gist: &Gist,
    ) -> (bool, Option<Contradiction>) {
        let is_due = self.record.recheck_due_at(self.policy).is_some_and(|due| due <= look.began);
        let facts = &mut self.record.facts;
        let Some(recheck) = facts.recheck.as_mut().filter(|_| is_due) else { return (true, None) };
        if gist.messages > 1 {
            facts.recheck = None;
            return (true, Some(Contradiction::SecondMessage));
        }
        // A lookup that does not show the message which we know of cannot rule out a second one.
        let is_behind = facts.accepted.is_some() && !facts.unlisted && gist.messages == 0;
        if (look.is_complete && !is_behind) || recheck.is_spent() {
            facts.recheck = None;
            return (true, None);
        }
        let backoff = self.now + self.policy.reconcile.nth(recheck.tries);
        let asked = look.retry_after.map(|wait| wait.not_before(self.now));
        recheck.not_before = Some(backoff).max(asked);
        (recheck.tries <= 1, None)
    }

    pub(super) fn drop_pointless_recheck(&mut self) {
        if self.record.recheck_due_at(self.policy).is_none() {
            return;
        }
        // A gateway whose config lacks the vendor cannot tell, and leaves it to one that has it.
        let cannot_be_answered =
            self.policy.is_configured && !self.record.has_absence_to_recheck(self.policy, self.now);
        if cannot_be_answered || self.record.is_erased() {
            self.record.facts.recheck = None;
        }
    }
}
