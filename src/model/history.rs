use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Actor, Answer, CallReason, Conclusion, Contradiction, Decision, Delivery, Finding, Gap,
    GroupKind, Hint, NotificationId, Original, Reason, SourceName, Supersession, Terms, Time,
    VendorName, Verdict, Warrant,
};

/// One line of a notification's history. It holds no personal data.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Counts from 1 within a notification.
    pub position: u32,
    pub at: Time,
    /// The notification's reason, and so its state, after the event.
    pub reason: Reason,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Event {
    Received,
    /// A source brought it. The entry's time is that of the commit.
    Delivery {
        receipt: Receipt,
        duplicate: bool,
    },
    AckFailed {
        receipt: Receipt,
    },
    Decided {
        decision: Decision,
        by: Actor,
    },
    CheckedBack {
        number: u32,
        answer: Answer,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },
    Abandoned,
    Superseded(Supersession),
    /// `was_shut` if no call failed, but the vendor that it left was taking none.
    Moved {
        to: VendorName,
        was_shut: bool,
    },
    /// `vendor` is refusing its group of this kind, so it waits or fails over.
    HeldBack {
        vendor: VendorName,
        kind: GroupKind,
    },
    /// By its route's `on_doubt`.
    RiskAccepted,
    CallStarted {
        call: u32,
        why: CallReason,
        terms: Terms,
    },
    CallEnded {
        call: u32,
        verdict: Verdict,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        not_before: Option<Time>,
    },
    LeaseLapsed {
        call: u32,
    },
    Looked {
        conclusion: Conclusion,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        /// The calls that it showed to have had no effect.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        cleared: Vec<u32>,
        /// When the message that the lookup could show was first called.
        #[serde(skip_serializing_if = "Option::is_none")]
        witness: Option<Time>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        message_ids: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Actor>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        hints: Vec<Hint>,
        /// Only on a route that has a name of its own.
        #[serde(skip_serializing_if = "Option::is_none")]
        vendor: Option<VendorName>,
    },
    CalledBack {
        status: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delivery: Option<Delivery>,
    },
    Contradicted {
        contradiction: Contradiction,
    },
    Expired,
    GaveUp,
    Cancelled {
        by: Actor,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    Resolved {
        finding: Finding,
        by: Actor,
        note: String,
    },
    FindingWithdrawn {
        by: Actor,
        note: String,
    },
    Acknowledged {
        #[serde(skip_serializing_if = "Option::is_none")]
        until: Option<Time>,
        by: Actor,
        note: String,
    },
    Assigned {
        assignee: Option<String>,
        by: Actor,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    Noted {
        by: Actor,
        note: String,
    },
    /// With a `code` it is listed as refused, and otherwise as accepted.
    Stated {
        vendor: VendorName,
        by: Actor,
        message_ids: Vec<String>,
        delivery: Option<Delivery>,
        code: Option<String>,
        cleared: Option<u32>,
    },
    ResendAllowed(Warrant),
    Replayed {
        child: NotificationId,
        warrant: Warrant,
    },
    ReplayOf {
        original: Original,
        warrant: Warrant,
    },
    Forgotten {
        call: u32,
        vendor: VendorName,
        gap: Gap,
    },
    ErasureAsked {
        by: Actor,
    },
    Erased,
    /// Written by a later version, during a rolling deploy.
    #[serde(other)]
    Other,
}

/// One delivery, as its source described it. None of this decides what is a duplicate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub source: SourceName,
    pub message_id: Option<String>,
    pub redelivered: bool,
    /// How often it was delivered before, where the source counts that.
    pub delivery_count: Option<u64>,
    pub received_at: Time,
}

impl Event {
    /// Whether a reply may be kept beside it.
    pub fn has_reply(&self) -> bool {
        matches!(self, Self::CallEnded { .. } | Self::Looked { .. } | Self::CheckedBack { .. })
    }
}
