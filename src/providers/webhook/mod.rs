//! Posts each notification to a URL of the user's, as a Standard Webhook. Our key is the
//! `webhook-id`, by which the receiver can recognise a repeat.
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

use crate::providers::{
    common::samples,
    export::ExportLayout,
    kind::{Callbacks, InitTemplate, MockSetup, VendorKind, read_section},
};

pub const KIND: VendorKind = VendorKind {
    name: "webhook",
    read_section: read_section::<config::WebhookSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: false,
        has_idempotency_key: true,
        callbacks: Callbacks::None,
        needs_vendor_template: false,
    },
    mock: &MockSetup {
        dialect: Dialect::Webhook,
        point_at: |table, url| table.replace("${WEBHOOK_URL}", url),
        sample: samples::sms,
    },
    export: &ExportLayout::UNKNOWN,
};
