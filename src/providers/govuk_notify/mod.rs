//! GOV.UK Notify, for SMS and e-mail. Our key is the `reference`, which Notify can search by and
//! returns in its callbacks.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: its requests and replies.
//! - `api_key.rs`: its API key, which signs a token for each request.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod api_key;
mod config;
#[cfg(test)]
mod tests;

use mock_provider::Dialect;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    model::DeliveryReport,
    providers::{
        common::samples,
        export::ExportLayout,
        kind::{Callbacks, InitTemplate, MockSetup, VendorKind, add_base_url, read_section},
    },
};

pub const KIND: VendorKind = VendorKind {
    name: "govuk-notify",
    read_section: read_section::<config::NotifySection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::SetUpAtVendor,
        needs_vendor_template: true,
    },
    mock: &MockSetup { dialect: Dialect::GovukNotify, point_at: add_base_url, sample },
    export: &EXPORT,
};

/// Its downloaded report, whose times are local and so are not read, and its API's JSON.
const EXPORT: ExportLayout = ExportLayout {
    message_id: &["id"],
    to: &["Phone number", "Email address"],
    time: &["created_at"],
    words: &[
        ("sentinternationally", DeliveryReport::PENDING),
        ("notdelivered", DeliveryReport::UNDELIVERED),
        ("validationfailed", DeliveryReport::UNDELIVERED),
        ("permanentfailure", DeliveryReport::HARD_BOUNCE),
        ("temporaryfailure", DeliveryReport::SOFT_BOUNCE),
        ("phonenumberdoesntexist", DeliveryReport::HARD_BOUNCE),
        ("emailaddressdoesntexist", DeliveryReport::HARD_BOUNCE),
        ("phonenotacceptingmessagesrightnow", DeliveryReport::SOFT_BOUNCE),
        ("inboxnotacceptingmessagesrightnow", DeliveryReport::SOFT_BOUNCE),
    ],
    ..ExportLayout::UNKNOWN
};

fn sample(number: u32) -> Value {
    let template = Uuid::from_u128(1);
    json!({ "to": samples::address(number), "vendor_template": template, "data": { "order": number } })
}
