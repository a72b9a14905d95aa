//! Keeps the content of a sensitive notification out of the places that hold its raw JSON: an
//! outbox, and the archive.

use serde_json::json;

use super::{fields::Fields, route::default_route};
use crate::{
    config::Config,
    formats::json::RawObject,
    model::{RouteName, Tenant},
};

/// The most typing errors that a misspelled route may have, and still be taken for a sensitive one.
const MAX_TYPING_ERRORS: usize = 2;

/// Whether this JSON is for a sensitive route, or was probably meant for one.
pub fn may_be_sensitive(config: &Config, tenant: &Tenant, json: &[u8]) -> bool {
    let routes = &config.policies.routes;
    let sensitive = routes.iter().filter(|(_, route)| route.is_sensitive);
    let sensitive: Vec<String> = sensitive.map(|(name, _)| name.as_str().to_lowercase()).collect();
    if sensitive.is_empty() {
        return false;
    }
    let is_default_sensitive = default_route(config, tenant)
        .is_some_and(|name| routes.get(name).is_some_and(|route| route.is_sensitive));
    let Some(object) = RawObject::parse(json) else {
        let text = String::from_utf8_lossy(json).to_lowercase();
        return is_default_sensitive || sensitive.iter().any(|name| is_quoted_in(&text, name));
    };
    let members = object.members.iter().filter(|(name, _)| name.eq_ignore_ascii_case("route"));
    let named: Vec<&str> = members.filter_map(|(name, _)| object.get(name)).collect();
    let names_sensitive_route = |raw: &&str| {
        let written = raw.trim_matches(|character: char| !character.is_alphanumeric());
        match written.parse::<RouteName>().ok().and_then(|name| routes.get(&name)) {
            Some(route) => route.is_sensitive,
            None => is_default_sensitive || sensitive.iter().any(|name| resembles(written, name)),
        }
    };
    if named.is_empty() { is_default_sensitive } else { named.iter().any(names_sensitive_route) }
}

/// The quotation marks may be escaped, as they are in JSON that was encoded twice.
fn is_quoted_in(text: &str, name: &str) -> bool {
    ["\"", "\\\"", "'"].iter().any(|mark| text.contains(&format!("{mark}{name}{mark}")))
}

fn resembles(written: &str, name: &str) -> bool {
    written.len() <= name.len() + MAX_TYPING_ERRORS
        && strsim::damerau_levenshtein(&written.to_lowercase(), name) <= MAX_TYPING_ERRORS
}

/// What the archive keeps of a sensitive message. Intake refuses `content_removed` as an unknown
/// field, so the entry cannot be replayed as it is.
pub fn without_content(json: &[u8]) -> Vec<u8> {
    let fields = RawObject::parse(json).map(|object| Fields::new(object, ""));
    let [id, to, route] =
        ["id", "to", "route"].map(|name| fields.as_ref()?.identifier(name).ok().flatten());
    json!({ "id": id, "to": to, "route": route, "content_removed": true }).to_string().into()
}

/// Whether [`without_content`] made these bytes.
pub fn is_without_content(json: &[u8]) -> bool {
    RawObject::parse(json).is_some_and(|object| object.get("content_removed") == Some("true"))
}
