//! A call is one request to a vendor to send a message. Its verdict is what the call proved: that
//! the message was sent, that the call had no effect, or nothing, in which case the call is in
//! doubt. Until the call ends, its verdict is `InFlight`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    delivery::DeliveryReport,
    ids::{IdentityFingerprint, VendorName},
    refusal_group::RefusalScope,
    retry::RetryAfter,
    state::Reason,
    time::Time,
};

/// How long after a call's deadline its worker has to record the verdict.
pub(super) const LEASE_GRACE: Duration = Duration::from_secs(3);

/// One call, as it is stored in the notification's delivery state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// Counts from 1 within a notification.
    pub number: u32,
    /// Set only if the notification has a route. Otherwise the call went to the record's vendor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vendor: Option<VendorName>,
    pub began: Time,
    /// The call has ended by this time, and no byte of it may be written later. For SMTP it includes
    /// `reply_timeout`, so that the lease covers the wait for the reply to the final dot.
    pub deadline: Time,
    /// The hash of the vendor identity that the call was made under.
    #[serde(rename = "terms")]
    pub fingerprint: IdentityFingerprint,
    pub verdict: Verdict,
    /// When the call's own worker reported. Only its first report counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "reported")]
    pub reported_at: Option<Time>,
    /// Whether this is a forgotten call: a placeholder for any real calls that the ledger lost when
    /// it was restored from a backup.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forgotten: bool,
    /// How much older the call may be than `began` says, because the clock has since stepped back.
    #[serde(default, skip_serializing_if = "Duration::is_zero")]
    pub extra_age: Duration,
}

impl Call {
    /// The earliest time at which the call can really have begun. The vendor's `retention` and the
    /// idempotency key's window count from here.
    pub fn earliest_start(&self) -> Time {
        self.began - self.extra_age
    }

    /// Whether the call may be at least this old, even if the clock has stepped back since.
    pub fn is_older_than(&self, age: Duration, now: Time) -> bool {
        self.earliest_start() + age <= now
    }

    /// If the worker has not reported by this time, the call is put in doubt.
    pub fn lease_end(&self) -> Time {
        self.deadline + LEASE_GRACE
    }

    pub fn is_in_doubt(&self) -> bool {
        matches!(self.verdict, Verdict::Doubt(_))
    }

    /// Whether the call is not yet shown either to have sent the message or to have had no effect.
    pub fn is_in_flight_or_in_doubt(&self) -> bool {
        self.is_in_doubt() || self.verdict == Verdict::InFlight
    }
}

/// Why a call is safe to make.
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

/// What one call proved.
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
    /// No byte of the request was written, as when DNS, connecting or TLS fails.
    ConnectionFailed,
    /// The vendor answered 429, or its own equivalent.
    Throttled,
    /// A refusal about us or our config: credentials, credit or URL.
    AccessRefused,
    /// The vendor's contract says that this reply means it did nothing.
    NotProcessed,
    /// Too little time was left before the deadline, so no call was made.
    NotStarted,
    /// The config can no longer carry the message, so no call was made.
    Unsendable,
    /// `allow_recipients` does not allow the recipient, so no call was made.
    NotAllowed,
    /// A refusal about the message itself. It is final.
    Refused,
    /// The call was in doubt until a lookup proved it absent.
    Absent,
}

/// Why we cannot tell what a call did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Timeout,
    ConnectionLost,
    /// The reply was not understood, such as a 2xx that is not the vendor's success reply.
    UnreadableReply,
    /// The reply does not say whether the message was sent, such as a 500.
    AmbiguousReply,
    /// The vendor reported a failure of its own, and its idempotency key covers only successes.
    UncoveredFailure,
    /// The call's worker did not report in time.
    LeaseLapsed,
    /// The vendor has had another request under our key, and we cannot tell what that request sent.
    KeyTaken,
    /// The ledger was restored from a backup, and may have lost a call.
    Forgotten,
}

impl Verdict {
    /// What a complete reply proves by its HTTP status alone. A status never proves success,
    /// because a 2xx that the adapter does not recognise may have come from a proxy on the way.
    pub fn of_status(status: u16) -> Self {
        match status {
            429 => Self::NoEffect(NoEffect::Throttled),
            401..=405 => Self::NoEffect(NoEffect::AccessRefused),
            400 | 413 | 422 => Self::NoEffect(NoEffect::Refused),
            200..=299 => Self::Doubt(Doubt::UnreadableReply),
            _ => Self::Doubt(Doubt::AmbiguousReply),
        }
    }

    /// Whether the call counts against `retry.attempts`. An outage or a wrong password uses up only
    /// `max_age`, so that neither makes a whole backlog fail.
    pub fn spends_attempt(self) -> bool {
        use NoEffect::*;
        !matches!(
            self,
            Self::NoEffect(
                ConnectionFailed | Throttled | AccessRefused | NotStarted | Unsendable | NotAllowed
            )
        )
    }

    /// Whether the vendor refused the call, finally or only for now. A failure to get credentials
    /// counts as a refusal too.
    pub fn is_refusal(self) -> bool {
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
            Self::Doubt(Doubt::AmbiguousReply | Doubt::UncoveredFailure) => Reason::AmbiguousReply,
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
    /// The vendor's own code for a refusal.
    pub code: Option<String>,
    pub message_id: Option<String>,
    pub retry_after: Option<RetryAfter>,
    /// Whether the vendor's lookup never shows this message, so that it cannot be a canary.
    pub hidden_from_lookup: bool,
    pub scope: RefusalScope,
    /// The recipients that the vendor refused, whether or not it took the message for the others.
    pub refused_recipients: Vec<DeliveryReport>,
}

impl From<Verdict> for CallReport {
    fn from(verdict: Verdict) -> Self {
        Self {
            verdict,
            status: None,
            code: None,
            message_id: None,
            retry_after: None,
            hidden_from_lookup: false,
            scope: RefusalScope::Account,
            refused_recipients: Vec::new(),
        }
    }
}
