//! The states that a notification can be in, and the reasons for each. `Record::reason` derives
//! them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
    JsonSchema,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum State {
    Prepared,
    Pending,
    Sending,
    Sent,
    Unknown,
    Failed,
    Skipped,
}

impl State {
    /// Whether a notification in this state has no outcome yet.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Prepared | Self::Pending | Self::Sending | Self::Unknown)
    }
}

/// Why a notification is in its state. Each reason belongs to one state.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    AwaitingDecision,
    Undecided,

    Queued,
    Scheduled,
    ConnectionFailed,
    Throttled,
    AccessRefused,
    NotProcessed,
    NotStarted,
    Unsendable,
    NotAllowed,
    Absent,

    InFlight,

    Accepted,
    FoundByLookup,
    FoundByCallback,
    FoundByStatement,
    ResolvedSent,

    Timeout,
    ConnectionLost,
    UnreadableReply,
    AmbiguousReply,
    LeaseLapsed,
    KeyTaken,
    Forgotten,

    Refused,
    AttemptsSpent,
    MaxAgeReached,
    ResolvedFailed,

    Cancelled,
    Expired,
    RolledBack,
    SameEffect,
    Stale,
    OrderCancelled,
    NoRecipient,
    Erased,
    Suppressed,
}

impl Reason {
    pub fn state(self) -> State {
        use Reason::*;
        match self {
            AwaitingDecision | Undecided => State::Prepared,
            Queued | Scheduled | ConnectionFailed | Throttled | AccessRefused | NotProcessed
            | NotStarted | Unsendable | NotAllowed | Absent => State::Pending,
            InFlight => State::Sending,
            Accepted | FoundByLookup | FoundByCallback | FoundByStatement | ResolvedSent => {
                State::Sent
            }
            Timeout | ConnectionLost | UnreadableReply | AmbiguousReply | LeaseLapsed
            | KeyTaken | Forgotten => State::Unknown,
            Refused | AttemptsSpent | MaxAgeReached | ResolvedFailed => State::Failed,
            Cancelled | Expired | RolledBack | SameEffect | Stale | OrderCancelled
            | NoRecipient | Erased | Suppressed => State::Skipped,
        }
    }
}
