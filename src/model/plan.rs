//! What happens next to a notification, and when.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Call, Doubt, Policy, Record, Resend, Route, State, Time, Verdict, call::LEASE_GRACE,
    record::Inquiry,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Next {
    pub step: Step,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    /// A first call or a retry.
    Call,
    Repeat,
    /// A call at accepted risk.
    Resend,
    Look,
    /// The producer of a half message is asked for its decision.
    CheckBack,
    /// The call in flight is put in doubt, unless its worker reports first.
    LapseLease,
    Expire,
    GiveUp,
}

/// Which workers take a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumIter)]
pub enum Lane {
    Calls,
    Looks,
    CheckBacks,
    /// Steps that need no vendor, and so wait for no slot.
    Timers,
}

impl Step {
    pub fn lane(self) -> Lane {
        match self {
            Self::Call | Self::Repeat | Self::Resend => Lane::Calls,
            Self::Look => Lane::Looks,
            Self::CheckBack => Lane::CheckBacks,
            Self::LapseLease | Self::Expire | Self::GiveUp => Lane::Timers,
        }
    }

    fn at(self, at: Time) -> Next {
        Next { step: self, at }
    }
}

impl Record {
    pub(super) fn replan(&mut self, policy: &Policy, route: Option<&Route>, now: Time) {
        let planned = self.plan(policy, route, now);
        self.facts.next = planned.map(|next| match self.facts.next {
            // A step that was due already keeps its place in the queue, and its lateness.
            Some(old) if old.step == next.step && old.at <= now && next.at <= now => old,
            _ => next.step.at(next.at.max(now)),
        });
    }

    fn plan(&self, policy: &Policy, route: Option<&Route>, now: Time) -> Option<Next> {
        if let Some(call) = self.call_in_flight() {
            return Some(Step::LapseLease.at(call.lease_end()));
        }
        match &self.facts.inquiry {
            // A gateway that knows the vendor will take this step, and plan the real one.
            Some(_) if !policy.is_configured => Some(Step::Look.at(now)),
            Some(inquiry) if self.facts.resend.is_some() => {
                let ready = self.ready_to_call(policy, route, now);
                Some(Step::Resend.at(not_before(ready, self.late_report_awaited(inquiry))))
            }
            Some(inquiry) => self.plan_inquiry(inquiry, policy, now),
            None if self.state() == State::Pending => self.plan_call(policy, route, now),
            None if self.state() == State::Prepared => self.plan_check_back(policy),
            None => self.plan_recheck(policy),
        }
    }

    /// A lease also lapses when the ledger was down, and the call's gateway could not record the
    /// reply that it has. That gateway gets time to do so before the route risks a duplicate.
    fn late_report_awaited(&self, inquiry: &Inquiry) -> Option<Time> {
        let has_lapsed = self.facts.calls.last()?.verdict == Verdict::Doubt(Doubt::LeaseLapsed);
        let is_automatic = self.facts.resend == Some(Resend::ByRoute);
        (has_lapsed && is_automatic).then(|| inquiry.last_step_at + LEASE_GRACE)
    }

    fn plan_recheck(&self, policy: &Policy) -> Option<Next> {
        let due = self.recheck_due_at(policy)?;
        Some(Step::Look.at(not_before(due, self.facts.recheck.as_ref()?.not_before)))
    }

    fn plan_check_back(&self, policy: &Policy) -> Option<Next> {
        let half = self.facts.half.as_ref().filter(|half| !half.abandoned);
        let ask = half.zip(policy.check_backs.get(&self.tenant)).map(|(half, policy)| {
            Step::CheckBack.at(half.ask_after.unwrap_or(self.created_at + policy.first_after))
        });
        let expire = self.expires_at.map(|at| Step::Expire.at(at));
        [expire, ask].into_iter().flatten().min_by_key(|next| next.at)
    }

    /// There is no backoff before a resend, or before a vendor further down the route.
    fn ready_to_call(&self, policy: &Policy, route: Option<&Route>, now: Time) -> Time {
        let ready = self.facts.calls.last().map_or(now, |call| {
            let moved_on = route
                .is_some_and(|it| it.position(self.vendor_of(call)) < it.position(&self.vendor));
            match call.reported.unwrap_or(call.deadline) {
                ended if moved_on || call.is_in_doubt() => ended,
                ended => ended + policy.retry.delay(call.number, self.seq.0.cast_unsigned()),
            }
        });
        not_before(ready, self.earliest_call())
    }

    fn earliest_call(&self) -> Option<Time> {
        self.facts.not_before.max(self.send_at)
    }

    fn plan_call(&self, policy: &Policy, route: Option<&Route>, now: Time) -> Option<Next> {
        let call = Step::Call.at(self.ready_to_call(policy, route, now));
        let expire = self.expires_at.map(|at| Step::Expire.at(at));
        let give_up = self.budget_began().map(|at| Step::GiveUp.at(at + policy.retry.max_age));
        [expire, give_up, Some(call)].into_iter().flatten().min_by_key(|next| next.at)
    }

    /// Looks first. Where the vendor has a key as well, looks and repeats take turns.
    fn plan_inquiry(&self, inquiry: &Inquiry, policy: &Policy, now: Time) -> Option<Next> {
        let ready = inquiry.last_step_at + policy.reconcile.nth(inquiry.steps);
        let repeat = Some(Step::Repeat.at(not_before(ready, self.earliest_call())))
            .filter(|repeat| self.may_repeat(policy, repeat.at.max(now)).is_ok());
        let worth_a_look = policy.lookup.as_ref().is_some_and(|lookup| {
            let remembered = |call: &Call| inquiry.last_step_at < call.began + lookup.retention;
            inquiry.last_look.is_none() || self.standing_doubts().any(remembered)
        });
        // Hints prove nothing, so they are sought only for as long as a list is likely to lag.
        let is_recent = |call: &Call| inquiry.last_step_at < call.deadline + policy.settle * 10;
        let worth_a_hint = policy.gives_hints
            && (inquiry.last_look.is_none() || self.standing_doubts().any(is_recent));
        let look = (worth_a_look || worth_a_hint)
            .then(|| Step::Look.at(not_before(ready, inquiry.no_look_before)));
        match (look, repeat) {
            (Some(look), Some(repeat)) if inquiry.last_look.is_some() && repeat.at <= look.at => {
                Some(repeat)
            }
            _ => look.or(repeat),
        }
    }
}

fn not_before(time: Time, bound: Option<Time>) -> Time {
    bound.map_or(time, |bound| time.max(bound))
}
