//! The part of a notification that changes: its calls, the evidence about them, and its next step.
//!
//! The ledger stores all of this as JSON, so every serde name in this file is part of the ledger's
//! format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    call::Call,
    delivery::{DeliveryOutcome, RecipientDelivery},
    ids::{NotificationId, VendorName},
    lookup::{LookupConclusion, PossibleMatch},
    operator::ManualResolution,
    original::Original,
    prepared::PreparedMessage,
    refusal_group::GroupKind,
    retry::{BudgetRenewal, RetryBudget},
    route::PendingResend,
    step::NextStep,
    stop_mark::StopMark,
    time::Time,
    trace_parent::TraceParent,
};

/// Everything about a notification that changes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DeliveryState {
    /// The latest call, and every call that spent an attempt. The others are only in the history,
    /// because keeping them here would make each retry in a long outage cost more than the last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_call_at: Option<Time>,
    /// Whether any call reached the vendor and was refused, whether finally or only for now.
    #[serde(rename = "turned_away", skip_serializing_if = "std::ops::Not::not")]
    pub was_ever_refused: bool,
    /// Whether the vendor's lookup never shows this message, even though it was sent.
    #[serde(rename = "unlisted", skip_serializing_if = "std::ops::Not::not")]
    pub hidden_from_lookup: bool,
    /// Whether the stored notification was unreadable during a call, so that the call's reply may
    /// have arrived and not been recorded.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_have_missed_reply: bool,
    /// No call goes to the current vendor before this time, because of a `Retry-After` or a hold on
    /// the notification's refusal group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
    /// The `not_before` of each vendor that the notification has left.
    #[serde(rename = "waits", skip_serializing_if = "BTreeMap::is_empty")]
    pub not_before_elsewhere: BTreeMap<VendorName, Time>,
    /// Present from a refusal of the notification's group until its next call.
    #[serde(rename = "held", skip_serializing_if = "Option::is_none")]
    pub group_refusal: Option<GroupRefusal>,
    /// Present while the vendor is still to be asked whether a retry made a duplicate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recheck: Option<Recheck>,
    /// Present from when a resend is allowed until it is made, or can no longer be made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resend: Option<PendingResend>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<Acceptance>,
    /// Empty for one recipient, unless `accepted` cannot hold all that is known of the delivery.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub recipients: Vec<RecipientDelivery>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<FinalRefusal>,
    /// The part of the retry budget that ran out, once the notification has been given up.
    #[serde(rename = "spent", skip_serializing_if = "Option::is_none")]
    pub spent_budget: Option<RetryBudget>,
    #[serde(rename = "stop", skip_serializing_if = "Option::is_none")]
    pub stop_mark: Option<StopMark>,
    /// The notification that caused the stop mark, if another notification did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<NotificationId>,
    /// Present if it was submitted as a prepared message, even after the producer has decided.
    #[serde(rename = "half", skip_serializing_if = "Option::is_none")]
    pub prepared: Option<PreparedMessage>,
    #[serde(rename = "finding", skip_serializing_if = "Option::is_none")]
    pub resolution: Option<RecordedResolution>,
    /// Set when a call is first in doubt, and never cleared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_doubt: Option<FirstDoubt>,
    /// Present while the notification is UNKNOWN.
    #[serde(rename = "inquiry", skip_serializing_if = "Option::is_none")]
    pub reconciliation: Option<Reconciliation>,
    /// Present until an operator acknowledges the contradiction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub contradiction: Option<Contradiction>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<NextStep>,
    /// Set by an operator's resend. A notification gets only one such resend.
    #[serde(rename = "renewal", skip_serializing_if = "Option::is_none")]
    pub budget_renewal: Option<BudgetRenewal>,
    /// After a restore, a notification visits each vendor of its route to look for forgotten calls.
    /// This is the vendor that it then returns to.
    #[serde(rename = "home", skip_serializing_if = "Option::is_none")]
    pub vendor_before_recovery: Option<VendorName>,
    /// `Possible` from when a resend begins. `Record::duplicate` says what is known now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate: Option<Duplicate>,
    /// What this notification is a replay of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<Original>,
    /// The replay that took this notification's place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replayed_as: Option<NotificationId>,
    /// Who is investigating the notification.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub assignee: Option<String>,
    /// When the notification became FAILED or SKIPPED. Cleared if it leaves those states.
    #[serde(rename = "ended", skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// Whether an operator has acknowledged that the notification failed or expired.
    #[serde(rename = "end_is_known", skip_serializing_if = "std::ops::Not::not")]
    pub end_acknowledged: bool,
    /// Whether the route was sensitive when the notification arrived.
    #[serde(rename = "sensitive", skip_serializing_if = "std::ops::Not::not")]
    pub is_sensitive: bool,
    /// Whether the content is gone, though the recipient may still be there.
    #[serde(rename = "content_removed", skip_serializing_if = "std::ops::Not::not")]
    pub is_content_removed: bool,
    #[serde(rename = "traceparent", skip_serializing_if = "Option::is_none")]
    pub trace_parent: Option<TraceParent>,
    /// How far the erasure of the recipient and content has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub erasure: Option<Erasure>,
    /// The number of history entries. Operators see it as the notification's revision.
    #[serde(rename = "entries")]
    pub history_len: u32,
}

/// Notes that a vendor was refusing one of the groups that the notification is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupRefusal {
    pub vendor: VendorName,
    pub kind: GroupKind,
    pub at: Time,
}

/// Evidence from the vendor that it accepted the message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub at: Time,
    /// The vendor's IDs for the message. More than one means a duplicate.
    pub message_ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<DeliveryOutcome>,
    /// Where the evidence first came from, or `None` for a reply or a lookup. If a success reply
    /// comes later, the notification's reason names that instead.
    #[serde(rename = "told_by", default, skip_serializing_if = "Option::is_none")]
    pub first_source: Option<EvidenceSource>,
    /// The other vendors that accepted the message too. Each means a duplicate.
    #[serde(rename = "elsewhere", default, skip_serializing_if = "Vec::is_empty")]
    pub other_vendors: Vec<VendorName>,
}

impl Acceptance {
    pub fn new(at: Time) -> Self {
        Self {
            at,
            message_ids: Vec::new(),
            delivery: None,
            first_source: None,
            other_vendors: Vec::new(),
        }
    }
}

/// The sources of evidence other than our own calls and lookups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EvidenceSource {
    Callback,
    Statement,
}

/// The vendor refused the message itself, so no further call is made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FinalRefusal {
    /// The vendor's own code for the refusal.
    pub code: Option<String>,
}

/// The manual resolution that is in force. It lasts until an operator withdraws it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordedResolution {
    #[serde(rename = "finding")]
    pub outcome: ManualResolution,
    pub at: Time,
    /// The number of the last call that began before the resolution. Later calls are not covered.
    #[serde(rename = "covers")]
    pub last_covered_call: u32,
    /// The vendor's ID for the message, if the operator gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FirstDoubt {
    /// When the notification first became UNKNOWN. Its age in alerts counts from here.
    pub at: Time,
    /// When the earliest call in doubt began. The idempotency key's window counts from here.
    pub call_began: Time,
}

/// The progress of the attempt to find out what happened to an UNKNOWN notification.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reconciliation {
    /// How many lookups and further calls there have been. It selects the next delay.
    pub steps: u32,
    pub last_step_at: Time,
    /// What the latest lookup proved. Starting a call clears it.
    #[serde(rename = "last_look")]
    pub last_conclusion: Option<LookupConclusion>,
    /// The end of a running lookup's lease, or the `Retry-After` of the latest lookup.
    #[serde(rename = "no_look_before")]
    pub no_lookup_before: Option<Time>,
    /// When the latest lookup began.
    #[serde(rename = "asked_at", default, skip_serializing_if = "Option::is_none")]
    pub lookup_began_at: Option<Time>,
    /// An operator has silenced the notification's alert until this time.
    pub acknowledged_until: Option<Time>,
    /// When the alert was silenced. A time in the future shows that the clock has stepped back.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acknowledged_at: Option<Time>,
    /// Since when every lookup has failed or been behind.
    #[serde(rename = "blind_since", default, skip_serializing_if = "Option::is_none")]
    pub lookup_failing_since: Option<Time>,
    #[serde(rename = "hints", default, skip_serializing_if = "Vec::is_empty")]
    pub possible_matches: Vec<PossibleMatch>,
}

impl Reconciliation {
    pub(super) fn new(now: Time) -> Self {
        Self {
            steps: 0,
            last_step_at: now,
            last_conclusion: None,
            no_lookup_before: None,
            lookup_began_at: None,
            acknowledged_until: None,
            acknowledged_at: None,
            lookup_failing_since: None,
            possible_matches: Vec::new(),
        }
    }
}

/// The progress of the search for a duplicate after a retry. `recheck.rs` explains that search.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Recheck {
    pub tries: u32,
    /// When the latest try began.
    #[serde(rename = "asked_at", skip_serializing_if = "Option::is_none")]
    pub lookup_began_at: Option<Time>,
    /// The end of the latest try's lease or, once that try has failed, when the next is due.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Contradiction {
    /// The vendor accepted a call that was believed to have had no effect.
    SentAfterAll,
    SecondMessage,
    /// An operator resolved the notification as sent, but every call proved to have had no effect.
    NotSentAfterAll,
    /// The vendor has had a request under our key that this ledger did not make.
    KeyTaken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Duplicate {
    /// It was resent at an accepted risk, and the earlier call may have sent it too.
    Possible,
    /// The vendors have more than one message for it.
    Confirmed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Erasure {
    /// A call in flight or a lookup still needs the data, which is erased after that.
    #[serde(rename = "wanted")]
    Requested,
    Done,
}
