//! A callback: a vendor's report on a message, which the vendor sends without being asked.

use serde::{Deserialize, Serialize};

use super::{delivery::DeliveryReport, ids::IdempotencyKey};

/// An authenticated report on a message that the vendor accepted. It may name the message by our
/// key, by the vendor's ID, or by both. While it matches no notification, it is stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Callback {
    pub key: Option<IdempotencyKey>,
    pub message_id: Option<String>,
    /// The vendor's own word for the message's status.
    pub status: String,
    #[serde(flatten)]
    pub delivery: DeliveryReport,
    /// The vendor rejected the message, and does not say whether it had first accepted our call.
    /// Such a callback never makes a notification SENT.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rejection: bool,
}

impl Callback {
    pub fn new(
        key: Option<IdempotencyKey>,
        message_id: Option<String>,
        status: String,
        delivery: DeliveryReport,
    ) -> Self {
        Self { key, message_id, status, delivery, is_rejection: false }
    }
}

/// A text by which the owner of this phone number has told the vendor to stop, or to start again.
#[derive(Debug, PartialEq)]
pub enum ConsentChange {
    Stop(String),
    Start(String),
}
