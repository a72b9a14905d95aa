//! Telnyx, for SMS. It takes an idempotency key. Our key is also in each message's webhook URL,
//! which comes back in the signed body of the webhook.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests, replies and webhooks.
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
    name: "telnyx",
    read_section: read_section::<config::TelnyxSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: false,
        has_idempotency_key: true,
        callbacks: Callbacks::UrlInEachCall,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Telnyx, point_at: add_base_url, sample: samples::sms },
    export: &EXPORT,
};

/// Its message detail records as CSV.
const EXPORT: ExportLayout = ExportLayout {
    message_id: &["Unique Mdr ID", "id"],
    to: &["Terminating number", "cld"],
    time: &["CreateTimestamp(UTC)", "created_at"],
    is_utc: true,
    words: &[
        ("deliveryunconfirmed", DeliveryReport::PENDING),
        ("sendingfailed", DeliveryReport::UNDELIVERED),
        ("deliveryfailed", DeliveryReport::UNDELIVERED),
        ("expired", DeliveryReport::UNDELIVERED),
    ],
    inbound_words: &["received"],
    ..ExportLayout::UNKNOWN
};
