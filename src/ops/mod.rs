//! What an operator can do, written once for the CLI, the API and the console.
//!
//! An operation is a struct of its parameters. The same struct gives the command's flags, the
//! route's parameters and their description in `/openapi.json`. Its field names and the doc
//! comments on its fields are therefore public.
//!
//! This module may use `engine`, `intake`, `config`, `ledger`, `providers`, `sources`, `formats` and `model`.
//! It never uses `api`, `console` or `cli`.
//!
//! What all operations share:
//!
//! - `operation`: the `Operation` trait, and the role check that precedes each operation.
//! - `context`: `Ops`, which holds the ledger, the config, the caller and the tenant.
//! - `principal`: who the caller is, and the sets of roles.
//! - `error`: why an operation failed.
//! - `parameters`: the types and parsers of common parameters.
//! - `pending_approvals`: finds the replay that waits for approval, which some actions drop.
//! - `resource`: list, show, act, preview and bulk, for anything that implements its traits.
//!
//! The operations, by what they act on:
//!
//! - `notifications`: find, explain, resolve, cancel, reconcile and erase notifications.
//! - `archive`: the messages that intake could not accept.
//! - `replays`: sending again, and approval by a second operator.
//! - `suppressions`: list, add, remove and import the addresses that get no messages.
//! - `vendors`: list, pause and probe vendors, and list routes.
//! - `statements`: compare the ledger with a vendor's export.
//! - `templates`: preview a template.
//! - `outbox`: rewind an outbox.
//! - `ledger`: back up, recover, verify and repair the ledger.
//! - `monitoring`: counts, alerts and the audit log.

pub mod archive;
mod context;
mod error;
pub mod ledger;
pub mod monitoring;
pub mod notifications;
mod operation;
pub mod outbox;
pub mod parameters;
mod pending_approvals;
mod principal;
pub mod replays;
pub mod resource;
pub mod statements;
pub mod suppressions;
pub mod templates;
pub mod vendors;

pub use self::{
    context::Ops,
    error::{OpError, Result},
    notifications::view::{HistoryEntryView, NotificationView},
    operation::{EndpointSpec, Operation, run_to_completion},
    principal::{ANYONE, OPERATORS, Principal},
};
