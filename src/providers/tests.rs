//! What the tests in the vendors' folders share.

use std::{any::Any, path::Path, sync::Arc};

use serde_json::{Value, json};

use super::{
    http::HttpApi,
    kind::VendorKind,
    lookup::{LookupCursor, LookupQuery},
    transport::HttpReply,
    vendor_config::VendorConfig,
};
use crate::{
    config::Config,
    model::{GroupKind, Message, NoEffect, RefusalScope, Time, Verdict},
};

/// The idempotency key that [`count_accepted`] searches for.
pub const KEY: &str = "0e8dd5a4-3b0c-5c1e-9d54-7f5a3a1f2b6c";

/// The first vendor in a config.
pub fn vendor_in(config: &str) -> Arc<VendorConfig> {
    Config::parse(config, Path::new("test.toml")).unwrap().vendors.pop_first().unwrap().1
}

/// A vendor named `acme`, made from the kind's `init` template with these keys added.
pub fn mock_vendor(kind: VendorKind, keys: &str) -> Arc<VendorConfig> {
    let table = kind.mock_table("https://acme.example");
    let table = table.replace(&format!("[vendors.{kind}]"), "[vendors.acme]");
    vendor_in(&format!("{table}\n{keys}"))
}

/// The fingerprint of a vendor named `acme` with these keys. If a release changed it, that release
/// could no longer resolve the calls that an earlier release left in doubt.
pub fn fingerprint(kind: VendorKind, keys: &str) -> i64 {
    vendor_in(&format!("[vendors.acme]\nkind = '{kind}'\n{keys}")).policy.identity.fingerprint.0
}

/// The HTTP parts of a vendor. `None` if it speaks another protocol.
pub fn http_api(vendor: &VendorConfig) -> Option<&HttpApi> {
    let factory: &dyn Any = &*vendor.factory;
    factory.downcast_ref()
}

/// A vendor and a message, against which the vendor's error replies are tested.
pub struct ErrorCase {
    pub vendor: Arc<VendorConfig>,
    pub message: Value,
}

impl ErrorCase {
    pub fn new(vendor: Arc<VendorConfig>, message: Value) -> Self {
        Self { vendor, message }
    }

    /// The same vendor, for a message with these fields too.
    pub fn with(&self, fields: Value) -> Self {
        Self { vendor: self.vendor.clone(), message: json!(message(&self.message, &fields)) }
    }

    pub fn group_name(&self, kind: GroupKind) -> Option<String> {
        self.vendor.adapter.group_name(kind, &message(&self.message, &json!({})))
    }

    /// Asserts who is held up by this reply: `message` if it fails for good, `alone`, `account`, or
    /// a group's kind and name. A limit adds `throttled` in front, and a reply that proves nothing
    /// is `doubt`.
    #[track_caller]
    pub fn expect(&self, status: u16, body: Value, expected: &str) {
        let message = message(&self.message, &json!({}));
        let report =
            http_api(&self.vendor).unwrap().adapter.read_send(&reply(status, &body), &message);
        let whom = match report.scope {
            RefusalScope::Account => "account".to_owned(),
            RefusalScope::Recipient => "alone".to_owned(),
            RefusalScope::Group(group) => {
                assert_eq!(self.group_name(group.kind).as_ref(), Some(&group.name));
                format!("{}: {}", group.kind, group.name)
            }
        };
        let found = match report.verdict {
            Verdict::NoEffect(NoEffect::Refused) => "message".to_owned(),
            Verdict::NoEffect(NoEffect::AccessRefused) => whom,
            Verdict::NoEffect(NoEffect::Throttled) => format!("throttled {whom}"),
            Verdict::Doubt(_) => "doubt".to_owned(),
            other => format!("{other:?}"),
        };
        assert_eq!(found, expected, "{status} {body} for {}", self.message);
    }
}

/// How many accepted messages the adapter finds in these pages, and how many pages it asks for.
pub fn count_accepted(
    vendor: &VendorConfig,
    to: &str,
    seeks_duplicates: bool,
    pages: &[Value],
) -> (usize, usize) {
    let adapter = &http_api(vendor).unwrap().adapter;
    let message = message(&json!({ "to": to }), &json!({}));
    let now: Time = "2031-01-10T12:00:00+08:00".parse().unwrap();
    let query = LookupQuery {
        key: KEY.parse().unwrap(),
        message: &message,
        // A notification that is checked for a duplicate is SENT, so one of its IDs is known.
        message_id: if seeks_duplicates { Some("2") } else { None },
        period: (now, now),
        now,
        seeks_duplicates,
    };
    let mut accepted = 0;
    let mut asked = 0;
    let mut cursor = Some(LookupCursor::default());
    while let Some(at) = cursor {
        assert!(adapter.lookup_request(&query, &at).is_some());
        let page = adapter.read_lookup(&query, &at, &reply(200, &pages[asked])).unwrap();
        accepted += page.records.iter().flatten().filter(|record| record.is_accepted()).count();
        asked += 1;
        cursor = page.next;
    }
    (accepted, asked)
}

fn message(base: &Value, fields: &Value) -> Message {
    let mut message = base.as_object().unwrap().clone();
    message.extend(fields.as_object().unwrap().clone());
    serde_json::from_value(json!(message)).unwrap()
}

fn reply(status: u16, body: &Value) -> HttpReply {
    HttpReply { status, retry_after: None, body: body.to_string().into() }
}
