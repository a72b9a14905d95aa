//! The demo's config, with times short enough to watch.

use std::time::Duration;

use mock_provider::Behaviour;

use crate::{cli::init, providers::Kind};

pub const NAMESPACE: &str = "demo";
pub const CONCURRENCY: usize = 64;
pub const TIMEOUT: Duration = Duration::from_millis(800);

pub fn head(api_url: &str) -> String {
    format!("namespace = '{NAMESPACE}'\npublic_url = '{api_url}'\nreconcile.delays = ['300ms']\n")
}

/// Only an `http` vendor takes `name`. Any other is named after its kind.
pub fn vendor(name: &str, kind: Kind, url: &str, behaviour: &Behaviour) -> String {
    let limits = format!(
        "concurrency = {CONCURRENCY}\ntimeout = '{}ms'\nretry.delays = ['100ms']\n",
        TIMEOUT.as_millis()
    );
    let (vendor, has_lookup) = match kind {
        Kind::Http => (described(name, url, behaviour), behaviour.lookup),
        kind => (init::mock_table(kind, url), init::has_lookup(kind)),
    };
    let settling = match has_lookup {
        true => "lookup.settle = '300ms'\nlookup.settle_unwitnessed = '1600ms'\n",
        false => "settle = '300ms'\n",
    };
    vendor + &limits + settling
}

fn described(name: &str, url: &str, behaviour: &Behaviour) -> String {
    let mut config = format!(
        r#"[vendors.{name}]
        kind = "http"
        send.url = "{url}/send"
        send.json = {{ reference = "{{{{ idempotency_key }}}}", to = "{{{{ to }}}}", body = "{{{{ body }}}}" }}
        send.message_id = "$.id"
        "#
    );
    if behaviour.key {
        config += "idempotency = { header = \"Idempotency-Key\", window = \"24h\" }\n";
    }
    if behaviour.lookup {
        config += &format!(
            r#"lookup.url = "{url}/messages?reference={{{{ idempotency_key }}}}"
            lookup.records = "$.messages"
            lookup.status = "$.status"
            lookup.message_id = "$.id"
            lookup.sent = ["delivered"]
            lookup.retention = "1d"
            "#
        );
    }
    config
}
