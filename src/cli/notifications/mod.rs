//! The commands on notifications. Actions that need no code of their own, such as `cancel`, run
//! through `cli::resource`.
//!
//! These files use `ops`, `intake`, `ledger`, `cli::resource`, and what the commands share in
//! `cli`.
//!
//! - `send/`: submits notifications
//! - `wait`: waits for their outcomes, for `send --wait`
//! - `inspect`: `list` and `show`
//! - `reconcile`: the defaults of `reconcile`
//! - `stats`: `stats`
//! - `erase`: erases a person's data

pub mod erase;
pub mod inspect;
pub mod reconcile;
pub mod send;
pub mod stats;
pub mod wait;
