//! What each adapter makes of its vendor's replies, with no network.

mod duplicates;
mod refusals;

use std::{path::Path, sync::Arc};

use serde_json::{Value, json};

use super::{Kind, Reply, Vendor};
use crate::{cli::samples, config::Config, model::Message};

const HTTP: &str = r#"
    [vendors.acme]
    kind = "http"
    from = "Shop"
    [vendors.acme.send]
    url = "https://acme.example/send"
    json = { key = "{{ idempotency_key }}", to = "{{ to }}", from = "{{ from }}", template = "{{ vendor_template }}", stream = "main" }
    message_id = "$.id"
    replies = [
      { status = 400, path = "$.error", equals = "sender", means = "access_refused", group = "from" },
      { status = 200, path = "$.error", equals = "template", means = "access_refused", group = "vendor_template" },
      { status = 429, path = "$.error", equals = "country", means = "throttled", group = "country" },
      { status = 429, path = "$.error", equals = "stream", means = "throttled", group = "options.stream" },
      { status = 429, path = "$.error", equals = "number", means = "recipient_throttled" },
      { status = 400, path = "$.error", equals = "key", means = "access_refused" },
    ]
    [vendors.acme.lookup]
    url = "https://acme.example/messages?to={{ to }}"
    pages = { next = "$.next", parameter = "after" }
    records = "$.messages"
    status = "$.status"
    reference = "$.key"
    message_id = "$.id"
    sent = ["sent"]
    settle = "1m"
    retention = "1d"
"#;

/// The vendor `acme`. `more` is added to its table.
fn vendor(kind: Kind, more: &str) -> Arc<Vendor> {
    let table = match kind {
        Kind::Http => HTTP.to_owned(),
        _ => samples::mock_table(kind, "https://acme.example")
            .replace(&format!("[vendors.{kind}]"), "[vendors.acme]"),
    };
    let config = Config::parse(&format!("{table}\n{more}"), Path::new("test.toml"));
    config.unwrap().vendors.pop_first().unwrap().1
}

fn message(base: &Value, fields: &Value) -> Message {
    let mut message = base.as_object().unwrap().clone();
    message.extend(fields.as_object().unwrap().clone());
    serde_json::from_value(json!(message)).unwrap()
}

fn reply(status: u16, body: &Value) -> Reply {
    Reply { status, retry_after: None, body: body.to_string().into() }
}
