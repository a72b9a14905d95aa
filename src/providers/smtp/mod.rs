//! Any mail server, by SMTP. It has no idempotency key, lookup or callback. Our key is in the
//! `Message-ID`, by which `didsend statement` finds a message in a Postfix log.
//!
//! It may use the shared parts of `providers`, and no other vendor's folder.
//!
//! - `config.rs`: its keys in `[vendors.NAME]`.
//! - `adapter.rs`: which messages it can carry, and their envelope.
//! - `vendor.rs`: one call. Silence after the final dot becomes doubt there.
//! - `session.rs`: opens a connection: the greeting, TLS and AUTH.
//! - `wire.rs`: writes commands and the message, and reads replies.
//! - `pool.rs`: keeps idle connections.
//! - `refusals.rs`: what each refusal is about.
//! - `init.toml`: the config that `didsend init` writes.

mod adapter;
mod config;
mod pool;
mod refusals;
mod session;
#[cfg(test)]
mod tests;
mod vendor;
mod wire;

use mock_provider::Dialect;

use crate::providers::{
    common::samples,
    export::ExportLayout,
    kind::{Callbacks, InitTemplate, MockSetup, VendorKind, read_section},
};

pub const KIND: VendorKind = VendorKind {
    name: "smtp",
    read_section: read_section::<config::SmtpSection>,
    init: &InitTemplate {
        toml: include_str!("init.toml"),
        has_lookup: false,
        has_idempotency_key: false,
        callbacks: Callbacks::None,
        needs_vendor_template: false,
    },
    mock: &MockSetup { dialect: Dialect::Smtp, point_at: point_at_mock, sample: samples::email },
    export: &ExportLayout::UNKNOWN,
};

/// The mock takes SMTP, without TLS, on the port after its HTTP port.
fn point_at_mock(table: &str, mock_url: &str) -> String {
    let url = url::Url::parse(mock_url).ok();
    let host = url.as_ref().and_then(|url| url.host_str()).unwrap_or_default();
    let port = url.as_ref().and_then(|url| url.port_or_known_default()).unwrap_or_default();
    let table = table
        .replace("${SMTP_HOST}", host)
        .replace("port = 587", &format!("port = {}", port.saturating_add(1)))
        .replace("tls = \"starttls\"", "tls = \"none\"");
    format!("{table}reply_timeout = \"2s\"\n")
}
