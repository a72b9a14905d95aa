//! Which of an order's notifications go out.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{NoReplay, NotificationId, Reason, Record, State, StopMark};

/// The business object that a notification is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<i64>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cancelled: bool,
}

/// A version's place among an order's versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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

/// What an order remembers, however long its notifications are kept. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Marks {
    /// Its highest cancellation.
    pub cancelled: Option<Mark>,
    /// For each effect, the highest SENT version among the notifications that have been removed.
    sent: BTreeMap<String, Mark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub rank: Rank,
    pub by: NotificationId,
}

impl Marks {
    pub fn bar(&self, purpose: &Purpose) -> Option<Supersession> {
        let rank = purpose.order.as_ref()?.rank();
        let sent = purpose.effect.as_ref().and_then(|effect| self.sent.get(effect));
        let (mark, Mark { by, .. }) = match (&self.cancelled, sent) {
            (Some(cancelled), _) if rank < cancelled.rank => (StopMark::OrderCancelled, cancelled),
            (_, Some(sent)) if rank < sent.rank => (StopMark::Stale, sent),
            (_, Some(sent)) if rank == sent.rank => (StopMark::SameEffect, sent),
            _ => return None,
        };
        Some(Supersession { mark, by: by.clone() })
    }

    /// For a notification that is about to be removed.
    pub fn remember(&mut self, record: &Record) {
        if let (State::Sent, Some(effect), Some(rank)) =
            (record.state(), &record.purpose.effect, record.rank())
        {
            self.count_as_sent(effect, rank, &record.id);
        }
    }

    pub fn count_as_sent(&mut self, effect: &str, rank: Rank, by: &NotificationId) {
        if self.sent.get(effect).is_none_or(|highest| highest.rank < rank) {
            self.sent.insert(effect.into(), Mark { rank, by: by.clone() });
        }
    }
}

impl Purpose {
    /// Whether `other`, of the same order, makes a replay for this purpose pointless. It is stricter
    /// than intake: a later version counts even if it failed, and even if neither names an effect.
    pub fn outdated_by(&self, other: &Record) -> Option<NoReplay> {
        let (rank, theirs) = (self.order.as_ref()?.rank(), other.rank()?);
        let was_meant = other.is_committed() && other.reason() != Reason::Cancelled;
        let is_ahead = rank < theirs || (rank == theirs && other.holds_its_effect());
        (self.effect == other.purpose.effect && was_meant && is_ahead)
            .then_some(NoReplay::Superseded)
    }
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
        self.facts.stop.is_none() && self.state().is_open()
    }

    /// The cancellation that it carries. A half message's counts from its commit.
    pub fn cancellation(&self) -> Option<Mark> {
        let order = self.purpose.order.as_ref().filter(|it| it.cancelled && self.is_committed())?;
        Some(Mark { rank: order.rank(), by: self.id.clone() })
    }

    pub fn stopped_by(&self, marks: &Marks) -> Option<Supersession> {
        // A half message takes its effect at commit, and is compared then.
        let applies =
            |bar: &Supersession| bar.mark == StopMark::OrderCancelled || self.is_committed();
        marks.bar(&self.purpose).filter(|bar| self.can_be_stopped() && applies(bar))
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
