//! Twilio Programmable Messaging. It takes no idempotency key and no reference of ours, so our key
//! travels in the callback's URL, which Twilio signs.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `callback.rs`: checks a callback's signature, and whether Twilio can reach our URL.
//! - `possible_matches.rs`: finds listed messages that may be ours.
//! - `opt_outs.rs`: bounces, STOP and START.
//! - `refusals.rs`: what each error code is about.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod callback;
mod config;
mod opt_outs;
mod possible_matches;
mod refusals;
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
    name: "twilio",
    read_section: read_section::<config::TwilioSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: false,
        has_idempotency_key: false,
        callbacks: Callbacks::UrlInEachCall,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Twilio, point_at: add_base_url, sample: samples::sms },
    export: &EXPORT,
};

/// Its console's CSV, and its API's JSON.
const EXPORT: ExportLayout = ExportLayout {
    message_id: &["Sid"],
    time: &["SentDate", "date_sent", "date_created"],
    words: &[
        ("canceled", DeliveryReport::UNDELIVERED),
        ("partiallydelivered", DeliveryReport::PENDING),
    ],
    inbound_words: &["received", "receiving"],
    ..ExportLayout::UNKNOWN
};
