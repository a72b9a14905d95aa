//! Read-only operations that show how the gateway is doing, and what operators have done.
//!
//! This module may use the shared files of `ops`, `ops::resource`, the alerts of `engine`, and
//! `ledger` and `model`.
//!
//! - `health`: the count of notifications in each state, and `didsend check`.
//! - `overview`: the figures on the console's first page.
//! - `audit_log`: the list of operators' actions.
//! - `related_actions`: the audit entries about a notification that are filed under something else.

pub mod audit_log;
pub mod health;
pub mod overview;
mod related_actions;
