//! How a notification says what it is about, so that it can be compared with others.
//!
//! An *order* is the business object that a notification is about, such as order 1042 in a shop. An
//! *effect* is the producer's name for what the notification does for that order, such as `receipt`
//! or `status`. (It has nothing to do with a call that had "no effect".) The order, its version and
//! the effect together are the notification's *ordering key*.
//!
//! Among notifications with the same order and effect, each version is sent at most once, and a
//! later version stops an earlier one that has not gone out. `order.rs` has those rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ids::NotificationId, stop_mark::StopMark};

/// The business object that a notification is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
}

/// An order's version, in a form that can be compared even if the producer gave no version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rank(pub i64);

impl Order {
    /// With no version, a cancellation ranks after every version, and anything else ranks before.
    pub fn rank(&self) -> Rank {
        Rank(self.version.unwrap_or(if self.cancelled { i64::MAX } else { i64::MIN }))
    }
}

/// The order that a notification is about, and its effect for that order. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OrderingKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    /// Whether the notification only cancels its order, and has no recipient.
    #[serde(rename = "is_bare", skip_serializing_if = "std::ops::Not::not")]
    pub is_bare_cancellation: bool,
}

/// Says that a notification is stopped because of another notification of the same order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supersession {
    #[serde(rename = "mark")]
    pub stop_mark: StopMark,
    /// The other notification.
    pub by: NotificationId,
}
