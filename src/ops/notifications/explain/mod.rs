//! Explains a notification in sentences: what happened, why it is in its state, and what happens
//! next.
//!
//! These are pure functions, which may use only `config` and `model`.
//!
//! - `state`: why the notification is in its state.
//! - `next_step`: what happens next, or what an operator must do.
//! - `history`: a sentence or two for each history entry.
//! - `vendor_control`: why a vendor is taking no calls, or is refusing a group.
//! - `phrases`: the parts of sentences that those files share.

mod history;
mod next_step;
mod phrases;
mod state;
mod vendor_control;

pub use self::{
    history::{describe_entries, describe_event},
    next_step::next_step,
    phrases::{describe_conclusion, describe_verdict},
    state::why,
    vendor_control::{describe_group_refusal, vendor_blocker},
};
