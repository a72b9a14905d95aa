//! The test rig: a temporary folder, a config and a mock vendor for each test, and the helpers
//! that more than one test file needs. It uses the `didsend` binary and the mock, and no test file.
//!
//! - `fixture`: [`Rig`], which owns a test's folder, config and mock, and runs commands.
//! - `adapter`: the table of vendor kinds that the shared tests run against.
//! - `process`, `gateway`, `operators`: a running `didsend`, its API, and commands sent through it.
//! - `scenarios`: starting points, such as a gateway with one UNKNOWN notification.
//! - `builders`, `inspect`, `statement`: making inputs, and reading results.
//! - `frozen`: the ledgers that earlier releases have made.
//! - `pages`: the Markdown pages of the project.
//! - `wait`: waiting for a condition.
//! - `servers`, `database`, `queue`: real servers, such as PostgreSQL and Postfix, and clients.
//! - `mail`: an e-mail that uses every feature, and Mailpit to receive it.
//! - `smtp_client`: a client for the SMTP listener, which says only what it is told to.
//! - `endpoint`, `alerts`, `token_server`: HTTP endpoints that didsend posts to.
//! - `network`, `proxy`: an HTTP client, sockets, and a proxy that injects network faults.
//! - `browser`: headless Chromium.

mod adapter;
mod alerts;
mod browser;
mod builders;
mod database;
mod endpoint;
mod fixture;
mod frozen;
mod gateway;
mod inspect;
mod mail;
mod network;
mod operators;
mod pages;
mod process;
mod proxy;
mod queue;
mod scenarios;
mod servers;
mod smtp_client;
mod statement;
mod stored_text;
mod token_server;
mod wait;

pub use mock_provider::{
    Act, Behaviour, Faults, Lookup, MockProvider, Refusal, ResponseTemplate, Stage, Wire,
};
pub use serde_json::{Value, json};

pub use self::{
    adapter::{ADAPTERS, Adapter, Capability, adapters_with, all_adapters},
    alerts::AlertWebhook,
    browser::Browser,
    builders::{
        TO, answering, ids, json_reply, lose_reply, notification, notification_with, status_reply,
        unique, with_fields,
    },
    database::Database,
    endpoint::{Endpoint, OTHER_SECRET, SECRET},
    fixture::{Rig, VendorOffers},
    frozen::{FROZEN_CONFIG, assert_compatible, frozen_folder, postgres_tool},
    gateway::Gateway,
    inspect::{
        assert_contains, history_entries, pick, pick_each, recipients_of, state_history, timestamp,
    },
    mail::{LOGO, Mailpit, PDF, assert_is_order_mail, order_mail, python_program},
    network::{client, dead_address, free_port, listen, status_and_json},
    pages::pages_in,
    process::{CommandOutput, Process},
    proxy::{Flow, Proxy, with_latency},
    queue::{Queue, amqp_string, field_table, signed_message},
    scenarios::restored_after,
    servers::{Server, ServerKind},
    smtp_client::SmtpClient,
    statement::{STATEMENT_HEADER, discrepancies, vendor_statement},
    stored_text::{stored_text, wait_until_stored_nowhere},
    token_server::TokenServer,
    wait::{wait_for_some, wait_until},
};
