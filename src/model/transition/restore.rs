//! What a restore of the ledger does to a notification. `model/restore.rs` explains forgotten
//! calls.

use std::time::Duration;

use super::context::Transition;
use crate::model::{
    call::{Call, Doubt, Verdict},
    history::HistoryEvent,
    ids::VendorName,
    restore::DataLossWindow,
    route::DuringRecovery,
    state::State,
};

impl Transition<'_> {
    /// The producer may be submitting a notification that was sent during `window` and then lost.
    pub(super) fn arrive_in_recovery(&mut self, window: DataLossWindow) {
        match self.route().map(|route| route.during_recovery).unwrap_or_default() {
            DuringRecovery::Wait => self.add_forgotten_calls(window),
            DuringRecovery::Send => self.add_history(HistoryEvent::RecoveryRiskAccepted),
        }
    }

    /// Adds a forgotten call at each vendor of the route, because any of them may have been called
    /// during `window`.
    pub(super) fn add_forgotten_calls(&mut self, window: DataLossWindow) {
        if !self.record.may_have_been_sent_in(window) {
            return;
        }
        if let Some(number) = self.record.call_in_flight().map(|call| call.number) {
            self.set_verdict(number, Verdict::Doubt(Doubt::LeaseLapsed), self.now);
            self.add_history(HistoryEvent::LeaseLapsed { call: number });
        }
        let current = self.record.vendor.clone();
        let on_route = self.route().into_iter().flat_map(|route| &route.vendors);
        let others = on_route.filter(|vendor| **vendor != current);
        for vendor in [&current].into_iter().chain(others) {
            self.add_forgotten_call(vendor, window);
        }
        let delivery_state = &mut self.record.delivery_state;
        // A pending resend may have been made during the window, and earlier lookups are out of
        // date.
        delivery_state.resend = None;
        delivery_state.reconciliation = None;
        if self.record.route.is_some() {
            delivery_state.vendor_before_recovery.get_or_insert(current);
        }
    }

    /// The call spans the whole window, and the time that a call begun at its end could take.
    fn add_forgotten_call(&mut self, vendor: &VendorName, window: DataLossWindow) {
        let policy = self.policies.of(vendor);
        let number = self.record.last_call_number() + 1;
        let verdict = Verdict::Doubt(Doubt::Forgotten);
        let call = Call {
            number,
            vendor: self.vendor_if_routed(vendor),
            began: window.since,
            deadline: window.until + policy.call_duration(),
            fingerprint: policy.identity.fingerprint,
            verdict,
            reported_at: Some(window.until),
            forgotten: true,
            extra_age: Duration::ZERO,
        };
        self.record.delivery_state.calls.push(call);
        self.set_verdict(number, verdict, self.now);
        let vendor = vendor.clone();
        self.add_history(HistoryEvent::ForgottenCall { call: number, vendor, window });
    }

    /// Once its forgotten calls are resolved, a notification that is still to be sent goes back to
    /// the vendor that it had before the restore.
    pub(super) fn return_after_recovery(&mut self) {
        let state = self.record.state();
        if state != State::Unknown
            && let Some(vendor) = self.record.delivery_state.vendor_before_recovery.take()
            && state.is_open()
        {
            self.switch_to(&vendor);
        }
    }
}
