//! The entry points of the state machine, and which method handles each input.

use super::{
    context::{Applied, CallLease, Transition},
    error::TransitionError,
};
use crate::model::{
    history::HistoryEvent, input::Input, operator::ManualResolution, policy::Policies,
    record::Record, time::Time,
};

impl Record {
    /// Starts the history of a new record, and applies the inputs that arrived with it. It stops at
    /// the first input that is refused.
    pub fn receive(&mut self, inputs: &[Input], policies: &Policies, now: Time) -> Applied {
        let mut transition = Transition::new(self, CallLease::MayLapse, policies, now);
        transition.stop_if_bare_cancellation();
        transition.add_history(HistoryEvent::Received);
        transition.limit_priority();
        transition.mark_if_sensitive();
        transition.applied.error =
            inputs.iter().try_for_each(|input| transition.apply_input(input)).err();
        transition.pass_time();
        transition.applied
    }

    /// Applies one input, together with whatever the passing of time has changed, and plans the
    /// next step.
    pub fn apply(&mut self, input: &Input, policies: &Policies, now: Time) -> Applied {
        self.apply_with_lease(CallLease::MayLapse, input, policies, now)
    }

    /// Like [`Self::apply`], for a caller that may itself hold the lease of the call in flight.
    pub fn apply_with_lease(
        &mut self,
        lease: CallLease,
        input: &Input,
        policies: &Policies,
        now: Time,
    ) -> Applied {
        let mut transition = Transition::new(self, lease, policies, now);
        if !goes_before_timers(input) {
            transition.pass_time();
        }
        transition.applied.error = transition.apply_input(input).err();
        transition.pass_time();
        transition.applied
    }
}

/// Whether an input must be applied before the record's timers are checked.
fn goes_before_timers(input: &Input) -> bool {
    match input {
        // A worker's own report says more than the lapse of its lease.
        Input::CallEnded { .. } | Input::CheckedBack { .. } => true,
        // The notification may have gone out in the data-loss window, before it expired.
        Input::LedgerRestored(_) => true,
        // These correct the times that the timers read.
        Input::ClockSteppedBack(_) | Input::WasSetAside { .. } => true,
        _ => false,
    }
}

impl Transition<'_> {
    fn limit_priority(&mut self) {
        let from = self.record.priority;
        let to = self.policies.limits_of(&self.record.tenant).allowed_priority(from);
        if to != from {
            self.record.priority = to;
            self.add_history(HistoryEvent::PriorityLowered { from, to });
        }
    }

    fn apply_input(&mut self, input: &Input) -> Result<(), TransitionError> {
        match input {
            Input::TimePassed | Input::PutBack => {}
            Input::ClockSteppedBack(step) => self.correct_for_clock_step(*step),
            Input::WasSetAside { clock_step, data_loss_window } => {
                if self.record.call_in_flight().is_some() {
                    self.record.delivery_state.may_have_missed_reply = true;
                }
                self.correct_for_clock_step(*clock_step);
                if let Some(window) = data_loss_window {
                    self.add_forgotten_calls(*window);
                }
            }
            Input::GroupRefused { vendor, kind, until } => self.hold_back(vendor, *kind, *until),
            Input::SuppressionChecked(listed) => self.leave_out_suppressed(listed),
            Input::OptedOut => self.record_opt_out(),
            Input::Claim(vendor, kind) => self.claim(vendor, *kind),
            Input::RepeatNow(vendor) => self.repeat_now(vendor)?,
            Input::CallEnded { number, report } => {
                self.check_for_contradiction(|this| this.end_call(*number, report));
            }
            Input::LookedUp { lookup, by } => {
                self.check_for_contradiction(|this| this.read_lookup(lookup, by.as_ref()));
            }
            Input::CalledBack(vendor, callback) => {
                self.check_for_contradiction(|this| this.read_callback(vendor, callback));
            }
            Input::StatementListed { vendor, records, by } => {
                self.check_for_contradiction(|this| this.read_statement(vendor, records, by));
            }
            Input::SourceDelivery { receipt, duplicate } => {
                let receipt = receipt.clone();
                self.add_history(HistoryEvent::SourceDelivery { receipt, duplicate: *duplicate });
            }
            Input::AckFailed(receipt) => {
                self.add_history(HistoryEvent::AckFailed { receipt: receipt.clone() });
            }
            Input::Decide { decision, by } => self.decide(*decision, by)?,
            Input::CheckedBack { number, answer, status } => {
                self.end_check_back(*number, *answer, *status);
            }
            Input::Superseded(supersession) => self.supersede(supersession),
            Input::Cancel { by, note } => self.cancel(by, note.as_deref())?,
            Input::Resolve { resolution, by, note } => self.resolve(*resolution, None, by, note)?,
            Input::ResolveAsMessage { message_id, by, note } => {
                self.resolve(ManualResolution::Sent, Some(message_id), by, note)?;
            }
            Input::WithdrawResolution { by, note } => self.withdraw_resolution(by, note)?,
            Input::Acknowledge { period, by, note } => self.acknowledge(*period, by, note)?,
            Input::Assign { assignee, by, note } => self.assign(assignee.clone(), by, note.clone()),
            Input::Note { by, note } => {
                self.add_history(HistoryEvent::Noted { by: by.clone(), note: note.clone() });
            }
            Input::Resend(authorization, vendor) => self.allow_resend(authorization, vendor)?,
            Input::ReplayedAs(replay, authorization) => {
                self.mark_replayed(replay, authorization)?;
            }
            Input::ReplayOf(original, authorization) => {
                self.mark_as_replay_of(original, authorization);
            }
            Input::LedgerRestored(window) => self.add_forgotten_calls(*window),
            Input::ArrivedInRecovery(window) => self.arrive_in_recovery(*window),
            Input::Erase { by } => self.request_erasure(by),
            Input::RetentionCutoff(cutoff) => self.request_erasure_if_old(*cutoff),
        }
        Ok(())
    }
}
