//! A notification's history: an append-only list of everything that happened to it.
//!
//! Events are stored as JSON and served by the API, so every serde and strum name here is part of a
//! format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    call::{CallReason, Verdict},
    delivery::{Bounce, DeliveryOutcome},
    delivery_state::Contradiction,
    ids::{NotificationId, SourceName, VendorName},
    lookup::{LookupConclusion, PossibleMatch},
    message::Priority,
    operator::{Actor, Authorization, ManualResolution},
    ordering_key::Supersession,
    original::Original,
    policy::VendorIdentity,
    prepared::{CheckBackAnswer, Decision},
    refusal_group::GroupKind,
    restore::DataLossWindow,
    state::Reason,
    suppression_reason::{ComplaintOrOptOut, SuppressionReason},
    time::Time,
};

/// One entry in a notification's history. It holds no personal data.
#[derive(Clone, Debug, PartialEq)]
pub struct HistoryEntry {
    /// Counts from 1 within a notification.
    pub position: u32,
    pub at: Time,
    /// The notification's reason, and so its state, after the event.
    pub reason: Reason,
    pub event: HistoryEvent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(tag = "event", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HistoryEvent {
    Received,
    /// The notification asked for a priority above its tenant's `max_priority`.
    PriorityLowered {
        from: Priority,
        to: Priority,
    },
    /// A source delivered the notification. The entry's time is the time of the commit.
    #[serde(rename = "delivery")]
    #[strum(serialize = "delivery")]
    SourceDelivery {
        receipt: SourceReceipt,
        duplicate: bool,
    },
    AckFailed {
        receipt: SourceReceipt,
    },
    Decided {
        decision: Decision,
        by: Actor,
    },
    CheckedBack {
        number: u32,
        answer: CheckBackAnswer,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },
    /// Every check-back was made, and none brought a decision.
    Abandoned,
    Superseded(Supersession),
    /// The notification moved to another vendor of its route. `was_unavailable` means that no call
    /// failed, but the vendor that it left was taking no calls.
    Moved {
        to: VendorName,
        #[serde(rename = "was_shut")]
        was_unavailable: bool,
    },
    /// `vendor` is refusing the notification's group of this kind, so it waits or fails over.
    HeldBack {
        vendor: VendorName,
        kind: GroupKind,
    },
    /// The route's `on_doubt` setting allowed a resend.
    RiskAccepted,
    CallStarted {
        call: u32,
        why: CallReason,
        #[serde(rename = "terms")]
        identity: VendorIdentity,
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
        /// The recipients that the vendor refused, by their numbers, if there are several.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        refused_recipients: Vec<usize>,
    },
    LeaseLapsed {
        call: u32,
    },
    #[serde(rename = "looked")]
    #[strum(serialize = "looked")]
    LookedUp {
        conclusion: LookupConclusion,
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        /// The calls that the lookup showed to have had no effect.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        cleared: Vec<u32>,
        /// When the canary that the lookup showed had its first call.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[serde(rename = "witness")]
        canary_called_at: Option<Time>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        message_ids: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        code: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Actor>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        #[serde(rename = "hints")]
        possible_matches: Vec<PossibleMatch>,
        /// Set only if the notification has a route.
        #[serde(skip_serializing_if = "Option::is_none")]
        vendor: Option<VendorName>,
    },
    CalledBack {
        status: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        delivery: Option<DeliveryOutcome>,
        #[serde(skip_serializing_if = "Option::is_none")]
        bounce: Option<Bounce>,
        /// The recipient's number, if there are several.
        #[serde(skip_serializing_if = "Option::is_none")]
        recipient: Option<usize>,
    },
    /// A reply, a lookup or a statement reported a bounce. In this and the next two events,
    /// `recipient` is the recipient's number if there are several.
    Bounced {
        bounce: Bounce,
        #[serde(skip_serializing_if = "Option::is_none")]
        recipient: Option<usize>,
    },
    Objected {
        objection: ComplaintOrOptOut,
        #[serde(skip_serializing_if = "Option::is_none")]
        recipient: Option<usize>,
    },
    /// A recipient was on the suppression list when a call was due.
    Suppressed {
        why: SuppressionReason,
        #[serde(skip_serializing_if = "Option::is_none")]
        recipient: Option<usize>,
    },
    Contradicted {
        contradiction: Contradiction,
    },
    Expired,
    /// The retry budget ran out.
    GaveUp,
    Cancelled {
        by: Actor,
        #[serde(skip_serializing_if = "Option::is_none")]
        note: Option<String>,
    },
    Resolved {
        #[serde(rename = "finding")]
        resolution: ManualResolution,
        by: Actor,
        note: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        message_id: Option<String>,
    },
    #[serde(rename = "finding_withdrawn")]
    #[strum(serialize = "finding_withdrawn")]
    ResolutionWithdrawn {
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
    /// A vendor's statement lists the message: as refused if there is a `code`, and otherwise as
    /// accepted.
    #[serde(rename = "stated")]
    #[strum(serialize = "stated")]
    StatementListed {
        vendor: VendorName,
        by: Actor,
        message_ids: Vec<String>,
        delivery: Option<DeliveryOutcome>,
        code: Option<String>,
        cleared: Option<u32>,
    },
    /// An operator allowed a resend.
    ResendAllowed(Authorization),
    /// The new notification `child` took this one's place.
    Replayed {
        child: NotificationId,
        #[serde(rename = "warrant")]
        authorization: Authorization,
    },
    ReplayOf {
        original: Original,
        #[serde(rename = "warrant")]
        authorization: Authorization,
    },
    /// After a restore, a forgotten call was added for `window`.
    #[serde(rename = "forgotten")]
    #[strum(serialize = "forgotten")]
    ForgottenCall {
        call: u32,
        vendor: VendorName,
        #[serde(rename = "gap")]
        window: DataLossWindow,
    },
    ErasureAsked {
        by: Actor,
    },
    Erased,
    /// The notification arrived on a sensitive route.
    MarkedSensitive,
    /// The content, the requests and the replies were removed. The recipient was kept.
    ContentRemoved,
    /// The notification arrived during a recovery, and its route's `during_recovery` let it go.
    RecoveryRiskAccepted,
    /// An event that a later version of didsend wrote, during a rolling deploy.
    #[serde(other)]
    Other,
}

/// One delivery from a source, as the source described it. None of these fields is used to detect
/// duplicates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Receipt")]
pub struct SourceReceipt {
    pub source: SourceName,
    pub message_id: Option<String>,
    pub redelivered: bool,
    /// How often the message was delivered before, if the source counts that.
    pub delivery_count: Option<u64>,
    pub received_at: Time,
}

impl HistoryEvent {
    /// Whether the vendor's or producer's reply may be stored with this event.
    pub fn has_reply(&self) -> bool {
        matches!(self, Self::CallEnded { .. } | Self::LookedUp { .. } | Self::CheckedBack { .. })
    }
}
