//! Chooses a notification's next step, and when it is due. Every transition ends by planning again.

use super::{
    call::{Call, Doubt, LEASE_GRACE, Verdict},
    delivery_state::Reconciliation,
    policy::Policy,
    record::Record,
    route::{PendingResend, Route},
    state::State,
    step::{NextStep, Step, WorkKind},
    time::Time,
};

/// The search for possible matches ends this many times `settle` after a call's deadline.
const POSSIBLE_MATCH_SETTLES: u32 = 10;

impl Record {
    pub(super) fn replan(&mut self, policy: &Policy, route: Option<&Route>, now: Time) {
        let planned = self.plan(policy, route, now);
        self.delivery_state.next = planned.map(|next| match self.delivery_state.next {
            // A step that was due already keeps its old time. That keeps its place in the queue,
            // and shows how late it is.
            Some(old) if old.step == next.step && old.at <= now && next.at <= now => old,
            _ => next.step.at(next.at.max(now)),
        });
    }

    /// The planned step, if it is due and is this kind of work.
    pub(super) fn due_step(&self, kind: WorkKind, now: Time) -> Option<Step> {
        let next = self.delivery_state.next?;
        if next.at <= now && next.step.work_kind() == kind { Some(next.step) } else { None }
    }

    fn plan(&self, policy: &Policy, route: Option<&Route>, now: Time) -> Option<NextStep> {
        if let Some(call) = self.call_in_flight() {
            return Some(Step::LapseLease.at(call.lease_end()));
        }
        match &self.delivery_state.reconciliation {
            // Without the recipient, a lookup's "not found" would mean nothing.
            Some(_) if self.is_erased() => None,
            // This gateway's config lacks the vendor, so it cannot tell what the step should be. A
            // gateway that has the vendor will claim this step, and plan the real one.
            Some(_) if !policy.is_configured => Some(Step::Lookup.at(now)),
            Some(reconciliation) if self.delivery_state.resend.is_some() => {
                let ready = self.ready_to_call(policy, route, now);
                Some(Step::Resend.at(not_before(ready, self.late_report_deadline(reconciliation))))
            }
            Some(reconciliation) => self.plan_reconciliation(reconciliation, policy, now),
            None if self.state() == State::Pending => self.plan_call(policy, route, now),
            None if self.state() == State::Prepared => self.plan_check_back(policy),
            None => self.plan_recheck(policy),
        }
    }

    /// Until when a route's resend waits after a lapsed lease. A lease also lapses when the ledger
    /// was down, and the gateway that made the call has a reply that it could not record. That
    /// gateway gets time to record the reply before the route risks a duplicate.
    fn late_report_deadline(&self, reconciliation: &Reconciliation) -> Option<Time> {
        let last_call = self.delivery_state.calls.last()?;
        let has_lapsed = last_call.verdict == Verdict::Doubt(Doubt::LeaseLapsed);
        let is_automatic = self.delivery_state.resend == Some(PendingResend::ByRoute);
        if has_lapsed && is_automatic {
            Some(reconciliation.last_step_at + LEASE_GRACE)
        } else {
            None
        }
    }

    fn plan_recheck(&self, policy: &Policy) -> Option<NextStep> {
        let due = self.recheck_due_at(policy)?;
        let recheck = self.delivery_state.recheck.as_ref()?;
        Some(Step::Lookup.at(not_before(due, recheck.not_before)))
    }

    fn plan_check_back(&self, policy: &Policy) -> Option<NextStep> {
        let check_back = match (&self.delivery_state.prepared, policy.check_backs.get(&self.tenant))
        {
            (Some(prepared), Some(policy)) if !prepared.abandoned => {
                let first_at = self.created_at + policy.first_after;
                Some(Step::CheckBack.at(prepared.next_check_back_at.unwrap_or(first_at)))
            }
            _ => None,
        };
        let expire = self.expires_at.map(|at| Step::Expire.at(at));
        earliest([expire, check_back])
    }

    /// When the next call may begin. There is no backoff before a resend, or before a call to a
    /// vendor further down the route.
    fn ready_to_call(&self, policy: &Policy, route: Option<&Route>, now: Time) -> Time {
        let ready = self.delivery_state.calls.last().map_or(now, |call| {
            let has_failed_over = route.is_some_and(|route| {
                route.position(self.vendor_of(call)) < route.position(&self.vendor)
            });
            let ended = call.reported_at.unwrap_or(call.deadline);
            if has_failed_over || call.is_in_doubt() {
                ended
            } else {
                ended + policy.retry.delay(call.number, self.seq.0.cast_unsigned())
            }
        });
        not_before(ready, self.no_call_before())
    }

    /// The later of the vendor's `Retry-After` and the producer's `send_at`.
    fn no_call_before(&self) -> Option<Time> {
        self.delivery_state.not_before.max(self.send_at)
    }

    fn plan_call(&self, policy: &Policy, route: Option<&Route>, now: Time) -> Option<NextStep> {
        let call = Step::Call.at(self.ready_to_call(policy, route, now));
        let expire = self.expires_at.map(|at| Step::Expire.at(at));
        let give_up = self.budget_began().map(|at| Step::GiveUp.at(at + policy.retry.max_age));
        earliest([expire, give_up, Some(call)])
    }

    /// Plans the next step of an UNKNOWN notification. A lookup comes first. If the vendor has an
    /// idempotency key as well, lookups and repeats then take turns.
    fn plan_reconciliation(
        &self,
        reconciliation: &Reconciliation,
        policy: &Policy,
        now: Time,
    ) -> Option<NextStep> {
        let ready = reconciliation.last_step_at + policy.reconcile_delays.nth(reconciliation.steps);
        let repeat = Step::Repeat.at(not_before(ready, self.no_call_before()));
        let lookup = Step::Lookup.at(not_before(ready, reconciliation.no_lookup_before));
        let may_repeat = self.may_repeat(policy, repeat.at.max(now)).is_ok();
        if !self.is_worth_a_lookup(reconciliation, policy) {
            return if may_repeat { Some(repeat) } else { None };
        }
        let was_looked_up = reconciliation.last_conclusion.is_some();
        Some(if may_repeat && was_looked_up && repeat.at <= lookup.at { repeat } else { lookup })
    }

    /// If the vendor can be asked at all, it is asked at least once after each call. After that it
    /// is asked only for as long as the answer can still change.
    fn is_worth_a_lookup(&self, reconciliation: &Reconciliation, policy: &Policy) -> bool {
        let is_first = reconciliation.last_conclusion.is_none();
        let last_step_at = reconciliation.last_step_at;
        let may_find_evidence = policy.lookup.as_ref().is_some_and(|lookup| {
            let is_within_retention = |call: &Call| last_step_at < call.began + lookup.retention;
            is_first || self.unresolved_doubts().any(is_within_retention)
        });
        // Possible matches prove nothing, so the search for them lasts only as long as a vendor's
        // list is likely to lag.
        let is_recent =
            |call: &Call| last_step_at < call.deadline + policy.settle * POSSIBLE_MATCH_SETTLES;
        let may_find_possible_match =
            policy.lists_possible_matches && (is_first || self.unresolved_doubts().any(is_recent));
        may_find_evidence || may_find_possible_match
    }
}

/// The step that is due first. If several are due at the same time, the first in the list wins.
fn earliest(steps: impl IntoIterator<Item = Option<NextStep>>) -> Option<NextStep> {
    steps.into_iter().flatten().min_by_key(|next| next.at)
}

fn not_before(time: Time, bound: Option<Time>) -> Time {
    bound.map_or(time, |bound| time.max(bound))
}
