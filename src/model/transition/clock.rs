//! What a step back of the ledger's clock does to a notification.
//!
//! The times that it holds are then in the future, and each wait would last until the clock had
//! caught up. They are corrected in the safe direction: a call's deadline is never moved before the
//! true one, and a key's window is never made longer.

use std::time::Duration;

use super::Transition;
use crate::model::{Time, call::LEASE_GRACE};

impl Transition<'_> {
    /// `step` is zero if nobody measured it. Only the notification's own times can tell then.
    pub(super) fn rewind(&mut self, step: Duration) {
        let now = self.now;
        let in_the_future = self.latest_event().map_or(Duration::ZERO, |latest| latest.since(now));
        let step = step.max(in_the_future);
        self.rewind_check_back();

        let facts = &mut self.record.facts;
        for call in facts.calls.iter_mut().filter(|call| !call.forgotten) {
            let ahead = call.began.since(now);
            call.began = call.began - ahead;
            call.deadline = call.deadline - ahead;
            call.reported = call.reported.map(|reported| reported.min(now));
            call.extra_age = call.extra_age.saturating_add(step.saturating_sub(ahead));
        }
        if let Some(first_doubt) = &mut facts.first_doubt {
            first_doubt.call_began = first_doubt.call_began - step;
            first_doubt.at = first_doubt.at.min(now);
        }

        let to_the_past = |time: &mut Time| *time = (*time).min(now);
        // Every gateway reports the same step, so a wait that a vendor asked for is moved only as
        // far as the row's own times show. A second report then moves it no further.
        let bring_forward = |wait: &mut Time| *wait = *wait - in_the_future;
        facts.first_call_at.iter_mut().for_each(to_the_past);
        facts.renewal.iter_mut().for_each(|renewal| to_the_past(&mut renewal.at));
        facts.held.iter_mut().for_each(|held| to_the_past(&mut held.at));
        facts.not_before.iter_mut().chain(facts.waits.values_mut()).for_each(bring_forward);
        if let Some(inquiry) = &mut facts.inquiry {
            to_the_past(&mut inquiry.last_step_at);
            inquiry.asked_at.iter_mut().chain(&mut inquiry.blind_since).for_each(to_the_past);
            inquiry.no_look_before.iter_mut().for_each(bring_forward);
            inquiry.acknowledged_until = inquiry.acknowledged_until.map(|until| until - step);
        }
        if let Some(recheck) = &mut facts.recheck {
            recheck.asked_at.iter_mut().for_each(to_the_past);
            recheck.not_before.iter_mut().for_each(bring_forward);
        }
    }

    /// The latest time at which the facts say that something has already happened.
    fn latest_event(&self) -> Option<Time> {
        let facts = &self.record.facts;
        let calls = facts.calls.iter().filter(|call| !call.forgotten);
        let inquiry = facts.inquiry.as_ref();
        let others = [
            facts.held.as_ref().map(|held| held.at),
            facts.renewal.map(|renewal| renewal.at),
            inquiry.map(|inquiry| inquiry.last_step_at),
            inquiry.and_then(|inquiry| inquiry.asked_at),
            facts.recheck.as_ref().and_then(|recheck| recheck.asked_at),
        ];
        calls.flat_map(|call| [Some(call.began), call.reported]).chain(others).flatten().max()
    }

    fn rewind_check_back(&mut self) {
        let Some(policy) = self.policy.check_backs.get(&self.record.tenant) else { return };
        let Some(half) = &mut self.record.facts.half else { return };
        let longest_wait = match half.asked {
            0 => policy.first_after,
            _ => policy.every.max(policy.timeout + LEASE_GRACE),
        };
        let due = half.ask_after.unwrap_or(self.record.created_at + policy.first_after);
        if half.decision.is_none() && due > self.now + longest_wait {
            half.ask_after = Some(self.now + longest_wait);
        }
    }
}
