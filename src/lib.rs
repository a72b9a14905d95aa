//! A notification gateway that records SENT, FAILED or UNKNOWN, asks the vendor what happened,
//! and acts only on evidence.
//!
//! didsend is used as a program: its interfaces are the HTTP API, the command line and the config
//! file. `docs/architecture.md` is the map of these modules.

mod api;
mod broker;
mod cli;
mod config;
mod console;
mod engine;
#[cfg(test)]
mod fuzz;
mod intake;
mod json;
mod ledger;
mod model;
mod ops;
mod outbox;
mod postgres;
mod signature;
#[cfg(test)]
mod simulator;
mod vendor;

pub use cli::main;
