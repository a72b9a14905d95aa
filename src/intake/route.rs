//! Chooses a message's route and its first vendor, and checks that the route can carry the message.

use super::rejection::Rejection;
use crate::{
    config::Config,
    ledger::Routing,
    model::{Message, MessageDefaults, RouteName, Tenant},
};

pub fn route(config: &Config, tenant: &Tenant, message: &Message) -> Result<Routing, Rejection> {
    route_changed(config, tenant, message, message)
}

fn allowed_routes<'a>(config: &'a Config, tenant: &Tenant) -> &'a [RouteName] {
    config.tenants.get(tenant).map_or(&[], |settings| &settings.routes)
}

/// The route of a message that names none.
pub(super) fn default_route<'a>(config: &'a Config, tenant: &Tenant) -> Option<&'a RouteName> {
    match allowed_routes(config, tenant) {
        [only] => Some(only),
        allowed => config.default_route.as_ref().filter(|route| allowed.contains(route)),
    }
}

/// Routes a message that intake has changed. The payload hash is of the message as it was submitted.
pub(super) fn route_changed(
    config: &Config,
    tenant: &Tenant,
    message: &Message,
    submitted: &Message,
) -> Result<Routing, Rejection> {
    let allowed = allowed_routes(config, tenant);
    let default_route = default_route(config, tenant);
    let chosen = match &message.route {
        Some(wanted) => allowed.iter().find(|route| route.as_str() == wanted),
        // A bare cancellation is never sent, so it can be recorded under any route.
        None if message.is_bare_cancellation() => default_route.or(allowed.first()),
        None => default_route,
    };
    let Some((name, route)) = chosen.and_then(|name| config.policies.routes.get_key_value(name))
    else {
        let names = allowed.iter().map(|route| route.as_str()).collect::<Vec<_>>().join(", ");
        let problem = if message.route.is_some() { "is not known" } else { "is required" };
        return Err(Rejection::invalid("route", format!("{problem}; use one of {names}")));
    };
    if let Some(other) = message.options.keys().find(|vendor| !route.vendors.contains(vendor)) {
        let why = format!("is for a vendor that is not on its route, `{name}`");
        return Err(Rejection::invalid(format!("options.{other}"), why));
    }
    let mut vendors = route.vendors.iter().flat_map(|name| config.vendors.get(name));
    if !message.is_bare_cancellation() {
        // Backup vendors are checked too. Otherwise only an outage would show that one of them
        // cannot carry the message.
        for vendor in vendors.clone() {
            vendor
                .check(message)
                .map_err(|unsupported| Rejection::invalid(unsupported.field, unsupported.reason))?;
        }
    }
    let first = vendors.next().ok_or_else(|| Rejection::invalid("route", "has no vendor"))?;
    let defaults =
        MessageDefaults { route: default_route.map(ToString::to_string), from: first.from.clone() };
    // Each vendor is also a route of its own name, and such a route is not recorded.
    let route = if name.as_str() == first.name.as_str() { None } else { Some(name.clone()) };
    Ok(Routing {
        vendor: first.name.clone(),
        route,
        hash: submitted.hash(&defaults),
        defaults,
        as_submitted: None,
    })
}
