//! Amazon SES v2. It has no idempotency key and no search. Our key is a tag, which comes back in the
//! events that SES publishes through SNS.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `events.rs`: what its events say.
//! - `signature.rs`: signs requests, with the config's keys or those that AWS supplies.
//! - `sns.rs`: checks that a post is from our SNS topic, and confirms the subscription.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
mod events;
mod signature;
mod sns;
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
    name: "ses",
    read_section: read_section::<config::SesSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: false,
        has_idempotency_key: false,
        callbacks: Callbacks::SetUpAtVendor,
        needs_vendor_template: false,
    },
    mock: &MockSetup {
        dialect: Dialect::Ses,
        point_at: |table, url| {
            add_base_url(table, url) + &format!("callback.sns_url = \"{url}\"\n")
        },
        sample: samples::email,
    },
    export: &EXPORT,
};

/// Its events as JSON Lines, as Firehose writes them. An event may be about any of the recipients.
const EXPORT: ExportLayout = ExportLayout {
    reference: &["mail.tags.didsend"],
    message_id: &["mail.messageId"],
    status: &["eventType", "notificationType"],
    time: &["mail.timestamp"],
    words: &[
        ("send", DeliveryReport::PENDING),
        ("deliverydelay", DeliveryReport::PENDING),
        ("delivery", DeliveryReport::DELIVERED),
        ("open", DeliveryReport::DELIVERED),
        ("click", DeliveryReport::DELIVERED),
        ("complaint", DeliveryReport::DELIVERED),
        ("subscription", DeliveryReport::DELIVERED),
        ("bounce", DeliveryReport::UNDELIVERED),
        ("reject", DeliveryReport::UNDELIVERED),
        ("renderingfailure", DeliveryReport::UNDELIVERED),
    ],
    ..ExportLayout::UNKNOWN
};
