//! What a step back of the ledger's clock does to a notification.
//!
//! After such a step, the notification's stored times are in the future, and each wait would last
//! until the clock had caught up. The times are corrected in the safe direction: a call's deadline
//! is never moved before the true one, and a key's window is never made longer.

use std::time::Duration;

use super::context::Transition;
use crate::model::{call::LEASE_GRACE, time::Time};

impl Transition<'_> {
    /// `step` is zero if nobody measured it. The step is then estimated from how far the
    /// notification's own times are in the future.
    pub(super) fn correct_for_clock_step(&mut self, step: Duration) {
        let now = self.now;
        let in_the_future = self.latest_event().map_or(Duration::ZERO, |latest| latest.since(now));
        let step = step.max(in_the_future);
        self.correct_check_back_time();

        let delivery_state = &mut self.record.delivery_state;
        for call in delivery_state.calls.iter_mut().filter(|call| !call.forgotten) {
            let ahead = call.began.since(now);
            call.began = call.began - ahead;
            call.deadline = call.deadline - ahead;
            call.reported_at = call.reported_at.map(|at| at.min(now));
            call.extra_age = call.extra_age.saturating_add(step.saturating_sub(ahead));
        }
        if let Some(first_doubt) = &mut delivery_state.first_doubt {
            first_doubt.call_began = first_doubt.call_began - step;
            first_doubt.at = first_doubt.at.min(now);
        }

        let not_after_now = |time: Time| time.min(now);
        // Every gateway reports the same step. So a wait that a vendor asked for is shortened only
        // by as much as the notification's own times are in the future, which is zero after the
        // first report.
        let shortened = |wait_end: Time| wait_end - in_the_future;
        delivery_state.first_call_at = delivery_state.first_call_at.map(not_after_now);
        if let Some(renewal) = &mut delivery_state.budget_renewal {
            renewal.at = not_after_now(renewal.at);
        }
        if let Some(refusal) = &mut delivery_state.group_refusal {
            refusal.at = not_after_now(refusal.at);
        }
        delivery_state.not_before = delivery_state.not_before.map(shortened);
        for wait_end in delivery_state.not_before_elsewhere.values_mut() {
            *wait_end = shortened(*wait_end);
        }
        if let Some(reconciliation) = &mut delivery_state.reconciliation {
            reconciliation.last_step_at = not_after_now(reconciliation.last_step_at);
            reconciliation.lookup_began_at = reconciliation.lookup_began_at.map(not_after_now);
            reconciliation.lookup_failing_since =
                reconciliation.lookup_failing_since.map(not_after_now);
            reconciliation.no_lookup_before = reconciliation.no_lookup_before.map(shortened);
            reconciliation.acknowledged_until =
                reconciliation.acknowledged_until.map(|until| until - step);
            reconciliation.acknowledged_at = reconciliation.acknowledged_at.map(not_after_now);
        }
        if let Some(recheck) = &mut delivery_state.recheck {
            recheck.lookup_began_at = recheck.lookup_began_at.map(not_after_now);
            recheck.not_before = recheck.not_before.map(shortened);
        }
    }

    /// The latest time at which the delivery state says that something has already happened.
    fn latest_event(&self) -> Option<Time> {
        let delivery_state = &self.record.delivery_state;
        let calls = delivery_state.calls.iter().filter(|call| !call.forgotten);
        let reconciliation = delivery_state.reconciliation.as_ref();
        let others = [
            delivery_state.group_refusal.as_ref().map(|refusal| refusal.at),
            delivery_state.budget_renewal.map(|renewal| renewal.at),
            reconciliation.map(|reconciliation| reconciliation.last_step_at),
            reconciliation.and_then(|reconciliation| reconciliation.lookup_began_at),
            reconciliation.and_then(|reconciliation| reconciliation.acknowledged_at),
            delivery_state.recheck.as_ref().and_then(|recheck| recheck.lookup_began_at),
        ];
        calls.flat_map(|call| [Some(call.began), call.reported_at]).chain(others).flatten().max()
    }

    /// Brings the next check-back forward, if it is further off than the policy could have put it.
    fn correct_check_back_time(&mut self) {
        let Some(policy) = self.policy.check_backs.get(&self.record.tenant) else { return };
        let Some(prepared) = &mut self.record.delivery_state.prepared else { return };
        let longest_wait = match prepared.check_backs_started {
            0 => policy.first_after,
            _ => policy.every.max(policy.timeout + LEASE_GRACE),
        };
        let first_at = self.record.created_at + policy.first_after;
        let due = prepared.next_check_back_at.unwrap_or(first_at);
        if prepared.decision.is_none() && due > self.now + longest_wait {
            prepared.next_check_back_at = Some(self.now + longest_wait);
        }
    }
}
