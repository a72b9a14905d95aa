//! How a notification moves between the vendors of its route.

use super::context::Transition;
use crate::model::{
    call::{Call, NoEffect, Verdict},
    delivery_state::GroupRefusal,
    history::HistoryEvent,
    ids::VendorName,
    refusal_group::GroupKind,
    route::{OnDoubt, PendingResend},
    state::State,
    step::WorkKind,
    time::Time,
};

impl Transition<'_> {
    /// Runs after the latest call has ended. The notification moves on only if that call had no
    /// effect, for a reason that another vendor may not share.
    pub(super) fn fail_over(&mut self, verdict: Verdict) {
        use NoEffect::*;
        match verdict {
            Verdict::NoEffect(
                ConnectionFailed | Throttled | AccessRefused | NotProcessed | Unsendable,
            ) => self.move_to_next_vendor(),
            Verdict::NoEffect(_) | Verdict::InFlight | Verdict::Sent | Verdict::Doubt(_) => {}
        }
    }

    /// Moves to the next vendor that has not asked this notification to wait. If all have, it goes
    /// to the vendor whose wait ends first, which may be the current vendor.
    fn move_to_next_vendor(&mut self) {
        let Some(route) = self.route() else { return };
        let record = &*self.record;
        if !record.may_change_vendor() {
            return;
        }
        let ready_at = |vendor: &&VendorName| {
            let delivery_state = &record.delivery_state;
            let here = if **vendor == record.vendor { delivery_state.not_before } else { None };
            let not_before = here.or(delivery_state.not_before_elsewhere.get(vendor).copied());
            not_before.map_or(self.now, |at| at.max(self.now))
        };
        if let Some(next) = route.after(&record.vendor).min_by_key(ready_at)
            && *next != record.vendor
        {
            self.switch_to(next);
            self.add_history(HistoryEvent::Moved { to: next.clone(), was_unavailable: false });
        }
    }

    /// Moves the notification to `vendor`, if that is on its route and the notification may move.
    /// No call has failed: `vendor` can take it while the current vendor is unavailable.
    pub(super) fn divert(&mut self, vendor: &VendorName) {
        let is_on_route = self.route().is_some_and(|route| route.vendors.contains(vendor));
        if is_on_route && self.record.may_change_vendor() {
            self.switch_to(vendor);
            self.add_history(HistoryEvent::Moved { to: vendor.clone(), was_unavailable: true });
            self.pass_time();
        }
    }

    /// A call is due, but `vendor` is refusing one of the notification's groups. The notification
    /// fails over if it can, and otherwise waits without a call.
    pub(super) fn hold_back(&mut self, vendor: &VendorName, kind: GroupKind, until: Time) {
        if self.record.due_step(WorkKind::Calls, self.now).is_none() {
            return;
        }
        if *vendor != self.record.vendor {
            self.divert(vendor);
        }
        if *vendor == self.record.vendor {
            let delivery_state = &mut self.record.delivery_state;
            delivery_state.not_before = delivery_state.not_before.max(Some(until));
            let refusal = GroupRefusal { vendor: vendor.clone(), kind, at: self.now };
            let earlier = delivery_state.group_refusal.replace(refusal);
            if earlier.is_none_or(|earlier| earlier.vendor != *vendor) {
                self.add_history(HistoryEvent::HeldBack { vendor: vendor.clone(), kind });
            }
            self.move_to_next_vendor();
        }
    }

    /// Plans a resend if the route says `on_doubt = "resend"`. This runs only at a notification's
    /// first doubt, so turning the setting on later resends nothing that is already UNKNOWN.
    pub(super) fn resend_if_route_allows(&mut self) {
        let route_resends = self.route().is_some_and(|route| route.on_doubt == OnDoubt::Resend);
        if route_resends && self.record.may_resend(self.policy, self.now) {
            self.record.delivery_state.resend = Some(PendingResend::ByRoute);
            self.add_history(HistoryEvent::RiskAccepted);
            self.move_to_next_vendor();
        }
    }

    pub(super) fn drop_pointless_resend(&mut self) {
        // A resend in flight is kept, because it may yet prove to have spent no attempt.
        let is_waiting =
            self.record.delivery_state.resend.is_some() && self.record.call_in_flight().is_none();
        if is_waiting && !self.record.may_resend(self.policy, self.now) {
            self.record.delivery_state.resend = None;
        }
    }

    /// Once no resend is pending, an UNKNOWN notification moves to a vendor at which it has a call
    /// in doubt, so that the call can be looked up. If several such vendors can be asked, they take
    /// turns.
    pub(super) fn return_to_vendor_in_doubt(&mut self) {
        let record = &*self.record;
        let is_busy = record.delivery_state.resend.is_some() || record.call_in_flight().is_some();
        if is_busy || record.route.is_none() || record.state() != State::Unknown {
            return;
        }
        let can_be_looked_up = |call: &&Call| {
            let lookup = self.policies.of(record.vendor_of(call)).lookup.as_ref();
            lookup.is_some_and(|lookup| self.now < call.began + lookup.retention)
        };
        let candidates: Vec<_> = record.unresolved_doubts().filter(can_be_looked_up).collect();
        let call = if candidates.is_empty() {
            record.unresolved_doubts().next()
        } else {
            let reconciliation = record.delivery_state.reconciliation.as_ref();
            let steps = reconciliation.map_or(0, |reconciliation| reconciliation.steps as usize);
            Some(candidates[steps % candidates.len()])
        };
        if let Some(call) = call {
            let vendor = record.vendor_of(call).clone();
            self.switch_to(&vendor);
        }
    }
}
