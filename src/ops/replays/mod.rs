//! Replays.

pub mod approvals;
pub mod replay;
