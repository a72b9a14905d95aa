use serde::{Deserialize, Serialize};

use super::{Actor, CallReason, Conclusion, Contradiction, Finding, Reason, Terms, Time, Verdict};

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
}

impl Event {
    /// Whether a vendor's reply may be kept beside it.
    pub fn has_reply(&self) -> bool {
        matches!(self, Self::CallEnded { .. } | Self::Looked { .. })
    }
}
