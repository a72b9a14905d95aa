//! Approval of a replay by a second operator, which the config's `need_approval` turns on.
//!
//! This module may use the rest of `ops::replays`, and whatever that may use.
//!
//! - `request`: loads the replay that a stored request asks for.
//! - `list`: list the waiting requests, and show one.
//! - `decide`: approve or reject a request.

mod decide;
mod list;
mod request;

pub use self::{
    decide::{Approve, Reject},
    list::{ApprovalView, Approvals},
};
pub use super::{action::ReplayAction, checked::CheckedReplay};
