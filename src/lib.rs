//! A notification gateway that records SENT, FAILED or UNKNOWN, asks the vendor what happened,
//! and acts only on evidence.
//!
//! didsend is used as a program: its interfaces are the HTTP API, the command line and the config
//! file. `docs/explanations/architecture.md` is the map of these modules.

mod api;
mod cli;
mod config;
mod console;
mod engine;
mod formats;
#[cfg(test)]
mod fuzz;
mod intake;
mod ledger;
mod model;
mod ops;
mod providers;
#[cfg(test)]
mod simulator;
mod sources;

pub use cli::main;
