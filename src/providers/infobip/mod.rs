//! Infobip, for SMS. Our key is the message's ID there, so its logs can be asked for it directly.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests, replies and delivery reports.
//! - `statuses.rs`: what each status means.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
mod statuses;
#[cfg(test)]
mod tests;

use mock_provider::Dialect;

use crate::{
    model::DeliveryReport,
    providers::{
        common::samples,
        export::ExportLayout,
        kind::{Callbacks, InitTemplate, MockSetup, VendorKind, read_section},
    },
};

pub const KIND: VendorKind = VendorKind {
    name: "infobip",
    read_section: read_section::<config::InfobipSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::UrlInEachCall,
        needs_vendor_template: false,
    },
    mock: &MockSetup {
        dialect: Dialect::Infobip,
        point_at: |table, url| table.replace("${INFOBIP_BASE_URL}", url),
        sample: samples::sms,
    },
    export: &EXPORT,
};

/// Its logs as JSON. Our key is the message's ID there.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["messageId"],
    status: &["status.groupName"],
    to: &["destination"],
    time: &["sentAt"],
    words: &[
        ("undeliverable", DeliveryReport::UNDELIVERED),
        ("expired", DeliveryReport::UNDELIVERED),
    ],
    ..ExportLayout::UNKNOWN
};
