use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Answer, CallReport, Callback, Decision, Gap, GroupKind, Lane, Listed, Look, NoRepeat, NoReplay,
    NotificationId, Original, Receipt, State, Supersession, Time, VendorName, Warrant,
};

/// Anything that can change a notification.
#[derive(Clone, Debug)]
pub enum Evidence {
    /// Nothing but time, or the config, has moved.
    TimePassed,
    /// The ledger's clock has stepped back by this much. Zero means that it may have.
    ClockSteppedBack(Duration),
    /// It has been set aside as unreadable. Meanwhile it has missed any reply or callback, and a
    /// step back of the clock by this much.
    WasSetAside(Duration),
    /// It was set aside as unreadable, and has now heard of all that it missed.
    PutBack,
    /// It is due at a vendor that is refusing one of its groups.
    GroupRefused {
        vendor: VendorName,
        kind: GroupKind,
        until: Time,
    },
    /// A worker in this vendor's lane has a slot free.
    Turn(VendorName, Lane),
    /// A person asks for the repeat that would otherwise wait its turn.
    RepeatNow(VendorName),
    CallEnded {
        number: u32,
        report: CallReport,
    },
    /// `by` is the person who asked, if one did.
    Looked {
        look: Look,
        by: Option<Actor>,
    },
    CalledBack(VendorName, Callback),
    Delivery {
        receipt: Receipt,
        duplicate: bool,
    },
    AckFailed(Receipt),
    Decide {
        decision: Decision,
        by: Actor,
    },
    CheckedBack {
        number: u32,
        answer: Answer,
        status: Option<u16>,
    },
    Superseded(Supersession),
    Cancel {
        by: Actor,
        note: Option<String>,
    },
    Resolve {
        finding: Finding,
        by: Actor,
        note: String,
    },
    Withdraw {
        by: Actor,
        note: String,
    },
    Acknowledge {
        period: Duration,
        by: Actor,
        note: String,
    },
    Assign {
        assignee: Option<String>,
        by: Actor,
        note: Option<String>,
    },
    Note {
        by: Actor,
        note: String,
    },
    /// What a vendor's statement lists for it.
    Stated {
        vendor: VendorName,
        listing: Vec<Listed>,
        by: Actor,
    },
    /// A person accepts the risk of a duplicate, to be sent through this vendor of its route.
    Resend(Warrant, VendorName),
    ReplayedAs(NotificationId, Warrant),
    ReplayOf(Original, Warrant),
    /// The ledger was restored, and knows nothing of this time.
    Forgotten(Gap),
    Erase {
        by: Actor,
    },
    /// Personal data is not kept of what was finished by this time.
    Outlived(Time),
}

impl Evidence {
    pub fn is_a_commit(&self) -> bool {
        matches!(
            self,
            Self::Decide { decision: Decision::Commit, .. }
                | Self::CheckedBack { answer: Answer::Decided(Decision::Commit), .. }
        )
    }
}

/// Who acted: an operator, a system user, or a tenant through the API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Actor(pub String);

/// What a person found out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Finding {
    Sent,
    Failed,
}

/// Why the rules will not do what a person asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    #[error("it is SENT, and a sent message cannot be called back")]
    TooLateToCancel,
    #[error("the vendor's own evidence says that it was sent, and a finding cannot change that")]
    VendorAccepted,
    #[error("no call has been made for it, so there is nothing to resolve; cancel it to stop it")]
    NeverCalled,
    #[error("call {call} could still take effect until {until}; check with the vendor after that")]
    CouldStillTakeEffect { call: u32, until: Time },
    #[error("it has no finding to withdraw")]
    NoFinding,
    #[error("it is {0} and in no alert, so there is nothing to acknowledge")]
    NotAlerting(State),
    #[error("it is committed, and that is final; cancel it to stop any further call")]
    AlreadyCommitted,
    #[error("it was rolled back, and that is final; submit it under a new ID to send it")]
    AlreadyRolledBack,
    #[error("{0}")]
    CannotRepeat(NoRepeat),
    #[error("{0}")]
    CannotReplay(#[from] NoReplay),
    #[error("it has changed since it was shown, and is at revision {0}; look at it again")]
    Changed(u32),
    #[error("it was replayed, or its data is to be erased, so it cannot be opened again")]
    Closed,
}
