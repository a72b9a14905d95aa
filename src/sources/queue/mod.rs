//! What every source that consumes a broker's queue shares, whatever its protocol.
//!
//! - `rules`: the keys `require_signature` and `outbox`.
//! - `inbox`: holds the messages that have arrived, until the driver takes them.
//! - `reference`: fetches from an outbox the content of a message that holds only an ID.

mod inbox;
pub mod reference;
mod rules;

pub use self::{
    inbox::{Inbox, QueueHandle},
    rules::{QueueRules, ReferencedOutbox},
};
