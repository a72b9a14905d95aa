//! When a person may have a notification sent again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Actor, Evidence, NotificationId, Record, State, StopMark, Time};

/// On whose word a replay is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Warrant {
    pub by: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<Actor>,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Original {
    Notification(NotificationId),
    Archived(Correction),
}

/// The archived message that a notification was made from. Equal hashes mean that only the config
/// changed. Once the entry or the notification is erased, `original_sha256` is empty, and `sha256`
/// is empty or `corrected`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    pub archive_entry: i64,
    pub original_id: Option<String>,
    pub original_sha256: String,
    pub sha256: String,
}

impl Original {
    pub fn without_hashes(&self) -> Self {
        match self {
            Self::Notification(_) => self.clone(),
            Self::Archived(correction) => Self::Archived(correction.without_hashes()),
        }
    }
}

impl Correction {
    /// It still shows whether the bytes were changed, but a guess at them cannot be tested.
    pub fn without_hashes(&self) -> Self {
        let sha256 = if self.sha256 == self.original_sha256 { "" } else { "corrected" };
        Self { original_sha256: String::new(), sha256: sha256.into(), ..self.clone() }
    }
}

/// A fresh retry budget.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewal {
    pub after_call: u32,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replay {
    /// One more call for the same notification, in spite of its doubt.
    Resend,
    /// A new notification, with a key of its own.
    Child,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoReplay {
    #[error("it is SENT, so a replay would be a duplicate")]
    Sent,
    #[error("it was replayed already, as {:?}; look at that one", .0.as_str())]
    Replayed(NotificationId),
    #[error(
        "its one resend has been allowed already; if that is lost too, resolve it as failed and replay that"
    )]
    Resent,
    #[error("its route is about to resend it")]
    ResendDue,
    #[error("a call is in flight; see what comes of it")]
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
    #[error("it is a half message; commit it first")]
    Uncommitted,
    #[error(
        "the vendor refuses it for good; if it never went out, resolve it as failed and replay that"
    )]
    Refused,
    #[error("its recipient and content are erased, or are to be")]
    Erased,
}

impl From<StopMark> for NoReplay {
    fn from(mark: StopMark) -> Self {
        match mark {
            StopMark::OrderCancelled => Self::OrderCancelled,
            StopMark::SameEffect | StopMark::Stale => Self::Superseded,
            StopMark::Expired => Self::Expired,
            StopMark::Erased => Self::Erased,
            StopMark::Cancelled | StopMark::RolledBack | StopMark::NoRecipient => Self::Cancelled,
        }
    }
}

impl Record {
    pub fn may_replay(&self, now: Time) -> Result<Replay, NoReplay> {
        let facts = &self.facts;
        match (self.state(), &facts.replayed_as, facts.stop) {
            (State::Sent, ..) => Err(NoReplay::Sent),
            (_, Some(child), _) => Err(NoReplay::Replayed(child.clone())),
            (.., Some(mark)) => Err(mark.into()),
            _ if facts.erasure.is_some() => Err(NoReplay::Erased),
            _ if self.has_expired(now) => Err(NoReplay::Expired),
            _ if !self.is_committed() => Err(NoReplay::Uncommitted),
            (State::Failed, ..) => Ok(Replay::Child),
            (State::Unknown, ..) if facts.renewal.is_some() => Err(NoReplay::Resent),
            (State::Unknown, ..) if facts.resend.is_some() => Err(NoReplay::ResendDue),
            (State::Unknown, ..) if self.call_in_flight().is_some() => Err(NoReplay::InFlight),
            (State::Unknown, ..) if facts.refusal.is_some() => Err(NoReplay::Refused),
            (State::Unknown, ..) => Ok(Replay::Resend),
            (state, ..) => Err(NoReplay::State(state)),
        }
    }

    /// What stops its replays, once it has turned out to be sent or has been cancelled.
    pub fn bars_replays(&self) -> Option<Evidence> {
        self.facts.replayed_as.as_ref()?;
        let why = match (self.state(), self.facts.stop) {
            (State::Sent, _) => "was sent after all",
            (_, Some(_)) => "was cancelled",
            _ => return None,
        };
        Some(Evidence::Cancel {
            by: Actor("didsend".into()),
            note: Some(format!("its original, {}, {why}", self.id)),
        })
    }

    /// Always the same, so that there can be only one child, even after a restore.
    pub fn child_id(&self) -> NotificationId {
        let stem = self.id.as_str().split("~replay-").next().unwrap_or_default();
        let (stem, mark) = (stem.chars().take(230).collect::<String>(), self.key.derive("replay"));
        let id = format!("{stem}~replay-{:.12}", mark.simple().to_string());
        id.parse().expect("it is short enough, and has no NUL")
    }
}
