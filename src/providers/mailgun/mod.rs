//! Mailgun, for e-mail. Our key is a user variable, which comes back in its events: in its webhooks,
//! and in the list of a recipient's events.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `events.rs`: what its events say, and the search of them.
//! - `signature.rs`: checks a webhook's signature, which does not cover the event.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
mod events;
mod signature;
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
    name: "mailgun",
    read_section: read_section::<config::MailgunSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::SetUpAtVendor,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Mailgun, point_at: add_base_url, sample: samples::email },
    export: &EXPORT,
};

/// Its events as JSON. A failure may be temporary, so it shows only that the message was accepted.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["user-variables.didsend"],
    message_id: &["message.headers.message-id"],
    status: &["event"],
    time: &["timestamp"],
    words: &[("failed", DeliveryReport::PENDING), ("unsubscribed", DeliveryReport::OPT_OUT)],
    inbound_words: &["stored"],
    ..ExportLayout::UNKNOWN
};
