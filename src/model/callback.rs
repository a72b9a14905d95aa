//! A callback: a vendor's report on a message, which the vendor sends without being asked.

use serde::{Deserialize, Serialize};

use super::{ids::IdempotencyKey, lookup::DeliveryOutcome};

/// An authenticated report on a message that the vendor accepted. It may name the message by our
/// key, by the vendor's ID, or by both. While it matches no notification, it is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    pub key: Option<IdempotencyKey>,
    pub message_id: Option<String>,
    /// The vendor's own word for the message's status.
    pub status: String,
    pub delivery: Option<DeliveryOutcome>,
}
