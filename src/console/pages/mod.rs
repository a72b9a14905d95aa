//! The console's pages. They use `ops`, and the rest of `console` except `act`.
//!
//! - `overview`: alerts, totals, charts and vendors
//! - `alert`: the notifications that one alert counts
//! - `runbook`: what to do about an alert
//! - `campaigns`: the progress of the notifications with one label
//! - `triage`: the UNKNOWN notifications
//! - `search`: finds notifications
//! - `notification`: one notification and its history
//! - `archive`: the messages that could not be accepted
//! - `approvals`: the replays that wait for a second operator
//! - `suppressions`: the addresses that get no messages
//! - `log`: what operators have done
//! - `selection`: every match of a list, for an action
//! - `confirm`, `result`: the pages before and after an action
//! - `saved`: shows whichever page a form has led to
//! - `cancel`: cancels everything that matches a filter
//! - `sign_in`: signing in and out

pub mod alert;
pub mod approvals;
pub mod archive;
pub mod campaigns;
pub mod cancel;
pub mod confirm;
pub mod log;
pub mod notification;
pub mod overview;
pub mod result;
pub mod runbook;
pub mod saved;
pub mod search;
pub mod selection;
pub mod sign_in;
pub mod suppressions;
pub mod triage;
