//! The `http` kind: any vendor's HTTP API, as the config describes it.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `adapter.rs`: the adapter, which is made of the parts below.
//! - `config/`: its keys and tables in `[vendors.NAME]`.
//! - `send.rs`: the request that sends a message.
//! - `lookup.rs`: the request and the reply of a lookup.
//! - `readers.rs`: reads replies, records and callbacks by JSONPath.
//! - `header.rs`: a header whose value is a template.
//! - `body.rs`: a request body whose strings are templates.
//! - `template.rs`: text with `{{ field }}` in it.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod body;
mod config;
mod header;
mod lookup;
mod readers;
mod send;
mod template;
#[cfg(test)]
mod tests;

use mock_provider::Dialect;

use crate::providers::{
    common::samples,
    export::ExportLayout,
    kind::{Callbacks, InitTemplate, MockSetup, VendorKind, add_base_url, read_section},
};

pub const KIND: VendorKind = VendorKind {
    name: "http",
    read_section: read_section::<config::HttpSection>,
    // Unlike the other templates, this one is a whole config, and already points at the mock.
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: true,
        has_idempotency_key: false,
        callbacks: Callbacks::None,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Plain, point_at: add_base_url, sample: samples::sms },
    export: &ExportLayout::UNKNOWN,
};
