//! Keeps the content of a sensitive notification out of the places that hold its raw JSON: an
//! outbox, and the archive.

use serde_json::json;

use super::{fields::Fields, route::default_route};
use crate::{
    config::Config,
    formats::json::RawObject,
    model::{RouteName, Tenant},
};

/// Whether this JSON is for a sensitive route. If its route cannot be told, it counts as sensitive
/// when the tenant's default route is, or when the name of a sensitive route appears in it.
pub fn may_be_sensitive(config: &Config, tenant: &Tenant, json: &[u8]) -> bool {
    let routes = config.policies.routes.iter();
    let sensitive: Vec<&RouteName> =
        routes.filter(|(_, route)| route.is_sensitive).map(|(name, _)| name).collect();
    if sensitive.is_empty() {
        return false;
    }
    let is_default_sensitive =
        default_route(config, tenant).is_some_and(|route| sensitive.contains(&route));
    let named =
        RawObject::parse(json).and_then(|object| Fields::new(object, "").text("route").ok());
    match named.map(|route| route.map(|name| name.parse::<RouteName>())) {
        Some(None) => is_default_sensitive,
        Some(Some(Ok(route))) if config.policies.routes.contains_key(&route) => {
            sensitive.contains(&&route)
        }
        _ => {
            let text = String::from_utf8_lossy(json).to_lowercase();
            is_default_sensitive
                || sensitive.iter().any(|route| text.contains(&route.as_str().to_lowercase()))
        }
    }
}

/// What the archive keeps of a sensitive message. Intake refuses `content_removed` as an unknown
/// field, so the entry cannot be replayed as it is.
pub fn without_content(json: &[u8]) -> Vec<u8> {
    let fields = RawObject::parse(json).map(|object| Fields::new(object, ""));
    let [id, to, route] =
        ["id", "to", "route"].map(|name| fields.as_ref()?.identifier(name).ok().flatten());
    json!({ "id": id, "to": to, "route": route, "content_removed": true }).to_string().into()
}
