//! The dispatcher sends one vendor's notifications, and records the verdict of each call.
//!
//! It may use the engine's `worker`, `gateway` and `vendor_client`, and `ledger`, `providers` and
//! `model`.
//!
//! - `handler`: starts the calls that the worker has claimed, and logs and counts their verdicts
//! - `call`: makes one call
//! - `health`: which verdicts count as failures for the breaker
//! - `concurrency`: how many calls may be in flight, and which failures are consecutive

mod call;
mod concurrency;
mod handler;
mod health;

pub use self::handler::Dispatcher;
