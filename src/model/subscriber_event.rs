//! The events that tell subscribers what happened. Their names and fields are a public format.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    delivery::{Bounce, DeliveryOutcome},
    ids::{IdempotencyKey, NotificationId, SubscriberName, Tenant, VendorName},
    ordering_key::Order,
    recipient::RecipientKind,
    record::Record,
    state::{Reason, State},
    suppression_reason::SuppressionReason,
    time::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumIter)]
pub enum Topic {
    #[serde(rename = "notification.sent")]
    Sent,
    #[serde(rename = "notification.failed")]
    Failed,
    #[serde(rename = "notification.unknown")]
    Unknown,
    #[serde(rename = "notification.skipped")]
    Skipped,
    #[serde(rename = "notification.delivered")]
    Delivered,
    #[serde(rename = "notification.undelivered")]
    Undelivered,
    #[serde(rename = "notification.complained")]
    Complained,
    #[serde(rename = "notification.opted_out")]
    OptedOut,
    #[serde(rename = "recipient.suppressed")]
    Suppressed,
    #[serde(rename = "message.archived")]
    Archived,
}

impl Topic {
    pub fn name(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// One event, as a subscriber gets it. It holds no address and no content.
#[derive(Clone, Debug, Serialize)]
pub struct SubscriberEvent {
    pub id: Uuid,
    #[serde(rename = "type")]
    pub topic: Topic,
    pub timestamp: Time,
    pub data: Value,
}

/// The `data` of an event about a notification.
#[derive(Serialize, JsonSchema)]
pub struct NotificationEventData<'a> {
    id: &'a NotificationId,
    tenant: &'a Tenant,
    state: State,
    reason: Reason,
    delivery: Option<DeliveryOutcome>,
    bounce: Option<Bounce>,
    recipients: Vec<EventRecipient>,
    vendor: &'a VendorName,
    vendor_message_id: Option<&'a str>,
    vendor_code: Option<&'a str>,
    idempotency_key: IdempotencyKey,
    attempts: u32,
    order: Option<&'a Order>,
    effect: Option<&'a str>,
    superseded_by: Option<&'a NotificationId>,
}

#[derive(Serialize, JsonSchema)]
struct EventRecipient {
    kind: RecipientKind,
    delivery: Option<DeliveryOutcome>,
    bounce: Option<Bounce>,
    complained: bool,
    opted_out: bool,
    suppressed: Option<SuppressionReason>,
}

/// The events that one subscriber wants.
#[derive(Clone, Debug)]
pub struct Subscription {
    pub name: SubscriberName,
    pub topics: Vec<Topic>,
    /// `None` means every tenant.
    pub tenant: Option<Tenant>,
}

impl Subscription {
    pub fn wants(&self, topic: Topic, tenant: &Tenant) -> bool {
        self.topics.contains(&topic) && self.tenant.as_ref().is_none_or(|own| own == tenant)
    }
}

/// What subscribers have been told of a notification, if every event so far was published.
#[derive(Clone, Copy, Default)]
pub struct Published {
    outcome: Option<Topic>,
    delivery: Option<Topic>,
    /// How many recipients are undelivered, and how many of them had a hard bounce.
    undelivered: (usize, usize),
    complaints: usize,
    opt_outs: usize,
}

impl Published {
    /// The topics of the events that a change from `before` to this publishes. A further
    /// undelivered recipient, or a bounce that turns out to be hard, is a new event.
    pub fn topics_since(self, before: Self) -> impl Iterator<Item = Topic> {
        let outcome = if self.outcome != before.outcome { self.outcome } else { None };
        let is_news = self.delivery != before.delivery || self.undelivered > before.undelivered;
        let delivery = if is_news { self.delivery } else { None };
        let complained = (self.complaints > before.complaints).then_some(Topic::Complained);
        let opted_out = (self.opt_outs > before.opt_outs).then_some(Topic::OptedOut);
        [outcome, delivery, complained, opted_out].into_iter().flatten()
    }
}

impl Record {
    pub fn published(&self) -> Published {
        let outcome = match self.state() {
            State::Sent => Some(Topic::Sent),
            State::Failed => Some(Topic::Failed),
            State::Unknown => Some(Topic::Unknown),
            State::Skipped => Some(Topic::Skipped),
            State::Prepared | State::Pending | State::Sending => None,
        };
        let delivery = self.delivery().map(|delivery| match delivery {
            DeliveryOutcome::Delivered => Topic::Delivered,
            DeliveryOutcome::Undelivered => Topic::Undelivered,
        });
        let recipients = || self.delivery_state.recipients.iter();
        let undelivered =
            recipients().filter(|known| known.delivery == Some(DeliveryOutcome::Undelivered));
        let hard_bounces = recipients().filter(|known| known.bounce == Some(Bounce::Hard));
        // An only recipient may have no entry of its own.
        let at_least = usize::from(delivery == Some(Topic::Undelivered));
        let undelivered = (undelivered.count().max(at_least), hard_bounces.count());
        let complaints = recipients().filter(|known| known.complained).count();
        let opt_outs = recipients().filter(|known| known.opted_out).count();
        Published { outcome, delivery, undelivered, complaints, opt_outs }
    }

    pub fn subscriber_event(&self, topic: Topic, now: Time) -> SubscriberEvent {
        let recipients = self.recipient_deliveries().into_iter().map(|known| EventRecipient {
            kind: known.kind,
            delivery: known.delivery,
            bounce: known.bounce,
            complained: known.complained,
            opted_out: known.opted_out,
            suppressed: known.suppressed,
        });
        let data = json!(NotificationEventData {
            id: &self.id,
            tenant: &self.tenant,
            state: self.state(),
            reason: self.reason(),
            delivery: self.delivery(),
            bounce: self.bounce(),
            recipients: recipients.collect(),
            vendor: &self.vendor,
            vendor_message_id: self.vendor_message_id(),
            vendor_code: self.vendor_code(),
            idempotency_key: self.key,
            attempts: self.known_calls(),
            order: self.ordering_key.order.as_ref(),
            effect: self.ordering_key.effect.as_deref(),
            superseded_by: self.delivery_state.superseded_by.as_ref(),
        });
        // The ID is derived, so the same event always has the same ID, and a subscriber can drop
        // repeats.
        let id = self.key.derive(&format!("{} {}", self.delivery_state.history_len, topic.name()));
        SubscriberEvent { id, topic, timestamp: now, data }
    }
}
