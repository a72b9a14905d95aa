use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{GroupKind, NotificationId, Order, Purpose, Record, Time, VendorName};

/// What a producer submits.
#[derive(Clone, Debug)]
pub struct Notification {
    pub id: NotificationId,
    pub message: Message,
    // The first submission wins for the rest, so none of it is in the payload hash.
    pub send_at: Option<Time>,
    pub expires_at: Option<Time>,
    pub priority: Priority,
    pub labels: BTreeMap<String, String>,
    pub prepare: bool,
    /// About how many bytes it takes in memory.
    pub size: usize,
}

/// What is sent, and to whom. Its JSON form is stored and hashed, so its fields keep their order,
/// and a new field is left out when it has its default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Message {
    /// Empty only in a bare cancellation.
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

/// What the config filled in when a notification was first accepted. It is stored with the hash,
/// so a resubmission is judged the same way however the config has changed since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defaults {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
}

/// Tells a duplicate from a conflict. It starts with the version of the method that made it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PayloadHash(pub String);

impl Message {
    pub fn is_bare(&self) -> bool {
        self.to.is_empty()
    }

    pub fn purpose(&self) -> Purpose {
        Purpose { order: self.order.clone(), effect: self.effect.clone(), is_bare: self.is_bare() }
    }

    pub fn hash(&self, defaults: &Defaults) -> PayloadHash {
        let mut spelled_out = self.clone();
        spelled_out.route = spelled_out.route.or_else(|| defaults.route.clone());
        spelled_out.from = spelled_out.from.or_else(|| defaults.from.clone());
        // serde_json keeps a map's keys sorted, so this spelling is canonical.
        let json = serde_json::to_vec(&spelled_out).expect("a message has only text keys");
        PayloadHash(format!("1:{}", hex::encode(&Sha256::digest(json)[..16])))
    }
}

/// The part of a vendor request that is stored, so that a repeat of a call in doubt sends the same
/// bytes. It never holds a credential.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FixedRequest {
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    pub body: Value,
}

/// Builds a request from a message and the current config.
pub trait Compose: Send + Sync {
    /// `None` if the config has changed and can no longer carry the whole message.
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest>;

    /// The name of the message's group of that kind, if it is in one. While the vendor refuses a
    /// group, its notifications are recognised by this, and wait without a call.
    fn group_name(&self, _: GroupKind, _: &Message) -> Option<String> {
        None
    }
}
