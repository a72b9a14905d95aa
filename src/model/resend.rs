//! When a notification may change vendor or be resent, and which vendor gets the resend.

use super::{
    call::Verdict,
    delivery_state::Duplicate,
    ids::VendorName,
    policy::{Policies, Policy},
    record::Record,
    state::State,
    time::Time,
    vendor_control::VendorControls,
};

impl Record {
    /// Whether the recipient got, or may have got, the message more than once. Acknowledging the
    /// contradiction does not change this.
    pub fn duplicate(&self) -> Option<Duplicate> {
        let delivery_state = &self.delivery_state;
        let has_several = delivery_state.accepted.as_ref().is_some_and(|accepted| {
            accepted.message_ids.len() > 1 || !accepted.other_vendors.is_empty()
        });
        if has_several || delivery_state.duplicate == Some(Duplicate::Confirmed) {
            return Some(Duplicate::Confirmed);
        }
        // Ledger format 1 marked only an operator's resend, by its renewed budget.
        let was_resent =
            delivery_state.duplicate.is_some() || delivery_state.budget_renewal.is_some();
        let may_have_sent = delivery_state
            .calls
            .iter()
            .filter(|call| !matches!(call.verdict, Verdict::NoEffect(_)));
        (was_resent && may_have_sent.count() > 1).then_some(Duplicate::Possible)
    }

    /// A notification that has ever been in doubt stays with its vendor, because only that vendor
    /// can recognise a duplicate. The exception is a resend, for which someone has accepted the
    /// risk.
    pub fn may_change_vendor(&self) -> bool {
        let delivery_state = &self.delivery_state;
        let is_free_to_move = match self.state() {
            State::Pending => delivery_state.first_doubt.is_none(),
            State::Unknown => delivery_state.resend.is_some() && self.call_in_flight().is_none(),
            _ => false,
        };
        is_free_to_move && self.route.is_some()
    }

    /// The vendor for an operator's resend. It is the current vendor if the latest call to that
    /// vendor worked, and otherwise the vendor on the route with the lowest failure score.
    pub fn vendor_for_resend<'a>(
        &'a self,
        policies: &'a Policies,
        controls: &VendorControls,
        now: Time,
    ) -> &'a VendorName {
        let route = self.route.as_ref().and_then(|route| policies.routes.get(route));
        let others = route.into_iter().flat_map(|route| route.after(&self.vendor));
        let failure_score = |vendor: &&VendorName| {
            let control = controls.get(*vendor);
            control.map_or(0, |control| control.failure_score(policies.of(vendor), now))
        };
        let candidates = [&self.vendor].into_iter().chain(others);
        let configured = candidates.filter(|vendor| policies.of(vendor).is_configured);
        configured.min_by_key(failure_score).unwrap_or(&self.vendor)
    }

    /// Whether a resend is still useful: the notification is UNKNOWN, is still wanted, and has
    /// retry budget left.
    pub(super) fn may_resend(&self, policy: &Policy, at: Time) -> bool {
        let is_wanted = self.delivery_state.stop_mark.is_none()
            && self.delivery_state.refusal.is_none()
            && !self.has_expired(at);
        self.state() == State::Unknown && is_wanted && self.spent_budget(policy, at).is_none()
    }
}
