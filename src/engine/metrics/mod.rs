//! Prometheus metrics. The counters belong to this process. Most gauges are read from the ledger
//! at each scrape, so every gateway reports the same values for them.
//!
//! It may use the engine's `gateway` and `alerts`, and `sources`, `intake`, `config`, `ledger` and
//! `model`.
//!
//! - `counters`: what this process has counted
//! - `scrape`: reads the gauges, and renders all the metrics as text

pub(super) mod counters;
mod scrape;

pub use self::scrape::render_metrics;
