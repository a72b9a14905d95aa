//! Resend, for e-mail. It sends once for each idempotency key, and returns our key as a tag in its
//! webhooks.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
#[cfg(test)]
mod tests;

use mock_provider::Dialect;

use crate::{
    model::DeliveryReport,
    providers::{
        common::samples,
        export::ExportLayout,
        kind::{Callbacks, InitTemplate, MockSetup, VendorKind, add_base_url, read_section},
    },
};

pub const KIND: VendorKind = VendorKind {
    name: "resend",
    read_section: read_section::<config::ResendSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: false,
        has_idempotency_key: true,
        callbacks: Callbacks::SetUpAtVendor,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Resend, point_at: add_base_url, sample: samples::email },
    export: &EXPORT,
};

/// Its dashboard's CSV, and its API's JSON.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["tags.didsend"],
    message_id: &["id"],
    status: &["last_event"],
    time: &["created_at"],
    is_utc: true,
    words: &[
        ("suppressed", DeliveryReport::UNDELIVERED),
        ("canceled", DeliveryReport::UNDELIVERED),
    ],
    ..ExportLayout::UNKNOWN
};
