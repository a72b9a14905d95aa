//! When an operator may have a notification sent again.
//!
//! The `replay` command does one of two things. An UNKNOWN notification gets a resend: one more
//! call, at the accepted risk of a duplicate. A FAILED notification gets a replay: a new
//! notification with an ID and a key of its own.

use super::{
    ids::NotificationId, input::Input, operator::Actor, quoting::quoted, record::Record,
    state::State, stop_mark::StopMark, time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayKind {
    /// One more call for the same notification, although an earlier call is in doubt.
    Resend,
    /// A new notification, with a key of its own.
    NewNotification,
}

/// Why a notification cannot be resent or replayed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReplayError {
    #[error("it is SENT, so a replay would be a duplicate")]
    Sent,
    #[error("it was replayed already, as {}; look at that one", quoted(.0.as_str()))]
    Replayed(NotificationId),
    #[error(
        "a resend has already been allowed, and there can be only one; if that one is lost too, \
         resolve the notification as failed and then replay it"
    )]
    Resent,
    #[error("its route is about to resend it")]
    ResendDue,
    #[error("a call is in flight; wait for its result")]
    InFlight,
    #[error("it is {0}, and only an UNKNOWN or FAILED notification can be replayed")]
    State(State),
    #[error("its order is cancelled")]
    OrderCancelled,
    #[error("another notification has taken its place for that order")]
    Superseded,
    #[error("it has expired; submit a new notification if it is still wanted")]
    Expired,
    #[error("it was cancelled or rolled back, and that is final")]
    Cancelled,
    #[error("it is a prepared message; commit it first")]
    Uncommitted,
    #[error(
        "the vendor refuses it permanently; if it was never sent, resolve it as failed and then \
         replay it"
    )]
    Refused,
    #[error("its recipient and content are erased, or are about to be")]
    Erased,
    #[error("it is sensitive, and its content has been removed; its producer must send a new one")]
    Sensitive,
    #[error(
        "its recipient was suppressed; to send it, remove the address from the suppression list \
         and submit the message under a new ID"
    )]
    Suppressed,
}

impl From<StopMark> for ReplayError {
    fn from(mark: StopMark) -> Self {
        match mark {
            StopMark::OrderCancelled => Self::OrderCancelled,
            StopMark::SameEffect | StopMark::Stale => Self::Superseded,
            StopMark::Expired => Self::Expired,
            StopMark::Erased => Self::Erased,
            StopMark::Suppressed => Self::Suppressed,
            StopMark::Cancelled | StopMark::RolledBack | StopMark::NoRecipient => Self::Cancelled,
        }
    }
}

impl Record {
    pub fn may_replay(&self, now: Time) -> Result<ReplayKind, ReplayError> {
        let delivery_state = &self.delivery_state;
        let state = self.state();
        if state == State::Sent {
            return Err(ReplayError::Sent);
        }
        if let Some(replay) = &delivery_state.replayed_as {
            return Err(ReplayError::Replayed(replay.clone()));
        }
        if delivery_state.is_content_removed && delivery_state.erasure.is_none() {
            return Err(ReplayError::Sensitive);
        }
        if let Some(stop_mark) = delivery_state.stop_mark {
            return Err(stop_mark.into());
        }
        if delivery_state.erasure.is_some() {
            return Err(ReplayError::Erased);
        }
        if self.has_expired(now) {
            return Err(ReplayError::Expired);
        }
        if !self.is_committed() {
            return Err(ReplayError::Uncommitted);
        }
        match state {
            State::Failed => Ok(ReplayKind::NewNotification),
            State::Unknown if delivery_state.budget_renewal.is_some() => Err(ReplayError::Resent),
            State::Unknown if delivery_state.resend.is_some() => Err(ReplayError::ResendDue),
            State::Unknown if self.call_in_flight().is_some() => Err(ReplayError::InFlight),
            State::Unknown if delivery_state.refusal.is_some() => Err(ReplayError::Refused),
            State::Unknown => Ok(ReplayKind::Resend),
            _ => Err(ReplayError::State(state)),
        }
    }

    /// The input that cancels this notification's replays. They are no longer wanted once the
    /// notification has turned out to be sent, or has been stopped.
    pub fn replay_cancellation(&self) -> Option<Input> {
        let was_replayed = self.delivery_state.replayed_as.is_some();
        if !was_replayed {
            return None;
        }
        let why = match (self.state(), self.delivery_state.stop_mark) {
            (State::Sent, _) => "was sent after all",
            (_, Some(_)) => "was cancelled",
            _ => return None,
        };
        Some(Input::Cancel {
            by: Actor("didsend".into()),
            note: Some(format!("its original, {}, {why}", self.id)),
        })
    }

    /// The ID of this notification's replay. It is derived from the notification's own ID and key,
    /// so there can be only one replay, even after a restore.
    pub fn replay_id(&self) -> NotificationId {
        // This leaves room for the suffix within the limit on the length of an ID.
        const PREFIX_CHARS: usize = 230;
        let first_id = self.id.as_str().split("~replay-").next().unwrap_or_default();
        let prefix: String = first_id.chars().take(PREFIX_CHARS).collect();
        let suffix = self.key.derive("replay").simple().to_string();
        let id = format!("{prefix}~replay-{suffix:.12}");
        id.parse().expect("it is short enough, and has no NUL")
    }
}
