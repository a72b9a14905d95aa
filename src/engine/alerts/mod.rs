//! Alerts. Each one fires once and resolves once, and the ledger remembers which are firing across
//! restarts. Only `ledger_down` works without the ledger.
//!
//! It may use the engine's `gateway`, and `config`, `sources`, `ledger`, `providers`
//! and `model`.
//!
//! - `alert`: the kinds of alert, and the text of each
//! - `backlogs`: the alerts that count notifications, and which each counts
//! - `evaluation`: which alerts should be firing now
//! - `monitor`: the loop that fires and resolves them
//! - `ledger_down`: the loop that raises `ledger_down`
//! - `outage`: decides whether the ledger is down
//! - `webhook`: posts one alert

pub(super) mod alert;
mod backlogs;
mod evaluation;
mod ledger_down;
mod monitor;
mod outage;
mod webhook;

pub use self::{
    alert::{Alert, AlertKind, AlertScope},
    backlogs::backlog_alerts,
    evaluation::{Evaluation, evaluate, known_vendors, source_down},
    ledger_down::watch_ledger,
    monitor::run,
};
