//! A record as the API and `--json` return it. These names are public.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::explain;
use crate::{
    ledger::{Stored, StoredEntry},
    model::{
        Contradiction, Correction, Delivery, Erasure, Event, Hint, IdempotencyKey, Message,
        NotificationId, Order, Original, Priority, Reason, Receipt, RouteName, State, Step, Tenant,
        Time, VendorName, Warrant,
    },
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Record")]
pub struct View {
    pub id: NotificationId,
    pub tenant: Tenant,
    /// Masked in a list. Null in a bare cancellation, and once it is erased.
    pub to: Option<String>,
    pub state: State,
    pub reason: Reason,
    pub delivery: Option<Delivery>,
    pub route: RouteName,
    pub vendor: VendorName,
    pub vendor_message_id: Option<String>,
    pub vendor_code: Option<String>,
    pub idempotency_key: IdempotencyKey,
    pub attempts: u32,
    pub created_at: Time,
    pub sent_at: Option<Time>,
    pub next_action: Option<Step>,
    pub next_action_at: Option<Time>,
    pub unknown_since: Option<Time>,
    pub acknowledged_until: Option<Time>,
    pub contradiction: Option<Contradiction>,
    pub hints: Vec<Hint>,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub priority: Priority,
    pub order: Option<Order>,
    pub effect: Option<String>,
    pub superseded_by: Option<NotificationId>,
    pub labels: BTreeMap<String, String>,
    pub assignee: Option<String>,
    /// The FAILED notification that it is a replay of.
    pub replay_of: Option<NotificationId>,
    pub replayed_as: Option<NotificationId>,
    pub correction: Option<Correction>,
    pub erasure: Option<Erasure>,
    /// It rises with every change.
    pub revision: u32,
    // Only where one record is fetched.
    /// Only for an operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<EntryView>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HistoryEntry")]
pub struct EntryView {
    pub at: Time,
    pub event: String,
    pub state: State,
    pub reason: Reason,
    pub text: String,
    pub call: Option<u32>,
    pub status: Option<u16>,
    pub reply: Option<String>,
    pub by: Option<String>,
    pub note: Option<String>,
    /// On a delivery from a source, and on an ack that failed.
    #[serde(flatten)]
    pub receipt: Option<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Time>,
}

impl From<Stored> for View {
    fn from(Stored { record, to, labels }: Stored) -> Self {
        let facts = &record.facts;
        let (replay_of, correction) = match facts.replay_of.clone() {
            Some(Original::Notification(id)) => (Some(id), None),
            Some(Original::Archived(correction)) => (None, Some(correction)),
            None => (None, None),
        };
        Self {
            to: Some(to).filter(|to| !to.is_empty() && !record.is_erased()),
            assignee: facts.assignee.clone(),
            replay_of,
            replayed_as: facts.replayed_as.clone(),
            correction,
            erasure: facts.erasure,
            revision: facts.entries,
            content: None,
            state: record.state(),
            reason: record.reason(),
            delivery: record.delivery(),
            vendor_message_id: record.vendor_message_id().map(str::to_owned),
            vendor_code: record.vendor_code().map(str::to_owned),
            idempotency_key: record.key,
            attempts: record.attempts(),
            created_at: record.created_at,
            sent_at: record.sent_at(),
            next_action: facts.next.map(|next| next.step),
            next_action_at: facts.next.map(|next| next.at),
            unknown_since: record.unknown_since(),
            acknowledged_until: record.acknowledged_until(),
            contradiction: facts.contradiction,
            hints: record.hints().to_vec(),
            send_at: record.send_at,
            expires_at: record.expires_at,
            priority: record.priority,
            superseded_by: facts.superseded_by.clone(),
            order: record.purpose.order,
            effect: record.purpose.effect,
            labels,
            why: None,
            what_next: None,
            history: None,
            id: record.id,
            tenant: record.tenant,
            route: record.route.unwrap_or_else(|| (&record.vendor).into()),
            vendor: record.vendor,
        }
    }
}

/// The stored event is a format of the ledger's, so it is not shown as it is.
impl From<StoredEntry> for EntryView {
    fn from(StoredEntry { entry, reply }: StoredEntry) -> Self {
        let (call, status) = match entry.event {
            Event::CallStarted { call, .. }
            | Event::LeaseLapsed { call }
            | Event::Forgotten { call, .. } => (Some(call), None),
            Event::CallEnded { call, status, .. } => (Some(call), status),
            Event::Looked { status, .. } | Event::CheckedBack { status, .. } => (None, status),
            _ => (None, None),
        };
        let (by, note) = match &entry.event {
            Event::Looked { by, .. } => (by.as_ref(), None),
            Event::Decided { by, .. } | Event::Stated { by, .. } | Event::ErasureAsked { by } => {
                (Some(by), None)
            }
            Event::Cancelled { by, note } | Event::Assigned { by, note, .. } => {
                (Some(by), note.as_ref())
            }
            Event::Resolved { by, note, .. }
            | Event::FindingWithdrawn { by, note }
            | Event::Noted { by, note }
            | Event::ResendAllowed(Warrant { by, note, .. })
            | Event::Replayed { warrant: Warrant { by, note, .. }, .. }
            | Event::ReplayOf { warrant: Warrant { by, note, .. }, .. }
            | Event::Acknowledged { by, note, .. } => (Some(by), Some(note)),
            _ => (None, None),
        };
        let (receipt, duplicate) = match &entry.event {
            Event::Delivery { receipt, duplicate } => (Some(receipt.clone()), Some(*duplicate)),
            Event::AckFailed { receipt } => (Some(receipt.clone()), None),
            _ => (None, None),
        };
        Self {
            receipt,
            duplicate,
            committed_at: duplicate.map(|_| entry.at),
            at: entry.at,
            event: <&str>::from(&entry.event).into(),
            state: entry.reason.state(),
            reason: entry.reason,
            text: explain::event(&entry.event),
            call,
            status,
            reply,
            by: by.map(|by| by.0.clone()),
            note: note.cloned(),
        }
    }
}
