//! Sending a message again at an operator's request.
//!
//! Every replay waits for the replay rate limit and passes its checks. If the config sets
//! `need_approval`, it then waits for a second operator, and is checked again on approval.
//!
//! This module may use the shared files of `ops`, `ops::resource`, `ops::notifications`, and
//! `intake`, `config`, `ledger`, `formats` and `model`. `approvals` also uses `ops::archive`.
//!
//! - `action`: the `ReplayAction` trait, which each kind of replay implements.
//! - `checked`: the steps that every replay goes through.
//! - `replay`: the replay of an UNKNOWN or FAILED notification.
//! - `duplicate_check`: asks the vendors whether they already have the message.
//! - `admission`: checks the order, and adds a replay's new notification to the ledger.
//! - `approvals`: the requests that wait for a second operator.

pub(super) mod action;
mod admission;
pub mod approvals;
mod checked;
mod duplicate_check;
pub mod replay;
