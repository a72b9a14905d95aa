//! The only module that talks to vendors. It may use `model` and `formats`.
//!
//! Each kind of vendor is one folder, with its config, requests, replies, callback check and `init`
//! template. `registry.rs` lists those folders.
//!
//! What the rest of the program sees:
//! - `vendor.rs`: the `Vendor` trait, which sends and looks up, in any protocol.
//! - `adapter.rs`: the `Adapter` trait, for everything about a vendor that needs no I/O.
//! - `callback.rs`: an incoming callback, and the trait that authenticates it.
//! - `lookup.rs`: a lookup's query, and its answer one page at a time.
//! - `vendor_config.rs`: one configured vendor.
//! - `export.rs`: the columns and statuses of a vendor's exports.
//! - `kind.rs` and `build.rs`: what a kind's folder declares, and what it builds from its config.
//!
//! What the folders share:
//! - `http/`: the `Vendor` for every HTTP API. A timeout becomes doubt there.
//! - `transport/`: the HTTP client.
//! - `common/`: checks and parsing that several vendors need.

mod adapter;
mod build;
mod callback;
mod common;
mod export;
pub mod http;
mod kind;
mod lookup;
mod registry;
#[cfg(test)]
pub mod tests;
pub mod transport;
mod vendor;
mod vendor_config;

mod aliyun_sms;
mod generic_http;
mod govuk_notify;
mod infobip;
mod mailgun;
mod postmark;
mod resend;
mod sendgrid;
mod ses;
mod smtp;
mod telnyx;
mod twilio;
mod webhook;

pub use self::{
    build::{BuildContext, BuiltVendor, KindSection},
    callback::{Authenticity, CallbackRequest},
    common::{
        mime::{key_in_message_id, own_message_id},
        take_apart::for_display,
        text::storable_text,
    },
    export::ExportLayout,
    generic_http::KIND as GENERIC_HTTP,
    kind::{Callbacks, VendorKind},
    lookup::{LookupCursor, LookupQuery},
    registry::KINDS,
    smtp::KIND as SMTP,
    transport::{Exchange, HttpReply, Network, REPLY_LIMIT, RealNetwork, Transport, client},
    vendor::{OutgoingCall, PageResult, Vendor},
    vendor_config::VendorConfig,
};
