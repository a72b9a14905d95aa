//! What a producer does to a notification: it commits or rolls back a prepared message, answers a
//! check-back, or submits another notification that supersedes this one.

use super::{context::Transition, error::TransitionError};
use crate::model::{
    call::LEASE_GRACE,
    history::HistoryEvent,
    operator::Actor,
    ordering_key::Supersession,
    prepared::{CheckBackAnswer, CheckBackPolicy, Decision},
    state::State,
    step::WorkKind,
    stop_mark::StopMark,
};

impl<'a> Transition<'a> {
    /// A decision may be given again, but never reversed.
    pub(super) fn decide(&mut self, decision: Decision, by: &Actor) -> Result<(), TransitionError> {
        match self.record.decision() {
            Some(earlier) if earlier == decision => {}
            Some(Decision::Commit) => return Err(TransitionError::AlreadyCommitted),
            Some(Decision::Rollback) => return Err(TransitionError::AlreadyRolledBack),
            None => {
                self.record_decision(decision);
                self.add_history(HistoryEvent::Decided { decision, by: by.clone() });
            }
        }
        Ok(())
    }

    fn record_decision(&mut self, decision: Decision) {
        let delivery_state = &mut self.record.delivery_state;
        delivery_state.prepared.get_or_insert_default().decision = Some(decision);
        if decision == Decision::Rollback {
            delivery_state.stop_mark.get_or_insert(StopMark::RolledBack);
        }
        self.stop_if_bare_cancellation();
    }

    /// A bare cancellation has nothing to send, so it is finished as soon as it is committed.
    pub(super) fn stop_if_bare_cancellation(&mut self) {
        if self.record.ordering_key.is_bare_cancellation && self.record.is_committed() {
            self.record.delivery_state.stop_mark.get_or_insert(StopMark::NoRecipient);
        }
    }

    fn check_back_policy(&self) -> Option<&'a CheckBackPolicy> {
        self.policy.check_backs.get(&self.record.tenant)
    }

    /// A check-back is counted when it starts, so a crash cannot cause more than the policy allows.
    pub(super) fn start_check_back(&mut self) {
        if let Some(policy) = self.check_back_policy()
            && let Some(prepared) = &mut self.record.delivery_state.prepared
        {
            prepared.check_backs_started += 1;
            prepared.next_check_back_at = Some(self.now + policy.timeout + LEASE_GRACE);
            self.applied.started = Some(WorkKind::CheckBacks);
        }
    }

    /// A decision counts however late it comes. Only the latest check-back schedules the next.
    pub(super) fn end_check_back(
        &mut self,
        number: u32,
        answer: CheckBackAnswer,
        status: Option<u16>,
    ) {
        if let CheckBackAnswer::Decided(decision) = answer
            && self.record.decision().is_none()
        {
            self.record_decision(decision);
        }
        if let Some(policy) = self.check_back_policy()
            && let Some(prepared) = &mut self.record.delivery_state.prepared
            && prepared.check_backs_started == number
        {
            let was_last = number >= policy.times;
            prepared.next_check_back_at =
                Some(if was_last { self.now } else { self.now + policy.every });
        }
        self.add_history(HistoryEvent::CheckedBack { number, answer, status });
    }

    /// Stops asking the producer, once the last check-back has ended with no decision.
    pub(super) fn abandon_if_unanswered(&mut self) {
        if self.record.state() == State::Prepared
            && let Some(policy) = self.check_back_policy()
            && let Some(prepared) = &mut self.record.delivery_state.prepared
            && prepared.check_backs_started >= policy.times
            && prepared.next_check_back_at <= Some(self.now)
            && !prepared.abandoned
        {
            prepared.abandoned = true;
            self.add_history(HistoryEvent::Abandoned);
        }
    }

    /// Like any stop mark, a supersession says nothing about the calls already made.
    pub(super) fn supersede(&mut self, supersession: &Supersession) {
        if self.record.can_be_stopped() {
            self.record.delivery_state.stop_mark = Some(supersession.stop_mark);
            self.record.delivery_state.superseded_by = Some(supersession.by.clone());
            self.add_history(HistoryEvent::Superseded(supersession.clone()));
        }
    }
}
