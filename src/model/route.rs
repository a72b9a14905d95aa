//! Which vendors a notification may go through, and when it may leave one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Call, Gates, Policies, Policy, Record, State, Time, VendorName};

#[derive(Clone, Debug)]
pub struct Route {
    /// In order of preference, and never empty.
    pub vendors: Vec<VendorName>,
    pub on_doubt: OnDoubt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnDoubt {
    #[default]
    Wait,
    /// Send once more at once, at the risk of a duplicate.
    Resend,
}

/// Whose acceptance of the risk allows one call in spite of a doubt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resend {
    ByRoute,
    ByPerson,
}

impl Route {
    pub fn position(&self, vendor: &VendorName) -> Option<usize> {
        self.vendors.iter().position(|it| it == vendor)
    }

    /// Each vendor once, from the one after `vendor` round to `vendor` itself.
    pub fn after(&self, vendor: &VendorName) -> impl Iterator<Item = &VendorName> {
        let (earlier, later) = self.vendors.split_at(self.position(vendor).map_or(0, |it| it + 1));
        later.iter().chain(earlier)
    }
}

impl Record {
    pub fn vendor_of<'a>(&'a self, call: &'a Call) -> &'a VendorName {
        call.vendor.as_ref().unwrap_or(&self.vendor)
    }

    /// The calls that went to the vendor that it is with now.
    pub(super) fn calls_here(&self) -> impl DoubleEndedIterator<Item = &Call> {
        self.facts.calls.iter().filter(|call| *self.vendor_of(call) == self.vendor)
    }

    /// A row that has ever been in doubt stays with its vendor, unless the risk has been accepted.
    pub fn may_change_vendor(&self) -> bool {
        let is_free = match self.state() {
            State::Pending => self.facts.first_doubt.is_none(),
            State::Unknown => self.facts.resend.is_some() && self.call_in_flight().is_none(),
            _ => false,
        };
        is_free && self.route.is_some()
    }

    /// The vendor for a person's resend: its own if the latest call to that worked, and otherwise
    /// the one on its route that is in the least trouble.
    pub fn vendor_for_resend<'a>(
        &'a self,
        policies: &'a Policies,
        gates: &Gates,
        now: Time,
    ) -> &'a VendorName {
        let route = self.route.as_ref().and_then(|route| policies.routes.get(route));
        let others = route.into_iter().flat_map(|route| route.after(&self.vendor));
        let trouble = |vendor: &&VendorName| {
            gates.get(*vendor).map_or(0, |gate| gate.trouble(policies.of(vendor), now))
        };
        let candidates = [&self.vendor].into_iter().chain(others);
        let configured = candidates.filter(|vendor| policies.of(vendor).is_configured);
        configured.min_by_key(trouble).unwrap_or(&self.vendor)
    }

    /// Whether an accepted risk still has anything to gain.
    pub(super) fn may_resend(&self, policy: &Policy, at: Time) -> bool {
        let facts = &self.facts;
        let is_wanted = facts.stop.is_none() && facts.refusal.is_none() && !self.has_expired(at);
        self.state() == State::Unknown && is_wanted && self.spent_budget(policy, at).is_none()
    }
}
