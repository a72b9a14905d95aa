//! What a vendor tells us unasked.

use serde::{Deserialize, Serialize};

use super::{Delivery, IdempotencyKey};

/// An authenticated report on a message that the vendor accepted. It may name the message by our
/// key, by the vendor's ID, or by both. A callback is stored as JSON while it matches nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    pub key: Option<IdempotencyKey>,
    pub message_id: Option<String>,
    /// The vendor's own word.
    pub status: String,
    pub delivery: Option<Delivery>,
}
