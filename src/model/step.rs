//! The steps that can be planned for a notification, and the kind of work that each one is.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::time::Time;

/// What happens next to a notification, and when it is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NextStep {
    pub step: Step,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Step {
    /// A first call or a retry.
    Call,
    Repeat,
    /// A call at the accepted risk of a duplicate.
    Resend,
    #[serde(rename = "look")]
    #[strum(serialize = "look")]
    Lookup,
    /// The producer of a half message is asked for its decision.
    CheckBack,
    /// The call in flight is put in doubt, unless its worker reports first.
    LapseLease,
    Expire,
    GiveUp,
}

/// Each vendor has a queue for each kind of work, with workers of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumIter)]
pub enum WorkKind {
    Calls,
    Lookups,
    CheckBacks,
    /// Steps that make no request, and so wait for no free slot.
    Timers,
}

impl Step {
    pub fn work_kind(self) -> WorkKind {
        match self {
            Self::Call | Self::Repeat | Self::Resend => WorkKind::Calls,
            Self::Lookup => WorkKind::Lookups,
            Self::CheckBack => WorkKind::CheckBacks,
            Self::LapseLease | Self::Expire | Self::GiveUp => WorkKind::Timers,
        }
    }

    pub fn at(self, at: Time) -> NextStep {
        NextStep { step: self, at }
    }
}
