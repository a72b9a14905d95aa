//! Why the state machine refuses an input.

use crate::model::{repeat::RepeatError, replay::ReplayError, state::State, time::Time};

/// Why the rules will not do what an operator or a producer asked.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum TransitionError {
    #[error("it is SENT, and a sent message cannot be recalled")]
    TooLateToCancel,
    #[error(
        "the vendor's own evidence says that it was sent, and a manual resolution cannot change \
         that"
    )]
    VendorAccepted,
    #[error("no call has been made for it, so there is nothing to resolve; cancel it to stop it")]
    NeverCalled,
    #[error("call {call} could still take effect until {until}; check with the vendor after that")]
    CouldStillTakeEffect { call: u32, until: Time },
    #[error("it has no manual resolution to withdraw")]
    NoResolution,
    #[error("it is {0} and is not alerting, so there is nothing to acknowledge")]
    NotAlerting(State),
    #[error("it is committed, and that is final; cancel it to stop any further call")]
    AlreadyCommitted,
    #[error("it was rolled back, and that is final; submit it under a new ID to send it")]
    AlreadyRolledBack,
    #[error("{0}")]
    CannotRepeat(RepeatError),
    #[error("{0}")]
    CannotReplay(#[from] ReplayError),
    #[error("it has changed since it was shown, and is at revision {0}; look at it again")]
    Changed(u32),
    #[error("it was replayed, or its data is to be erased, so it cannot be opened again")]
    Closed,
}
