//! Which notifications a worker may claim, as the vendors on a route fail and recover.

use std::{collections::BTreeMap, time::Duration};

use super::supersession::{in_doubt, now, parse, received};
use crate::model::{
    Actor, CheckBackPolicies, HealthSignal, Paused, Permit, Policies, Record, Route, Time,
    VendorControls, WorkKind,
    claim_planner::{ClaimPlanner, Selection, can_be_backup, possible_claimants},
};

/// The route `codes` goes through `acme`, `second` and `third`. The vendor `solo` shares no route.
struct Vendors {
    policies: Policies,
    controls: VendorControls,
    now: Time,
}

impl Vendors {
    fn healthy() -> Self {
        let policies = Policies::new(BTreeMap::new(), CheckBackPolicies::default());
        let mut vendors = Self { policies, controls: VendorControls::new(), now: now() };
        for vendor in ["acme", "second", "third", "solo"] {
            vendors = vendors.with_route(vendor, &[vendor]);
        }
        vendors.with_route("codes", &["acme", "second", "third"])
    }

    fn with_route(mut self, name: &str, vendors: &[&str]) -> Self {
        let vendors = vendors.iter().copied().map(parse).collect();
        self.policies.routes.insert(parse(name), Route::through(vendors));
        self
    }

    fn with_paused(mut self, vendor: &str) -> Self {
        let paused = Paused { since: self.now, by: Actor("on-call".into()), note: None };
        self.controls.entry(parse(vendor)).or_default().paused = Some(paused);
        self
    }

    /// Opens the vendor's breaker, and waits until its first probe is due.
    fn with_probing(mut self, vendor: &str) -> Self {
        let policy = self.policies.of(&parse(vendor));
        let failures = HealthSignal::Failed { began: self.now, count: policy.breaker.failures };
        self.controls.entry(parse(vendor)).or_default().record(failures, policy, self.now);
        let first_probe = policy.breaker.first_probe;
        self.after(first_probe)
    }

    fn after(mut self, wait: Duration) -> Self {
        self.now = self.now + wait;
        self
    }

    fn planner(&self) -> ClaimPlanner<'_, '_> {
        ClaimPlanner { policies: &self.policies, controls: &self.controls, now: self.now }
    }

    /// Describes each query of the vendor's worker.
    fn claims(&self, vendor: &str, kind: WorkKind) -> Vec<String> {
        let vendor = parse(vendor);
        let mut descriptions = Vec::new();
        for query in self.planner().queries(&vendor, kind) {
            let selection = match query.selection {
                Selection::Movable(route) => format!("movable on {route}"),
                Selection::MovableUrgent(route) => format!("urgent on {route}"),
                other => format!("{other:?}"),
            };
            descriptions.push(format!("{}: {selection}", query.vendor));
        }
        descriptions
    }

    fn calls(&self, vendor: &str) -> Vec<String> {
        self.claims(vendor, WorkKind::Calls)
    }

    fn has_probe_query(&self, vendor: &str, kind: WorkKind) -> bool {
        let vendor = parse(vendor);
        let Some(query) = self.planner().probe_query(&vendor, kind) else { return false };
        assert_eq!((query.vendor, query.selection), (&vendor, Selection::ProbeCandidates));
        true
    }
}

#[test]
fn while_every_vendor_is_healthy_each_worker_claims_only_its_own_notifications() {
    let vendors = Vendors::healthy();
    assert_eq!(vendors.calls("acme"), ["acme: All(Calls)"]);
    assert_eq!(vendors.calls("second"), ["second: All(Calls)"]);
    assert!(!vendors.has_probe_query("acme", WorkKind::Calls));
}

#[test]
fn only_calls_fail_over_and_only_timers_see_expiring_notifications() {
    let vendors = Vendors::healthy().with_paused("acme");
    assert_eq!(vendors.claims("second", WorkKind::Lookups), ["second: All(Lookups)"]);
    assert_eq!(vendors.claims("second", WorkKind::CheckBacks), ["second: All(CheckBacks)"]);
    assert_eq!(
        vendors.claims("second", WorkKind::Timers),
        ["second: All(Timers)", "second: Expiring"]
    );
}

#[test]
fn a_pause_denies_only_calls_and_only_to_that_vendor() {
    let vendors = Vendors::healthy().with_paused("acme");
    let permit = |vendor, kind| vendors.planner().permit(&parse(vendor), kind);
    assert_eq!(permit("acme", WorkKind::Calls), Permit::Deny);
    assert_eq!(permit("acme", WorkKind::Lookups), Permit::Allow);
    assert_eq!(permit("second", WorkKind::Calls), Permit::Allow);
}

#[test]
fn only_the_first_available_vendor_on_the_route_takes_over() {
    let vendors = Vendors::healthy().with_paused("acme");
    assert_eq!(vendors.calls("second"), ["second: All(Calls)", "acme: movable on codes"]);
    assert_eq!(vendors.calls("third"), ["third: All(Calls)"]);
    assert_eq!(vendors.calls("solo"), ["solo: All(Calls)"]);

    assert_eq!(
        vendors.with_paused("second").calls("third"),
        ["third: All(Calls)", "acme: movable on codes", "second: movable on codes"]
    );
}

#[test]
fn the_first_vendor_takes_notifications_back_from_an_unavailable_backup() {
    let vendors = Vendors::healthy().with_paused("third");
    assert_eq!(vendors.calls("acme"), ["acme: All(Calls)", "third: movable on codes"]);
}

#[test]
fn a_probing_vendor_leaves_its_urgent_notifications_to_the_backup() {
    let vendors = Vendors::healthy().with_probing("acme");
    assert_eq!(vendors.calls("acme"), ["acme: CallsExceptMovableUrgent"]);
    assert_eq!(vendors.calls("second"), ["second: All(Calls)", "acme: urgent on codes"]);
    assert!(vendors.has_probe_query("acme", WorkKind::Calls));
    assert!(!vendors.has_probe_query("acme", WorkKind::Lookups));
}

#[test]
fn a_probing_vendor_keeps_its_urgent_notifications_if_one_of_its_routes_has_no_backup() {
    let vendors = Vendors::healthy().with_route("receipts", &["acme"]).with_probing("acme");
    assert_eq!(vendors.calls("acme"), ["acme: All(Calls)"]);
    assert_eq!(vendors.calls("second"), ["second: All(Calls)"]);
}

#[test]
fn in_every_fifth_minute_a_probe_may_take_an_urgent_notification() {
    let vendors = Vendors::healthy().with_probing("acme").after(Duration::from_secs(4 * 60));
    assert_eq!(vendors.calls("acme"), ["acme: All(Calls)"]);
    assert_eq!(vendors.calls("second"), ["second: All(Calls)"]);
    assert!(!vendors.has_probe_query("acme", WorkKind::Calls));
}

#[test]
fn with_no_vendor_available_a_probing_vendor_may_probe_with_the_notifications_of_the_others() {
    let vendors = Vendors::healthy().with_paused("acme").with_paused("second");
    assert_eq!(
        vendors.with_probing("third").calls("third"),
        ["third: All(Calls)", "acme: movable on codes", "second: movable on codes"]
    );
}

#[test]
fn a_vendor_can_be_a_backup_only_if_it_shares_a_route() {
    let vendors = Vendors::healthy();
    let can_be = |vendor| can_be_backup(&vendors.policies, &parse(vendor));
    assert_eq!(["acme", "third", "solo", "unknown"].map(can_be), [true, true, false, false]);

    let pair = Vendors::healthy().with_route("pair", &["acme", "solo"]);
    assert!(can_be_backup(&pair.policies, &parse("solo")));
}

#[test]
fn other_vendors_might_claim_a_notification_only_while_it_may_move() {
    let vendors = Vendors::healthy();
    let claimants = |mut record: Record, route: Option<&str>| -> Vec<String> {
        record.route = route.map(parse);
        possible_claimants(&vendors.policies, &record).map(ToString::to_string).collect()
    };
    let pending = received(1, |_| {});
    assert_eq!(claimants(pending.clone(), Some("codes")), ["acme", "second", "third", "acme"]);
    assert_eq!(claimants(pending.clone(), None), ["acme"]);
    assert_eq!(claimants(in_doubt(pending), Some("codes")), ["acme"]);
}
