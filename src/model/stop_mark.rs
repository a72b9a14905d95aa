//! Stop marks: the reasons for which a notification gets no further call.

use serde::{Deserialize, Serialize};

use super::state::Reason;

/// A stop mark forbids any further call for a notification, and is never removed.
///
/// It says nothing about the calls already made. A stopped notification becomes SKIPPED only if
/// none of them sent the message. While one is in doubt, it stays UNKNOWN and is still looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopMark {
    Cancelled,
    /// Its `expires_at` has passed.
    Expired,
    /// It is a prepared message that was rolled back.
    RolledBack,
    /// Another notification has the same effect for the same version of the order.
    SameEffect,
    /// Another notification has the same effect for a later version of the order.
    Stale,
    /// A later version of its order is a cancellation.
    OrderCancelled,
    /// It only cancels an order, so there is nothing to send.
    NoRecipient,
    /// Its recipient and content are to be erased.
    Erased,
    /// Its recipients are on the suppression list.
    Suppressed,
}

impl StopMark {
    pub(super) fn reason(self) -> Reason {
        match self {
            Self::Cancelled => Reason::Cancelled,
            Self::Expired => Reason::Expired,
            Self::RolledBack => Reason::RolledBack,
            Self::SameEffect => Reason::SameEffect,
            Self::Stale => Reason::Stale,
            Self::OrderCancelled => Reason::OrderCancelled,
            Self::NoRecipient => Reason::NoRecipient,
            Self::Erased => Reason::Erased,
            Self::Suppressed => Reason::Suppressed,
        }
    }
}
