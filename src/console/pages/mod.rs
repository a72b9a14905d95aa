//! The console's pages. They use `ops`, and the rest of `console` except `act`.
//!
//! - `overview`: alerts, totals, charts and vendors
//! - `triage`: the UNKNOWN notifications
//! - `search`: finds notifications
//! - `notification`: one notification and its history
//! - `archive`: the messages that could not be accepted
//! - `approvals`: the replays that wait for a second operator
//! - `suppressions`: the addresses that get no messages
//! - `log`: what operators have done
//! - `confirm`: the pages before and after an action
//! - `cancel`: cancels everything that matches a filter
//! - `sign_in`: signing in and out

pub mod approvals;
pub mod archive;
pub mod cancel;
pub mod confirm;
pub mod log;
pub mod notification;
pub mod overview;
pub mod search;
pub mod sign_in;
pub mod suppressions;
pub mod triage;
