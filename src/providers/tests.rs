//! What the tests in the vendors' folders share.

use std::{any::Any, path::Path, sync::Arc};

use serde_json::{Value, json};

use super::{
    callback::CallbackRequest,
    http::HttpApi,
    kind::VendorKind,
    lookup::{LookupCursor, LookupPage, LookupQuery},
    transport::HttpReply,
    vendor_config::VendorConfig,
};
use crate::{
    config::Config,
    model::{
        CallReport, DeliveryReport, GroupKind, LookupFault, Message, NoEffect, RefusalScope, Time,
        VendorRecord, Verdict,
    },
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

    /// Asserts what [`who_waits`] says of this reply.
    #[track_caller]
    pub fn expect(&self, status: u16, body: Value, expected: &str) {
        let message = message(&self.message, &json!({}));
        let report =
            http_api(&self.vendor).unwrap().adapter.read_send(&reply(status, &body), &message);
        if let RefusalScope::Group(group) = &report.scope {
            assert_eq!(self.group_name(group.kind).as_ref(), Some(&group.name));
        }
        let found = who_waits(&report);
        assert_eq!(found, expected, "{status} {body} for {}", self.message);
    }
}

/// Who is held up after a call: `message` if it fails for good, `alone`, `account`, or a group's
/// kind and name. A limit adds `throttled` in front, and a reply that proves nothing is `doubt`.
pub fn who_waits(report: &CallReport) -> String {
    let whom = match &report.scope {
        RefusalScope::Account => "account".to_owned(),
        RefusalScope::Recipient => "alone".to_owned(),
        RefusalScope::Group(group) => format!("{}: {}", group.kind, group.name),
    };
    match report.verdict {
        Verdict::NoEffect(NoEffect::Refused) => "message".to_owned(),
        Verdict::NoEffect(NoEffect::AccessRefused) => whom,
        Verdict::NoEffect(NoEffect::Throttled) => format!("throttled {whom}"),
        Verdict::Doubt(_) => "doubt".to_owned(),
        other => other.reason().to_string().replace('_', " "),
    }
}

/// The reports in an authenticated callback, with whether each has our key.
pub fn read_callback(vendor: &VendorConfig, body: &Value) -> Vec<(bool, DeliveryReport)> {
    let body = body.to_string();
    let request =
        CallbackRequest { headers: &Default::default(), query: None, body: body.as_bytes() };
    let callbacks = vendor.adapter.read_callback(&request).unwrap();
    callbacks.iter().map(|callback| (callback.key.is_some(), callback.delivery)).collect()
}

/// Whether a lookup that got these pages would count as "not found".
pub fn is_absent(vendor: &VendorConfig, to: &str, pages: &[Value]) -> bool {
    read_pages(vendor, to, false, pages).0.is_empty()
}

/// How many accepted messages the adapter finds in these pages, and how many pages it asks for.
pub fn count_accepted(
    vendor: &VendorConfig,
    to: &str,
    seeks_duplicates: bool,
    pages: &[Value],
) -> (usize, usize) {
    let (records, asked) = read_pages(vendor, to, seeks_duplicates, pages);
    (records.iter().flatten().filter(|record| record.is_accepted()).count(), asked)
}

/// Every record or fault in these pages, and how many pages the adapter asked for.
fn read_pages(
    vendor: &VendorConfig,
    to: &str,
    seeks_duplicates: bool,
    pages: &[Value],
) -> (Vec<Result<VendorRecord, LookupFault>>, usize) {
    let adapter = &http_api(vendor).unwrap().adapter;
    let message = message(&json!({ "to": to }), &json!({}));
    let now: Time = "2031-01-10T12:00:00+08:00".parse().unwrap();
    let query = LookupQuery {
        key: KEY.parse().unwrap(),
        message: std::borrow::Cow::Borrowed(&message),
        // A notification that is checked for a duplicate is SENT, so one of its IDs is known.
        message_id: if seeks_duplicates { Some("2") } else { None },
        period: (now, now),
        now,
        seeks_duplicates,
    };
    let mut records = Vec::new();
    let mut asked = 0;
    let mut cursor = Some(LookupCursor::default());
    while let Some(at) = cursor {
        assert!(adapter.lookup_request(&query, &at).is_some());
        let page = adapter.read_lookup(&query, &at, &reply(200, &pages[asked]));
        let page = page.unwrap_or_else(|fault| LookupPage::last([Err(fault)]));
        records.extend(page.records);
        asked += 1;
        cursor = page.next;
    }
    (records, asked)
}

fn message(base: &Value, fields: &Value) -> Message {
    let mut message = base.as_object().unwrap().clone();
    message.extend(fields.as_object().unwrap().clone());
    serde_json::from_value(json!(message)).unwrap()
}

fn reply(status: u16, body: &Value) -> HttpReply {
    HttpReply::new(status, body.to_string())
}
