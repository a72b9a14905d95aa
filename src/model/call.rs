//! One send call, and what it proves.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Fingerprint, Reason, RefusalScope, RetryAfter, Time, VendorName};

/// How long past its deadline a worker has to record its verdict.
pub(super) const LEASE_GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub number: u32,
    /// Only on a route that has a name of its own. Elsewhere it is the record's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor: Option<VendorName>,
    pub began: Time,
    pub deadline: Time,
    pub terms: Fingerprint,
    pub verdict: Verdict,
    /// When its own worker reported. A worker is heard once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<Time>,
    /// It stands for whatever calls a restored ledger may have forgotten.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    /// How much older it may be than `began` says, because the clock has stepped back since.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub extra_age: Duration,
}

impl Call {
    /// The vendor's `retention` and its key's window count from here.
    pub fn earliest_beginning(&self) -> Time {
        self.began - self.extra_age
    }

    pub fn lease_end(&self) -> Time {
        self.deadline + LEASE_GRACE
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.verdict, Verdict::Doubt(_))
    }

    /// Whether it is not yet shown to have sent the message, or not to have.
    pub fn is_open(&self) -> bool {
        self.is_in_doubt() || self.verdict == Verdict::InFlight
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallReason {
    First,
    /// Every earlier call is shown to have had no effect.
    Retry,
    /// An earlier call is in doubt, and the vendor's idempotency key covers it.
    Repeat,
    /// An earlier call is in doubt, and someone has accepted the risk of a duplicate.
    Resend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    InFlight,
    Sent,
    NoEffect(NoEffect),
    Doubt(Doubt),
}

/// How we know that a call sent nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoEffect {
    /// DNS, connect or TLS failed before any request byte was written.
    ConnectionFailed,
    Throttled,
    /// A refusal about us or our config: credentials, credit or URL.
    AccessRefused,
    /// The vendor's contract says that this reply means it did nothing.
    NotProcessed,
    /// The worker found its deadline passed, and made no call.
    NotStarted,
    /// The config can no longer carry the message, so no call was made.
    Unsendable,
    /// `allow_recipients` bars its recipient, so no call was made.
    NotAllowed,
    /// A refusal about the message. It is final.
    Refused,
    /// It was in doubt until a lookup proved it absent.
    Absent,
}

/// Why we cannot tell what a call did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Timeout,
    ConnectionLost,
    UnreadableReply,
    AmbiguousReply,
    LeaseLapsed,
    /// The vendor has had another request under our key, and we cannot tell what that one sent.
    KeyTaken,
    /// The ledger was restored, and may have forgotten a call.
    Forgotten,
}

impl Verdict {
    /// What a whole reply proves by its status alone. Success takes more than a status: a 2xx
    /// that the adapter does not recognise may have come from anything on the way.
    pub fn of_status(status: u16) -> Self {
        match status {
            429 => Self::NoEffect(NoEffect::Throttled),
            401..=405 => Self::NoEffect(NoEffect::AccessRefused),
            400 | 413 | 422 => Self::NoEffect(NoEffect::Refused),
            200..=299 => Self::Doubt(Doubt::UnreadableReply),
            _ => Self::Doubt(Doubt::AmbiguousReply),
        }
    }

    /// An outage or a wrong password spends only `max_age`, so it cannot fail a backlog.
    pub fn spends_attempt(self) -> bool {
        use NoEffect::*;
        !matches!(
            self,
            Self::NoEffect(
                ConnectionFailed | Throttled | AccessRefused | NotStarted | Unsendable | NotAllowed
            )
        )
    }

    pub fn is_a_refusal(self) -> bool {
        use NoEffect::*;
        matches!(self, Self::NoEffect(Throttled | AccessRefused | NotProcessed | Refused))
    }

    /// The reason that a notification has when this verdict decides its state.
    pub fn reason(self) -> Reason {
        match self {
            Self::InFlight => Reason::InFlight,
            Self::Sent => Reason::Accepted,
            Self::NoEffect(NoEffect::ConnectionFailed) => Reason::ConnectionFailed,
            Self::NoEffect(NoEffect::Throttled) => Reason::Throttled,
            Self::NoEffect(NoEffect::AccessRefused) => Reason::AccessRefused,
            Self::NoEffect(NoEffect::NotProcessed) => Reason::NotProcessed,
            Self::NoEffect(NoEffect::NotStarted) => Reason::NotStarted,
            Self::NoEffect(NoEffect::Unsendable) => Reason::Unsendable,
            Self::NoEffect(NoEffect::NotAllowed) => Reason::NotAllowed,
            Self::NoEffect(NoEffect::Refused) => Reason::Refused,
            Self::NoEffect(NoEffect::Absent) => Reason::Absent,
            Self::Doubt(Doubt::Timeout) => Reason::Timeout,
            Self::Doubt(Doubt::ConnectionLost) => Reason::ConnectionLost,
            Self::Doubt(Doubt::UnreadableReply) => Reason::UnreadableReply,
            Self::Doubt(Doubt::AmbiguousReply) => Reason::AmbiguousReply,
            Self::Doubt(Doubt::LeaseLapsed) => Reason::LeaseLapsed,
            Self::Doubt(Doubt::KeyTaken) => Reason::KeyTaken,
            Self::Doubt(Doubt::Forgotten) => Reason::Forgotten,
        }
    }
}

/// What a worker saw of its own call.
#[derive(Clone, Debug, PartialEq)]
pub struct CallReport {
    pub verdict: Verdict,
    pub status: Option<u16>,
    /// The vendor's own word for a refusal.
    pub code: Option<String>,
    pub message_id: Option<String>,
    pub retry_after: Option<RetryAfter>,
    /// The vendor's lookup never shows this message, so it can be no witness.
    pub unlisted: bool,
    pub scope: RefusalScope,
}

impl From<Verdict> for CallReport {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            status: None,
            code: None,
            message_id: None,
            retry_after: None,
            unlisted: false,
            scope: RefusalScope::Account,
        }
    }
}
