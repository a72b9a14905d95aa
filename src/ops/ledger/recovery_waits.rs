//! Says in words which new messages wait during a recovery, and for how long.

use std::collections::BTreeMap;

use crate::model::{
    DataLossWindow, DuringRecovery, LookupPolicy, OnAbsent, Policies, Policy, Route, RouteName,
    format_duration,
};

pub fn describe_routes(policies: &Policies, window: DataLossWindow) -> BTreeMap<RouteName, String> {
    let routes = policies.routes.iter();
    routes.map(|(name, route)| (name.clone(), describe_route(route, policies, window))).collect()
}

/// A new message is in doubt at each vendor of its route, so it waits for the slowest of them.
fn describe_route(route: &Route, policies: &Policies, window: DataLossWindow) -> String {
    if route.during_recovery == DuringRecovery::Send {
        return "New messages are sent at once. A message that was already sent before the restore \
                will arrive twice."
            .into();
    }
    let mut longest_wait = Default::default();
    let to_send = "To send them at once instead, set `during_recovery = \"send\"` on the route.";
    for vendor in &route.vendors {
        let policy = policies.of(vendor);
        if route.vendors.len() == 1 && can_repeat(policy, window) {
            return format!(
                "New messages wait {}. They are then sent with an idempotency key, so `{vendor}` \
                 drops any that it already has.",
                format_duration(policy.reconcile_delays.nth(0))
            );
        }
        let Some(lookup) = usable_lookup(policy, window) else {
            if route.is_sensitive {
                return format!(
                    "New messages will not be sent, because `{vendor}` cannot show whether they \
                     went out before the restore. {to_send}"
                );
            }
            return format!(
                "New messages will not be sent until you resolve each as failed and replay it, \
                 because `{vendor}` cannot show whether they went out before the restore."
            );
        };
        let wait = policy.call_duration() + lookup.settle_without_canary.max(policy.settle);
        longest_wait = wait.max(longest_wait);
    }
    let expiry = route.expires_after.filter(|lifetime| *lifetime < longest_wait);
    let warning = expiry.map(|lifetime| {
        format!(
            " They expire after {}, so many will not be sent. {to_send}",
            format_duration(lifetime)
        )
    });
    format!(
        "New messages wait until a lookup shows that they did not go out before the restore. That \
         may take until {}, which is {} from now. After that, each waits only for its own lookup.{}",
        window.until + longest_wait,
        format_duration(longest_wait),
        warning.unwrap_or_default()
    )
}

/// The vendor's lookup, if its "not found" can be believed for the whole window.
fn usable_lookup(policy: &Policy, window: DataLossWindow) -> Option<&LookupPolicy> {
    let lookup = policy.lookup.as_ref()?;
    let covers_window = window.until.since(window.since) < lookup.retention;
    if lookup.on_absent == OnAbsent::Retry && covers_window { Some(lookup) } else { None }
}

/// As in `model/repeat.rs`, a forgotten call is repeated only if the vendor has no lookup.
fn can_repeat(policy: &Policy, window: DataLossWindow) -> bool {
    let repeat_ends = window.until + policy.timeout + policy.settle;
    let key_window = policy.identity.key_window();
    policy.lookup.is_none()
        && key_window.is_some_and(|key| repeat_ends < window.since + key / 10 * 9)
}
