//! Which of an order's notifications go out.

use serde::{Deserialize, Serialize};

use super::{NotificationId, Record, State, StopMark};

/// The business object that a notification is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
}

/// A version's place among an order's versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Rank(pub i64);

impl Order {
    /// With no version, a cancellation comes after everything, and anything else before.
    pub fn rank(&self) -> Rank {
        Rank(self.version.unwrap_or(if self.cancelled { i64::MAX } else { i64::MIN }))
    }
}

/// What a notification does for its order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Purpose {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    /// It only cancels its order, and has no recipient.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_bare: bool,
}

/// An order's highest cancellation.
#[derive(Clone, Debug, PartialEq)]
pub struct Cancellation {
    pub rank: Rank,
    pub by: NotificationId,
}

/// One notification is stopped because of another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Supersession {
    pub mark: StopMark,
    pub by: NotificationId,
}

impl Record {
    pub fn rank(&self) -> Option<Rank> {
        self.purpose.order.as_ref().map(Order::rank)
    }

    pub fn holds_its_effect(&self) -> bool {
        use State::*;
        self.purpose.effect.is_some() && matches!(self.state(), Pending | Sending | Unknown | Sent)
    }

    /// Whether a stop mark could still prevent a call.
    pub fn can_be_stopped(&self) -> bool {
        use State::*;
        self.facts.stop.is_none() && matches!(self.state(), Prepared | Pending | Sending | Unknown)
    }

    /// The cancellation that it carries. A half message's counts from its commit.
    pub fn cancellation(&self) -> Option<Cancellation> {
        let order = self.purpose.order.as_ref().filter(|it| it.cancelled && self.is_committed())?;
        Some(Cancellation { rank: order.rank(), by: self.id.clone() })
    }

    pub fn stopped_by(&self, cancellation: &Cancellation) -> Option<Supersession> {
        (self.can_be_stopped() && self.rank()? < cancellation.rank)
            .then(|| Supersession { mark: StopMark::OrderCancelled, by: cancellation.by.clone() })
    }

    /// What `holder`, of the same order, means for this one. Of two with one version, the newcomer
    /// gives way, unless it turns out to have been sent already.
    pub fn gives_way_to(&self, holder: &Self, is_newcomer: bool) -> Option<Supersession> {
        let are_rivals = self.seq != holder.seq
            && self.purpose.effect == holder.purpose.effect
            && self.holds_its_effect()
            && holder.holds_its_effect();
        let mark = match self.rank().cmp(&holder.rank()) {
            _ if !are_rivals || !self.can_be_stopped() => return None,
            std::cmp::Ordering::Less => StopMark::Stale,
            std::cmp::Ordering::Equal if is_newcomer || holder.state() == State::Sent => {
                StopMark::SameEffect
            }
            _ => return None,
        };
        Some(Supersession { mark, by: holder.id.clone() })
    }
}
