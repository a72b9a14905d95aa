//! What a producer submits, and the hash that tells a duplicate from a conflict.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{
    ids::{NotificationId, VendorName},
    ordering_key::{Order, OrderingKey},
    time::Time,
};

/// What a producer submits.
#[derive(Clone, Debug)]
pub struct Notification {
    pub id: NotificationId,
    pub message: Message,
    // The fields below are not in the payload hash. If an ID is submitted twice, the values of the
    // first submission are kept.
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub priority: Priority,
    pub labels: BTreeMap<String, String>,
    /// Whether it is a prepared message, which is sent only once its producer commits it.
    pub prepare: bool,
    /// Roughly how many bytes the notification takes in memory.
    pub size: usize,
}

// The JSON form is stored and hashed. So the fields must keep their order, and a new field must be
// left out when it has its default.
/// What is sent, and to whom.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Message {
    /// Empty only if the notification does nothing but cancel an order.
    pub to: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub html: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vendor_template: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub data: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<VendorName, Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub filename: String,
    /// Base64.
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    strum::EnumString,
    strum::IntoStaticStr,
    Deserialize,
    JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

/// The values that the config supplied when a notification was first accepted. They are stored with
/// the hash, so a resubmission is judged the same way even if the config has changed since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MessageDefaults {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// A hash of a message. A resubmitted ID is a duplicate if the hashes are equal, and a conflict if
/// they differ. The first byte is the version of the method that made it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PayloadHash(pub Vec<u8>);

impl Message {
    /// Whether the message only cancels its order, and has no recipient.
    pub fn is_bare_cancellation(&self) -> bool {
        self.to.is_empty()
    }

    pub fn ordering_key(&self) -> OrderingKey {
        OrderingKey {
            order: self.order.clone(),
            effect: self.effect.clone(),
            is_bare_cancellation: self.is_bare_cancellation(),
        }
    }

    pub fn hash(&self, defaults: &MessageDefaults) -> PayloadHash {
        let mut with_defaults = self.clone();
        with_defaults.route = with_defaults.route.or_else(|| defaults.route.clone());
        with_defaults.from = with_defaults.from.or_else(|| defaults.from.clone());
        // serde_json keeps a map's keys sorted, so this spelling is canonical.
        let json = serde_json::to_vec(&with_defaults).expect("a message has only text keys");
        PayloadHash([&[1], &Sha256::digest(json)[..16]].concat())
    }
}
