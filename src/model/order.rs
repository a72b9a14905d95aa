//! Which of an order's notifications go out. An order here is a producer's business object, such as
//! order 1042 in a shop. `ordering_key.rs` explains orders and effects.
//!
//! A notification is compared with the other notifications of its order, and with the order's
//! *watermarks*. A watermark is the highest version at which the order was cancelled, or at which
//! an effect was sent. Watermarks outlive the notifications that set them, so an old message that
//! arrives after retention has removed those notifications is still stopped.

use std::{cmp::Ordering, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::{
    ids::NotificationId,
    ordering_key::{Order, OrderingKey, Rank, Supersession},
    record::Record,
    replay::ReplayError,
    state::{Reason, State},
    stop_mark::StopMark,
};

/// The watermarks of one order. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watermarks {
    /// The highest version that cancelled the order.
    pub cancelled: Option<Watermark>,
    /// For each effect, the highest SENT version among the notifications that have been removed.
    sent: BTreeMap<String, Watermark>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    pub rank: Rank,
    /// The notification that set the watermark.
    pub by: NotificationId,
}

impl Watermarks {
    /// How these watermarks stop a notification with this ordering key, if they do.
    pub fn supersession_of(&self, key: &OrderingKey) -> Option<Supersession> {
        let rank = key.order.as_ref()?.rank();
        let sent = key.effect.as_ref().and_then(|effect| self.sent.get(effect));
        let (stop_mark, watermark) = match (&self.cancelled, sent) {
            (Some(cancelled), _) if rank < cancelled.rank => (StopMark::OrderCancelled, cancelled),
            (_, Some(sent)) if rank < sent.rank => (StopMark::Stale, sent),
            (_, Some(sent)) if rank == sent.rank => (StopMark::SameEffect, sent),
            _ => return None,
        };
        Some(Supersession { stop_mark, by: watermark.by.clone() })
    }

    /// Raises the watermark for a notification that is about to be removed, if it was SENT.
    pub fn remember_if_sent(&mut self, record: &Record) {
        if record.state() == State::Sent
            && let Some(effect) = &record.ordering_key.effect
            && let Some(rank) = record.rank()
        {
            self.count_as_sent(effect, rank, &record.id);
        }
    }

    pub fn count_as_sent(&mut self, effect: &str, rank: Rank, by: &NotificationId) {
        if self.sent.get(effect).is_none_or(|highest| highest.rank < rank) {
            self.sent.insert(effect.into(), Watermark { rank, by: by.clone() });
        }
    }
}

impl OrderingKey {
    /// Whether `other`, a notification of the same order, makes a replay with this key pointless.
    /// This is stricter than intake: a later version blocks the replay even if that version failed,
    /// and even if neither notification names an effect.
    pub fn replay_blocked_by(&self, other: &Record) -> Option<ReplayError> {
        let rank = self.order.as_ref()?.rank();
        let other_rank = other.rank()?;
        let was_meant_to_be_sent = other.is_committed() && other.reason() != Reason::Cancelled;
        let is_ahead = rank < other_rank || (rank == other_rank && other.holds_its_effect());
        if self.effect == other.ordering_key.effect && was_meant_to_be_sent && is_ahead {
            Some(ReplayError::Superseded)
        } else {
            None
        }
    }
}

impl Record {
    pub fn rank(&self) -> Option<Rank> {
        self.ordering_key.order.as_ref().map(Order::rank)
    }

    /// Whether the notification counts as its order's message for its effect. It does if it was
    /// sent, may have been sent, or is waiting to be sent.
    pub fn holds_its_effect(&self) -> bool {
        use State::*;
        self.ordering_key.effect.is_some()
            && matches!(self.state(), Pending | Sending | Unknown | Sent)
    }

    /// The watermark that this notification sets if it cancels its order. A prepared message
    /// cancels nothing until it is committed.
    pub fn cancellation(&self) -> Option<Watermark> {
        let order = self.ordering_key.order.as_ref()?;
        if order.cancelled && self.is_committed() {
            Some(Watermark { rank: order.rank(), by: self.id.clone() })
        } else {
            None
        }
    }

    /// How its order's watermarks stop this notification, if they do.
    pub fn stopped_by(&self, watermarks: &Watermarks) -> Option<Supersession> {
        let supersession = watermarks.supersession_of(&self.ordering_key)?;
        // A cancelled order stops a prepared message at once. Its effect is compared only when it
        // is committed.
        let applies = supersession.stop_mark == StopMark::OrderCancelled || self.is_committed();
        if self.can_be_stopped() && applies { Some(supersession) } else { None }
    }

    /// How `other`, a notification of the same order, stops this one, if it does. The lower version
    /// is stopped. If the versions are equal, this one is stopped if it is the newcomer, or if
    /// `other` is SENT.
    pub fn gives_way_to(&self, other: &Self, is_newcomer: bool) -> Option<Supersession> {
        let are_in_conflict = self.seq != other.seq
            && self.ordering_key.effect == other.ordering_key.effect
            && self.holds_its_effect()
            && other.holds_its_effect();
        if !are_in_conflict || !self.can_be_stopped() {
            return None;
        }
        let stop_mark = match self.rank().cmp(&other.rank()) {
            Ordering::Less => StopMark::Stale,
            Ordering::Equal if is_newcomer || other.state() == State::Sent => StopMark::SameEffect,
            _ => return None,
        };
        Some(Supersession { stop_mark, by: other.id.clone() })
    }
}
