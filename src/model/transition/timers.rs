//! What the passing of time alone does to a notification. It is checked on every transition.

use std::time::Duration;

use super::context::{CallLease, Transition};
use crate::model::{
    call::{Doubt, Verdict},
    delivery_state::Reconciliation,
    history::HistoryEvent,
    state::State,
    step::Step,
    stop_mark::StopMark,
};

/// How soon a lease that is [`CallLease::HeldHere`] past its end is checked again.
const LEASE_EXTENSION: Duration = Duration::from_secs(1);

impl Transition<'_> {
    /// Makes every change that needs only the clock, and then plans the next step. The order
    /// matters, because each change can alter the state that the next one reads.
    pub(super) fn pass_time(&mut self) {
        self.lapse_lease_if_ended();
        self.expire_if_due();
        self.give_up_if_budget_spent();
        self.abandon_if_unanswered();
        self.start_or_end_reconciliation();
        self.update_ended_at();
        self.return_after_recovery();
        self.drop_pointless_resend();
        self.return_to_vendor_in_doubt();
        self.drop_pointless_recheck();
        self.record.replan(self.policy, self.route(), self.now);
        if self.remove_unneeded_data() {
            self.drop_pointless_recheck();
            self.record.replan(self.policy, self.route(), self.now);
        }
        self.extend_held_lease();
    }

    /// If a worker has not reported by the end of its lease, it may have crashed during the call.
    /// The call is then in doubt.
    fn lapse_lease_if_ended(&mut self) {
        let Some(call) = self.record.call_in_flight() else { return };
        let number = call.number;
        let lease_end = call.lease_end();
        if self.now < lease_end || self.lease == CallLease::HeldHere {
            return;
        }
        let is_first_doubt = self.record.delivery_state.first_doubt.is_none();
        self.set_verdict(number, Verdict::Doubt(Doubt::LeaseLapsed), lease_end);
        self.add_history(HistoryEvent::LeaseLapsed { call: number });
        // A route accepts the risk when a vendor is silent, but not when we dropped its reply.
        if is_first_doubt && !self.record.delivery_state.may_have_missed_reply {
            self.resend_if_route_allows();
        }
    }

    fn expire_if_due(&mut self) {
        let is_waiting =
            matches!(self.record.state(), State::Prepared | State::Pending | State::Unknown);
        if is_waiting
            && self.record.delivery_state.stop_mark.is_none()
            && self.record.has_expired(self.now)
        {
            self.record.delivery_state.stop_mark = Some(StopMark::Expired);
            self.add_history(HistoryEvent::Expired);
        }
    }

    fn give_up_if_budget_spent(&mut self) {
        if self.record.state() == State::Pending
            && let Some(budget) = self.record.spent_budget(self.policy, self.now)
        {
            self.record.delivery_state.spent_budget = Some(budget);
            self.add_history(HistoryEvent::GaveUp);
        }
    }

    fn start_or_end_reconciliation(&mut self) {
        let is_unknown = self.record.state() == State::Unknown;
        let reconciliation = &mut self.record.delivery_state.reconciliation;
        if is_unknown {
            reconciliation.get_or_insert(Reconciliation::new(self.now));
        } else {
            *reconciliation = None;
        }
    }

    fn update_ended_at(&mut self) {
        let has_ended = matches!(self.record.state(), State::Failed | State::Skipped);
        let delivery_state = &mut self.record.delivery_state;
        if has_ended {
            delivery_state.ended_at.get_or_insert(self.now);
        } else {
            delivery_state.ended_at = None;
            delivery_state.end_acknowledged = false;
        }
    }

    /// A lease that has ended but did not lapse is held by this process. Without an extension, its
    /// timer would be due again at once.
    fn extend_held_lease(&mut self) {
        if let Some(next) = &mut self.record.delivery_state.next
            && next.step == Step::LapseLease
            && next.at <= self.now
        {
            next.at = self.now + LEASE_EXTENSION;
        }
    }
}
