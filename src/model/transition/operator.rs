//! What an operator may do to a notification.

use std::time::Duration;

use super::{context::Transition, error::TransitionError};
use crate::model::{
    call::{Call, CallReason, Verdict},
    delivery_state::RecordedResolution,
    history::HistoryEvent,
    ids::{NotificationId, VendorName},
    operator::{Actor, Authorization, ManualResolution},
    original::Original,
    repeat::RepeatError,
    replay::ReplayKind,
    retry::BudgetRenewal,
    route::PendingResend,
    state::State,
    stop_mark::StopMark,
    time::Time,
};

impl Transition<'_> {
    /// A cancellation prevents further calls. A call that is in flight or in doubt may still turn
    /// out to have sent the message.
    pub(super) fn cancel(&mut self, by: &Actor, note: Option<&str>) -> Result<(), TransitionError> {
        if self.record.state() == State::Sent {
            return Err(TransitionError::TooLateToCancel);
        }
        if self.record.delivery_state.stop_mark.is_none() {
            self.record.delivery_state.stop_mark = Some(StopMark::Cancelled);
            let note = note.map(str::to_owned);
            self.add_history(HistoryEvent::Cancelled { by: by.clone(), note });
        }
        Ok(())
    }

    /// Makes a repeat at once, instead of when it is planned.
    pub(super) fn repeat_now(&mut self, vendor: &VendorName) -> Result<(), TransitionError> {
        if *vendor != self.record.vendor {
            return Err(TransitionError::CannotRepeat(RepeatError::DoubtElsewhere));
        }
        self.record.may_repeat(self.policy, self.now).map_err(TransitionError::CannotRepeat)?;
        self.start_call(CallReason::Repeat);
        Ok(())
    }

    /// Records a manual resolution, which covers every call begun so far. It cannot overrule the
    /// vendor's evidence, and it cannot say "failed" while a call could still take effect.
    pub(super) fn resolve(
        &mut self,
        resolution: ManualResolution,
        message_id: Option<&String>,
        by: &Actor,
        note: &str,
    ) -> Result<(), TransitionError> {
        let last_covered_call = self.record.last_call_number();
        if last_covered_call == 0 {
            return Err(TransitionError::NeverCalled);
        }
        if self.record.delivery_state.accepted.is_some() {
            return Err(TransitionError::VendorAccepted);
        }
        if resolution == ManualResolution::Failed
            && let Some((until, call)) = self.last_possible_effect()
            && self.now < until
        {
            return Err(TransitionError::CouldStillTakeEffect { call, until });
        }
        self.check_for_contradiction(|this| {
            this.record.delivery_state.resolution = Some(RecordedResolution {
                outcome: resolution,
                at: this.now,
                last_covered_call,
                message_id: message_id.cloned(),
            });
            let note = note.to_owned();
            this.add_history(HistoryEvent::Resolved {
                resolution,
                by: by.clone(),
                note,
                message_id: message_id.cloned(),
            });
            None
        });
        Ok(())
    }

    /// The last moment at which a call in flight or in doubt can take effect, and that call's
    /// number.
    fn last_possible_effect(&self) -> Option<(Time, u32)> {
        let last_effect_at = |call: &Call| {
            let at = call.deadline + self.policies.of(self.record.vendor_of(call)).settle;
            if call.verdict == Verdict::InFlight { at.max(call.lease_end()) } else { at }
        };
        let calls = self.record.delivery_state.calls.iter();
        let unresolved = calls.filter(|call| call.is_in_flight_or_in_doubt());
        unresolved.map(|call| (last_effect_at(call), call.number)).max()
    }

    pub(super) fn withdraw_resolution(
        &mut self,
        by: &Actor,
        note: &str,
    ) -> Result<(), TransitionError> {
        let delivery_state = &mut self.record.delivery_state;
        if delivery_state.resolution.is_none() {
            return Err(TransitionError::NoResolution);
        }
        if delivery_state.replayed_as.is_some()
            || delivery_state.erasure.is_some()
            || delivery_state.is_content_removed
        {
            return Err(TransitionError::Closed);
        }
        delivery_state.resolution = None;
        // A step back of the clock corrects only the notifications that are open at the time.
        self.correct_for_clock_step(Duration::ZERO);
        let note = note.to_owned();
        self.add_history(HistoryEvent::ResolutionWithdrawn { by: by.clone(), note });
        Ok(())
    }

    pub(super) fn assign(&mut self, assignee: Option<String>, by: &Actor, note: Option<String>) {
        if self.record.delivery_state.assignee != assignee {
            self.record.delivery_state.assignee.clone_from(&assignee);
            self.add_history(HistoryEvent::Assigned { assignee, by: by.clone(), note });
        }
    }

    /// The earlier call stays in doubt, and the resend gets a fresh retry budget.
    pub(super) fn allow_resend(
        &mut self,
        authorization: &Authorization,
        vendor: &VendorName,
    ) -> Result<(), TransitionError> {
        self.check_replay_kind(ReplayKind::Resend)?;
        self.record.delivery_state.budget_renewal =
            Some(BudgetRenewal { after_call: self.record.last_call_number(), at: self.now });
        self.record.delivery_state.resend = Some(PendingResend::ByOperator);
        self.add_history(HistoryEvent::ResendAllowed(authorization.clone()));
        if *vendor != self.record.vendor {
            self.divert(vendor);
        }
        Ok(())
    }

    /// Records on the original that `replay` has taken its place.
    pub(super) fn mark_replayed(
        &mut self,
        replay: &NotificationId,
        authorization: &Authorization,
    ) -> Result<(), TransitionError> {
        self.check_replay_kind(ReplayKind::NewNotification)?;
        self.record.delivery_state.replayed_as = Some(replay.clone());
        self.add_history(HistoryEvent::Replayed {
            child: replay.clone(),
            authorization: authorization.clone(),
        });
        Ok(())
    }

    /// Records on a new notification what it is a replay of.
    pub(super) fn mark_as_replay_of(&mut self, original: &Original, authorization: &Authorization) {
        self.record.delivery_state.replay_of = Some(original.clone());
        self.add_history(HistoryEvent::ReplayOf {
            original: original.clone(),
            authorization: authorization.clone(),
        });
    }

    /// Fails if the notification has changed since the operator chose this kind of replay.
    fn check_replay_kind(&self, chosen: ReplayKind) -> Result<(), TransitionError> {
        if self.record.may_replay(self.now)? != chosen {
            return Err(TransitionError::Changed(self.record.delivery_state.history_len));
        }
        Ok(())
    }

    /// Silences the notification's alerts: a failure or a contradiction for good, and a doubt for
    /// `period`.
    pub(super) fn acknowledge(
        &mut self,
        period: Duration,
        by: &Actor,
        note: &str,
    ) -> Result<(), TransitionError> {
        let has_failed = self.record.unacknowledged_failure_at().is_some();
        let delivery_state = &mut self.record.delivery_state;
        delivery_state.end_acknowledged |= has_failed;
        let contradiction = delivery_state.contradiction.take();
        let mut until = None;
        if let Some(reconciliation) = &mut delivery_state.reconciliation {
            until = Some(self.now + period);
            reconciliation.acknowledged_until = until;
            reconciliation.acknowledged_at = Some(self.now);
        }
        if contradiction.is_none() && until.is_none() && !has_failed {
            return Err(TransitionError::NotAlerting(self.record.state()));
        }
        let note = note.to_owned();
        self.add_history(HistoryEvent::Acknowledged { until, by: by.clone(), note });
        Ok(())
    }
}
