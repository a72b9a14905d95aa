//! What a producer's word does to a notification: its decision, and its order's other messages.

use super::Transition;
use crate::model::{
    Actor, Answer, CheckBackPolicy, Decision, Event, Lane, Objection, State, StopMark,
    Supersession, call::LEASE_GRACE,
};

impl Transition<'_> {
    pub(super) fn decide(&mut self, decision: Decision, by: &Actor) -> Result<(), Objection> {
        match self.record.decision() {
            Some(earlier) if earlier == decision => {}
            Some(Decision::Commit) => return Err(Objection::AlreadyCommitted),
            Some(Decision::Rollback) => return Err(Objection::AlreadyRolledBack),
            None => {
                self.settle(decision);
                self.note(Event::Decided { decision, by: by.clone() });
            }
        }
        Ok(())
    }

    fn settle(&mut self, decision: Decision) {
        let facts = &mut self.record.facts;
        facts.half.get_or_insert_default().decision = Some(decision);
        if decision == Decision::Rollback {
            facts.stop.get_or_insert(StopMark::RolledBack);
        }
        self.stop_if_bare();
    }

    pub(super) fn stop_if_bare(&mut self) {
        if self.record.purpose.is_bare && self.record.is_committed() {
            self.record.facts.stop.get_or_insert(StopMark::NoRecipient);
        }
    }

    fn check_back_policy(&self) -> Option<CheckBackPolicy> {
        self.policy.check_backs.get(&self.record.tenant).cloned()
    }

    /// A check-back counts from its start, so a crash cannot make more than the policy allows.
    pub(super) fn start_check_back(&mut self) {
        if let Some((policy, half)) = self.check_back_policy().zip(self.record.facts.half.as_mut())
        {
            half.asked += 1;
            half.ask_after = Some(self.now + policy.timeout + LEASE_GRACE);
            self.applied.started = Some(Lane::CheckBacks);
        }
    }

    pub(super) fn end_check_back(&mut self, number: u32, answer: Answer, status: Option<u16>) {
        if let (Answer::Decided(decision), None) = (answer, self.record.decision()) {
            self.settle(decision);
        }
        if let Some((policy, half)) = self.check_back_policy().zip(self.record.facts.half.as_mut())
            && half.asked == number
        {
            let was_last = number >= policy.times;
            half.ask_after = Some(if was_last { self.now } else { self.now + policy.every });
        }
        self.note(Event::CheckedBack { number, answer, status });
    }

    pub(super) fn abandon_if_unanswered(&mut self) {
        if self.record.state() == State::Prepared
            && let Some((policy, half)) =
                self.check_back_policy().zip(self.record.facts.half.as_mut())
            && half.asked >= policy.times
            && half.ask_after <= Some(self.now)
            && !std::mem::replace(&mut half.abandoned, true)
        {
            self.note(Event::Abandoned);
        }
    }

    /// Like any stop mark, it says nothing of the calls already made.
    pub(super) fn supersede(&mut self, supersession: &Supersession) {
        if self.record.can_be_stopped() {
            self.record.facts.stop = Some(supersession.mark);
            self.record.facts.superseded_by = Some(supersession.by.clone());
            self.note(Event::Superseded(supersession.clone()));
        }
    }
}
