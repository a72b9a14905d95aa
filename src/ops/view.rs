//! A record as the API and `--json` return it. These names are public.

use std::collections::BTreeMap;

use serde::Serialize;

use super::story;
use crate::{
    ledger::{Stored, StoredEntry},
    model::{
        Contradiction, Delivery, Event, Hint, IdempotencyKey, NotificationId, Order, Priority,
        Reason, Receipt, RouteName, State, Step, Tenant, Time, VendorName,
    },
};

#[derive(Serialize)]
pub struct View {
    pub id: NotificationId,
    pub tenant: Tenant,
    /// Null in a bare cancellation.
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
    // Only where one record is fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<EntryView>>,
}

#[derive(Serialize)]
pub struct EntryView {
    pub at: Time,
    pub event: &'static str,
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
        Self {
            to: Some(to).filter(|to| !to.is_empty()),
            state: record.state(),
            reason: record.reason(),
            delivery: record.delivery(),
            vendor_message_id: record.vendor_message_id().map(str::to_owned),
            vendor_code: record.vendor_code().map(str::to_owned),
            idempotency_key: record.key,
            attempts: record.calls_made(),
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
            Event::CallStarted { call, .. } | Event::LeaseLapsed { call } => (Some(call), None),
            Event::CallEnded { call, status, .. } => (Some(call), status),
            Event::Looked { status, .. } | Event::CheckedBack { status, .. } => (None, status),
            _ => (None, None),
        };
        let (by, note) = match &entry.event {
            Event::Looked { by, .. } => (by.as_ref(), None),
            Event::Decided { by, .. } => (Some(by), None),
            Event::Cancelled { by, note } => (Some(by), note.as_ref()),
            Event::Resolved { by, note, .. }
            | Event::FindingWithdrawn { by, note }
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
            event: (&entry.event).into(),
            state: entry.reason.state(),
            reason: entry.reason,
            text: story::event(&entry.event),
            call,
            status,
            reply,
            by: by.map(|by| by.0.clone()),
            note: note.cloned(),
        }
    }
}
