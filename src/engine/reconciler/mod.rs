//! The reconciler asks one vendor what became of the calls that are in doubt. It only gathers the
//! vendor's records: `model` decides what they prove, and whether an absence can be believed.
//!
//! It may use the engine's `worker`, `gateway` and `vendor_client`, and `ledger`, `providers` and
//! `model`.
//!
//! - `handler`: starts the lookups that the worker has claimed, and logs and counts their results
//! - `lookup`: makes one lookup, with all of its pages and its canary

mod handler;
mod lookup;

pub use self::{handler::Reconciler, lookup::RateLimitWaiter};
