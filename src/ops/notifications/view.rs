//! A notification and its history, as the API and `--json` return them. The field names are public.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::explain;
use crate::{
    ledger::{StoredEntry, StoredNotification},
    model::{
        Authorization, Bounce, Contradiction, Correction, DeliveryOutcome, Duplicate, Erasure,
        HistoryEvent, IdempotencyKey, Message, NotificationId, Order, Original, PossibleMatch,
        Priority, Reason, RecipientDelivery, RecipientKind, RecipientQuery, RouteName,
        SourceReceipt, State, Step, SuppressionReason, Tenant, Time, VendorName, mask_recipient,
    },
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Record")]
pub struct NotificationView {
    pub id: NotificationId,
    pub tenant: Tenant,
    /// The first recipient, which is masked in a list. Null after erasure, and for a notification that
    /// only cancels its order.
    pub to: Option<String>,
    pub state: State,
    pub reason: Reason,
    /// `undelivered` if any recipient is, and `delivered` once all are.
    pub delivery: Option<DeliveryOutcome>,
    /// Everyone in `to`, `cc` and `bcc`, in that order.
    #[serde(default)]
    pub recipients: Vec<RecipientView>,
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
    /// Whether the recipient got, or may have got, the message more than once.
    #[serde(default)]
    pub duplicate: Option<Duplicate>,
    #[serde(rename = "hints")]
    pub possible_matches: Vec<PossibleMatch>,
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub priority: Priority,
    pub order: Option<Order>,
    pub effect: Option<String>,
    pub superseded_by: Option<NotificationId>,
    pub labels: BTreeMap<String, String>,
    pub assignee: Option<String>,
    /// The FAILED notification that this one replays.
    pub replay_of: Option<NotificationId>,
    pub replayed_as: Option<NotificationId>,
    pub correction: Option<Correction>,
    pub erasure: Option<Erasure>,
    /// Whether it came on a sensitive route, so that its content and the vendor's replies are never shown.
    #[serde(default)]
    pub sensitive: bool,
    /// A number that rises with every change to the notification.
    pub revision: u32,
    // The remaining fields are left out of an ordinary list.
    /// The message itself. Only an operator sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Message>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub what_next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Vec<HistoryEntryView>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Recipient")]
pub struct RecipientView {
    /// Masked in a list, and null after erasure.
    pub address: Option<String>,
    pub kind: RecipientKind,
    pub delivery: Option<DeliveryOutcome>,
    pub bounce: Option<Bounce>,
    /// Whether the recipient has marked the message as spam.
    #[serde(default)]
    pub complained: bool,
    /// Whether the recipient has told the vendor to stop, as by replying STOP.
    #[serde(default)]
    pub opted_out: bool,
    /// Why the recipient was left out, if they were on the suppression list.
    pub suppressed: Option<SuppressionReason>,
}

impl RecipientView {
    /// As in `undelivered (hard bounce)`. `None` while nothing is known.
    pub fn describe_delivery(&self) -> Option<String> {
        let bounce = self.bounce.map(|bounce| format!(" ({bounce} bounce)")).unwrap_or_default();
        let parts = [
            self.delivery.map(|delivery| format!("{delivery}{bounce}")),
            self.complained.then(|| "marked as spam".into()),
            self.opted_out.then(|| "opted out".into()),
            self.suppressed.map(|reason| format!("not sent, because suppressed ({reason})")),
        ];
        Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
            .filter(|text| !text.is_empty())
    }
}

impl NotificationView {
    /// Whether it is in doubt, and only a person can resolve that. No one needs to for a sensitive
    /// notification that has expired.
    pub fn needs_operator(&self, now: Time) -> bool {
        let is_expired_secret = self.sensitive && self.expires_at.is_some_and(|at| at <= now);
        self.state == State::Unknown && self.next_action.is_none() && !is_expired_secret
    }

    /// Masks every recipient but `known`, which the caller has searched for and so knows already.
    pub(super) fn mask_recipients(&mut self, known: Option<&RecipientQuery>) {
        let addresses = self.recipients.iter_mut().map(|recipient| &mut recipient.address);
        for address in addresses.chain([&mut self.to]).flatten() {
            if known.is_none_or(|known| !known.is_certain(address)) {
                *address = mask_recipient(address);
            }
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HistoryEntry")]
pub struct HistoryEntryView {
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
    /// Present for a delivery from a source, and for an ack to a source that failed.
    #[serde(flatten)]
    pub receipt: Option<SourceReceipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Time>,
}

impl From<StoredNotification> for NotificationView {
    fn from(stored: StoredNotification) -> Self {
        let StoredNotification { record, recipients, labels } = stored;
        let mut addresses = recipients.into_iter().map(|recipient| recipient.address);
        let recipient_view = |known: RecipientDelivery| RecipientView {
            address: if record.is_erased() { None } else { addresses.next() },
            kind: known.kind,
            delivery: known.delivery,
            bounce: known.bounce,
            complained: known.complained,
            opted_out: known.opted_out,
            suppressed: known.suppressed,
        };
        let recipients: Vec<_> =
            record.recipient_deliveries().into_iter().map(recipient_view).collect();
        let delivery_state = &record.delivery_state;
        let (replay_of, correction) = match delivery_state.replay_of.clone() {
            Some(Original::Notification(id)) => (Some(id), None),
            Some(Original::Archived(correction)) => (None, Some(correction)),
            None => (None, None),
        };
        Self {
            to: recipients.first().and_then(|first| first.address.clone()),
            recipients,
            assignee: delivery_state.assignee.clone(),
            replay_of,
            replayed_as: delivery_state.replayed_as.clone(),
            correction,
            erasure: delivery_state.erasure,
            sensitive: delivery_state.is_sensitive,
            revision: delivery_state.history_len,
            content: None,
            state: record.state(),
            reason: record.reason(),
            delivery: record.delivery(),
            vendor_message_id: record.vendor_message_id().map(str::to_owned),
            vendor_code: record.vendor_code().map(str::to_owned),
            idempotency_key: record.key,
            attempts: record.known_calls(),
            created_at: record.created_at,
            sent_at: record.sent_at(),
            next_action: delivery_state.next.map(|next| next.step),
            next_action_at: delivery_state.next.map(|next| next.at),
            unknown_since: record.unknown_since(),
            acknowledged_until: record.acknowledged_until(),
            contradiction: delivery_state.contradiction,
            duplicate: record.duplicate(),
            possible_matches: record.possible_matches().to_vec(),
            send_at: record.send_at,
            expires_at: record.expires_at,
            priority: record.priority,
            superseded_by: delivery_state.superseded_by.clone(),
            order: record.ordering_key.order,
            effect: record.ordering_key.effect,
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

/// The stored event is in the ledger's private format, so only chosen fields of it are exposed.
impl From<StoredEntry> for HistoryEntryView {
    fn from(StoredEntry { entry, reply }: StoredEntry) -> Self {
        let (call, status) = match entry.event {
            HistoryEvent::CallStarted { call, .. }
            | HistoryEvent::LeaseLapsed { call }
            | HistoryEvent::ForgottenCall { call, .. } => (Some(call), None),
            HistoryEvent::CallEnded { call, status, .. } => (Some(call), status),
            HistoryEvent::LookedUp { status, .. } | HistoryEvent::CheckedBack { status, .. } => {
                (None, status)
            }
            _ => (None, None),
        };
        let (by, note) = match &entry.event {
            HistoryEvent::LookedUp { by, .. } => (by.as_ref(), None),
            HistoryEvent::Decided { by, .. }
            | HistoryEvent::StatementListed { by, .. }
            | HistoryEvent::ErasureAsked { by } => (Some(by), None),
            HistoryEvent::Cancelled { by, note } | HistoryEvent::Assigned { by, note, .. } => {
                (Some(by), note.as_ref())
            }
            HistoryEvent::Resolved { by, note, .. }
            | HistoryEvent::ResolutionWithdrawn { by, note }
            | HistoryEvent::Noted { by, note }
            | HistoryEvent::ResendAllowed(Authorization { by, note, .. })
            | HistoryEvent::Replayed { authorization: Authorization { by, note, .. }, .. }
            | HistoryEvent::ReplayOf { authorization: Authorization { by, note, .. }, .. }
            | HistoryEvent::Acknowledged { by, note, .. } => (Some(by), Some(note)),
            _ => (None, None),
        };
        let (receipt, duplicate) = match &entry.event {
            HistoryEvent::SourceDelivery { receipt, duplicate } => {
                (Some(receipt.clone()), Some(*duplicate))
            }
            HistoryEvent::AckFailed { receipt } => (Some(receipt.clone()), None),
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
            text: explain::describe_event(&entry.event),
            call,
            status,
            reply,
            by: by.map(|by| by.0.clone()),
            note: note.cloned(),
        }
    }
}
