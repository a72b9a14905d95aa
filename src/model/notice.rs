//! The events that tell other systems what happened. Their names and fields are public.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Delivery, Record, State, SubscriberName, Tenant, Time};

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
    #[serde(rename = "message.archived")]
    Archived,
}

impl Topic {
    pub fn name(self) -> String {
        json!(self).as_str().unwrap_or_default().to_owned()
    }
}

/// It holds no recipient and no content.
#[derive(Clone, Debug, Serialize)]
pub struct Notice {
    pub id: Uuid,
    #[serde(rename = "type")]
    pub topic: Topic,
    pub timestamp: Time,
    pub data: Value,
}

#[derive(Clone, Debug)]
pub struct Subscription {
    pub name: SubscriberName,
    pub topics: Vec<Topic>,
    /// Every tenant, if absent.
    pub tenant: Option<Tenant>,
}

impl Subscription {
    pub fn wants(&self, topic: Topic, tenant: &Tenant) -> bool {
        self.topics.contains(&topic) && self.tenant.as_ref().is_none_or(|own| own == tenant)
    }
}

impl Record {
    /// What there is to tell of it. Whatever a change adds to this is news.
    pub fn topics(&self) -> [Option<Topic>; 2] {
        let outcome = match self.state() {
            State::Sent => Some(Topic::Sent),
            State::Failed => Some(Topic::Failed),
            State::Unknown => Some(Topic::Unknown),
            State::Skipped => Some(Topic::Skipped),
            State::Prepared | State::Pending | State::Sending => None,
        };
        let delivery = self.delivery().map(|delivery| match delivery {
            Delivery::Delivered => Topic::Delivered,
            Delivery::Undelivered => Topic::Undelivered,
        });
        [outcome, delivery]
    }

    pub fn notice(&self, topic: Topic, now: Time) -> Notice {
        let data = json!({
            "id": self.id,
            "tenant": self.tenant,
            "state": self.state(),
            "reason": self.reason(),
            "delivery": self.delivery(),
            "vendor": self.vendor,
            "vendor_message_id": self.vendor_message_id(),
            "vendor_code": self.vendor_code(),
            "idempotency_key": self.key,
            "attempts": self.attempts(),
            "order": self.purpose.order,
            "effect": self.purpose.effect,
            "superseded_by": self.facts.superseded_by,
        });
        let id = self.key.derive(&format!("{} {}", self.facts.entries, topic.name()));
        Notice { id, topic, timestamp: now, data }
    }
}
