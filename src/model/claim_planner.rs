//! Chooses which notifications a vendor's worker may claim, and so when traffic fails over.
//!
//! A worker claims its own vendor's notifications. A worker that makes calls also claims those of
//! an unavailable vendor, if its own vendor is the backup on their route. A notification moves only
//! when the backup has a free slot for it, so whatever is still waiting when the first vendor
//! recovers goes through the first vendor.

use super::{
    breaker::Permit,
    ids::{RouteName, VendorName},
    policy::Policies,
    record::Record,
    route::Route,
    step::WorkKind,
    time::Time,
    vendor_control::VendorControls,
};

/// Some notifications that a worker may claim. The ledger turns this into SQL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClaimQuery<'a> {
    /// The vendor that the notifications are with now.
    pub vendor: &'a VendorName,
    pub selection: Selection<'a>,
}

/// Which of a vendor's notifications a query selects.
///
/// A notification is *movable* if it waits for a call and may change vendor. It is *urgent* if its
/// priority is `high`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selection<'a> {
    /// Every notification that waits for this kind of work.
    All(WorkKind),
    /// Every notification that waits for a call, except the urgent ones that a backup can take.
    CallsExceptMovableUrgent,
    /// The movable notifications on this route.
    Movable(&'a RouteName),
    /// The movable notifications on this route that are urgent.
    MovableUrgent(&'a RouteName),
    /// Notifications that are not urgent and have never been called, least urgent and newest first.
    ProbeCandidates,
    /// Notifications that expire while they wait for a call, and sensitive ones that are in doubt.
    Expiring,
}

/// Everything that decides which notifications a worker may claim.
pub struct ClaimPlanner<'p, 'c> {
    pub policies: &'p Policies,
    pub controls: &'c VendorControls,
    pub now: Time,
}

impl<'p> ClaimPlanner<'p, '_> {
    /// What the vendor's control allows a worker to do. The breaker and the pause stop only calls.
    pub fn permit(&self, vendor: &VendorName, kind: WorkKind) -> Permit {
        match self.controls.get(vendor) {
            Some(control) if kind == WorkKind::Calls => {
                control.permit(self.policies.of(vendor), self.now)
            }
            _ => Permit::Allow,
        }
    }

    /// Where the vendor's worker for `kind` finds its notifications.
    pub fn queries(&self, vendor: &'p VendorName, kind: WorkKind) -> Vec<ClaimQuery<'p>> {
        let own = |selection| ClaimQuery { vendor, selection };
        match kind {
            WorkKind::Calls => {
                let selection = if self.leaves_urgent_to_backups(vendor) {
                    Selection::CallsExceptMovableUrgent
                } else {
                    Selection::All(kind)
                };
                let mut queries = vec![own(selection)];
                queries.extend(self.failover_queries(vendor));
                queries
            }
            WorkKind::Timers => vec![own(Selection::All(kind)), own(Selection::Expiring)],
            WorkKind::Lookups | WorkKind::CheckBacks => vec![own(Selection::All(kind))],
        }
    }

    /// The query to try before [`Self::queries`] while the breaker is open. The breaker's probe may
    /// end in doubt, so it should risk the least urgent notification.
    pub fn probe_query(&self, vendor: &'p VendorName, kind: WorkKind) -> Option<ClaimQuery<'p>> {
        if kind == WorkKind::Calls && self.probe_takes_least_urgent(vendor) {
            Some(ClaimQuery { vendor, selection: Selection::ProbeCandidates })
        } else {
            None
        }
    }

    /// The notifications of other vendors that `backup` takes over.
    fn failover_queries(&self, backup: &VendorName) -> Vec<ClaimQuery<'p>> {
        let mut queries = Vec::new();
        for (route_name, route) in routes_through(self.policies, backup) {
            // The first available vendor on a route takes over. If none is available, any vendor
            // may, because a vendor that is due a probe needs a notification to probe with.
            if self.first_available(route).is_some_and(|first| first != backup) {
                continue;
            }
            for vendor in route.vendors.iter().filter(|vendor| *vendor != backup) {
                if self.permit(vendor, WorkKind::Calls) == Permit::Deny {
                    queries.push(ClaimQuery { vendor, selection: Selection::Movable(route_name) });
                } else if self.leaves_urgent_to_backups(vendor) {
                    let selection = Selection::MovableUrgent(route_name);
                    queries.push(ClaimQuery { vendor, selection });
                }
            }
        }
        queries
    }

    /// Whether the vendor's probes leave its urgent notifications to its backups. They do so only
    /// if each configured route through the vendor has an available backup.
    fn leaves_urgent_to_backups(&self, vendor: &VendorName) -> bool {
        // Every vendor also has a built-in route with its own name, which never has a backup.
        let mut configured_routes = routes_through(self.policies, vendor)
            .filter(|(route_name, _)| route_name.as_str() != vendor.as_str());
        self.probe_takes_least_urgent(vendor)
            && configured_routes.all(|(_, route)| self.first_available(route).is_some())
    }

    fn probe_takes_least_urgent(&self, vendor: &VendorName) -> bool {
        self.controls.get(vendor).is_some_and(|control| control.probe_takes_least_urgent(self.now))
    }

    fn first_available(&self, route: &'p Route) -> Option<&'p VendorName> {
        route.vendors.iter().find(|vendor| self.permit(vendor, WorkKind::Calls) == Permit::Allow)
    }
}

/// Whether the vendor shares a route with another vendor, and so may have to take over from it.
pub fn can_be_backup(policies: &Policies, vendor: &VendorName) -> bool {
    routes_through(policies, vendor).any(|(_, route)| route.vendors.len() > 1)
}

/// The vendors whose workers might claim this notification: every vendor on its route if it may
/// move, followed by its current vendor. A vendor can appear twice.
pub fn possible_claimants<'a>(
    policies: &'a Policies,
    record: &'a Record,
) -> impl Iterator<Item = &'a VendorName> {
    let route = match &record.route {
        Some(route_name) if record.may_change_vendor() => policies.routes.get(route_name),
        _ => None,
    };
    route.into_iter().flat_map(|route| &route.vendors).chain([&record.vendor])
}

fn routes_through<'p>(
    policies: &'p Policies,
    vendor: &VendorName,
) -> impl Iterator<Item = (&'p RouteName, &'p Route)> {
    policies.routes.iter().filter(move |(_, route)| route.vendors.contains(vendor))
}
