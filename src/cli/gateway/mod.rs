//! The commands that run a gateway or check its health.
//!
//! `serve` puts `engine`, `api` and `console` together. `check` uses only `ops`.
//!
//! - `serve`: runs the gateway
//! - `check`: reports the alerts, for a monitor
//! - `service`: logging and stop signals, for every command that keeps running

pub mod check;
pub mod serve;
pub mod service;
