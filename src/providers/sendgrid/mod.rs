//! Twilio SendGrid, for e-mail. Our key is a custom argument, which comes back in its signed
//! webhook and in the details of each message in its Email Logs.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `events.rs`: its webhook's signature, and what its events say.
//! - `lookup.rs`: the search of its Email Logs.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
mod events;
mod lookup;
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
    name: "sendgrid",
    read_section: read_section::<config::SendgridSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::SetUpAtVendor,
        needs_vendor_template: false,
    },
    mock: &MockSetup {
        dialect: Dialect::Sendgrid,
        point_at: |table, url| add_base_url(table, url) + "lookup.rate = \"1000/s\"\n",
        sample: samples::email,
    },
    export: &EXPORT,
};

/// Its Email Activity CSV, which has a row for each event.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["unique_args.didsend"],
    message_id: &["recv_message_id"],
    status: &["event"],
    to: &["email"],
    time: &["processed"],
    is_utc: true,
    words: &[
        ("open", DeliveryReport::DELIVERED),
        ("click", DeliveryReport::DELIVERED),
        ("bounce", DeliveryReport::UNDELIVERED),
        ("blocked", DeliveryReport::SOFT_BOUNCE),
        ("drop", DeliveryReport::UNDELIVERED),
        ("dropped", DeliveryReport::UNDELIVERED),
        ("spamreport", DeliveryReport::COMPLAINT),
        ("unsubscribe", DeliveryReport::OPT_OUT),
        ("groupunsubscribe", DeliveryReport::OPT_OUT),
    ],
    ..ExportLayout::UNKNOWN
};
