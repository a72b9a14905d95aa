//! The limits on the bytes that sources hold. A source reserves each message's bytes in its
//! [`BudgetShare`] before it reads the message, and keeps that until the message is acknowledged.

pub use crate::ledger::{BudgetShare, Reservation};

/// The most bytes in one batch, unless the batch is a single message.
pub const MAX_BATCH_BYTES: usize = 8 << 20;
