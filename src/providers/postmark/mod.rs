//! Postmark, for e-mail. Our key travels in a metadata field, which Postmark can search by and
//! returns in its webhooks.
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
    name: "postmark",
    read_section: read_section::<config::PostmarkSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::SetUpAtVendor,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Postmark, point_at: add_base_url, sample: samples::email },
    export: &EXPORT,
};

/// Its Messages API's JSON, and its webhooks' records.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["Metadata.didsend"],
    status: &["Type", "RecordType"],
    to: &["Recipients", "Email"],
    time: &["ReceivedAt", "DeliveredAt", "BouncedAt"],
    words: &[
        ("delivery", DeliveryReport::DELIVERED),
        ("open", DeliveryReport::DELIVERED),
        ("click", DeliveryReport::DELIVERED),
        ("spamcomplaint", DeliveryReport::COMPLAINT),
    ],
    ..ExportLayout::UNKNOWN
};
