//! The demo's config, with times short enough to watch.

use std::time::Duration;

use mock_provider::Behaviour;

use crate::providers::{GENERIC_HTTP, VendorKind};

pub const NAMESPACE: &str = "demo";
pub const CONCURRENCY: usize = 64;
pub const TIMEOUT: Duration = Duration::from_millis(800);

/// The keys that go above the vendors' tables.
pub fn head(api_url: &str) -> String {
    format!("namespace = '{NAMESPACE}'\npublic_url = '{api_url}'\nreconcile.delays = ['300ms']\n")
}

/// A vendor's table, for the mock at `url`. Only an `http` vendor is given `name`. Any other is
/// named after its kind.
pub fn vendor(name: &str, kind: VendorKind, url: &str, behaviour: &Behaviour) -> String {
    let limits = format!(
        "concurrency = {CONCURRENCY}\ntimeout = '{}ms'\nretry.delays = ['100ms']\n",
        TIMEOUT.as_millis()
    );
    let (table, has_lookup) = if kind == GENERIC_HTTP {
        (http_table(name, url, behaviour), behaviour.lookup)
    } else {
        (kind.mock_table(url), kind.init.has_lookup)
    };
    let settle = if has_lookup {
        "lookup.settle = '300ms'\nlookup.settle_unwitnessed = '1600ms'\n"
    } else {
        "settle = '300ms'\n"
    };
    table + &limits + settle
}

fn http_table(name: &str, url: &str, behaviour: &Behaviour) -> String {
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
