//! Alibaba Cloud SMS. Our key is the `OutId`, which Alibaba lists but cannot search by. So a lookup
//! reads everything that was sent to the number, on each day when the message could have gone out.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `signature.rs`: signs each request with the access key.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
mod signature;
#[cfg(test)]
mod tests;

use mock_provider::Dialect;
use serde_json::{Value, json};

use crate::{
    model::DeliveryReport,
    providers::{
        export::ExportLayout,
        kind::{Callbacks, InitTemplate, MockSetup, VendorKind, add_base_url, read_section},
    },
};

pub const KIND: VendorKind = VendorKind {
    name: "aliyun-sms",
    read_section: read_section::<config::AliyunSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::None,
        needs_vendor_template: true,
    },
    mock: &MockSetup { dialect: Dialect::AliyunSms, point_at: add_base_url, sample },
    export: &EXPORT,
};

/// The records of `QuerySendDetails`, as JSON.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["OutId"],
    status: &["SendStatus"],
    to: &["PhoneNum"],
    words: &[
        ("1", DeliveryReport::PENDING),
        ("2", DeliveryReport::UNDELIVERED),
        ("3", DeliveryReport::DELIVERED),
    ],
    ..ExportLayout::UNKNOWN
};

fn sample(number: u32) -> Value {
    json!({ "to": format!("139{number:08}"), "vendor_template": "SMS_1", "data": { "order": number } })
}
