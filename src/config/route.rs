//! `[routes.NAME]`: the vendors that a notification may go to, in the order of failover.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::retention::RetentionSection;
use crate::{
    formats::{
        config_values::{DurationValue, one_of},
        diagnostic::Diagnostic,
    },
    model::{DuringRecovery, OnDoubt, Priority, Route, RouteName, VendorName},
};

pub type Routes = BTreeMap<RouteName, Route>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RouteSection {
    vendors: Vec<VendorName>,
    #[serde(default)]
    on_doubt: OnDoubt,
    #[serde(default)]
    priority: Priority,
    expires_after: Option<DurationValue>,
    #[serde(default)]
    sensitive: bool,
    #[serde(default)]
    during_recovery: DuringRecovery,
    pub retention: Option<RetentionSection>,
}

/// Returns the configured routes, and for each vendor a route that has the vendor's name and only
/// that vendor.
pub fn check(
    sections: BTreeMap<RouteName, RouteSection>,
    known_vendors: &[VendorName],
) -> Result<Routes, Diagnostic> {
    let mut routes = Routes::new();
    for vendor in known_vendors {
        routes.insert(vendor.into(), Route::through(vec![vendor.clone()]));
    }
    for (name, section) in sections {
        let RouteSection { vendors, on_doubt, priority, during_recovery, .. } = section;
        if routes.contains_key(&name) {
            let text = "is already a vendor's name, which works as a route too; give this route \
                        another name";
            return Err(Diagnostic::new(format!("routes.{name}"), text));
        }
        let refuse = |text: String| Err(Diagnostic::new(format!("routes.{name}.vendors"), text));
        if vendors.is_empty() || !vendors.iter().all(|vendor| known_vendors.contains(vendor)) {
            return refuse(format!("must list one or more of {}", one_of(known_vendors)));
        }
        for (index, vendor) in vendors.iter().enumerate() {
            if vendors[..index].contains(vendor) {
                return refuse(format!(
                    "has `{vendor}` twice; list it once, because a route starts again from its \
                     first vendor after the last"
                ));
            }
        }
        let expires_after = section.expires_after.map(|span| span.0);
        if expires_after.is_some_and(|span| span.as_secs() == 0) {
            return Err(Diagnostic::new(
                format!("routes.{name}.expires_after"),
                "must be at least 1s",
            ));
        }
        routes.insert(
            name,
            Route {
                vendors,
                on_doubt,
                priority,
                expires_after,
                is_sensitive: section.sensitive,
                during_recovery,
            },
        );
    }
    Ok(routes)
}

/// Checks `default_route`. If it is not set and there is only one route, that route is the default.
pub fn check_default(
    route: Option<RouteName>,
    routes: &Routes,
) -> Result<Option<RouteName>, Diagnostic> {
    match route {
        Some(route) if !routes.contains_key(&route) => {
            let text = format!(
                "`{route}` is not a route or a vendor; use one of {}",
                one_of(routes.keys())
            );
            Err(Diagnostic::new("default_route", text))
        }
        None if routes.len() == 1 => Ok(routes.keys().next().cloned()),
        route => Ok(route),
    }
}
