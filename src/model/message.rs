//! What a producer submits, and the hash that tells a duplicate from a conflict.

use std::{borrow::Cow, collections::BTreeMap};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{
    ids::{ListName, NotificationId, VendorName},
    mail::WholeMail,
    ordering_key::{Order, OrderingKey},
    recipient::{Recipient, RecipientKind},
    time::Time,
    trace_parent::TraceParent,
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
    /// `None` leaves it to the route.
    pub priority: Option<Priority>,
    pub labels: BTreeMap<String, String>,
    /// Whether it is a prepared message, which is sent only once its producer commits it.
    pub prepare: bool,
    pub trace_parent: Option<TraceParent>,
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
    pub to: To,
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
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cc: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bcc: Vec<String>,
    /// The local template that the content was rendered from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub list: Option<ListName>,
    /// Present if the message came by SMTP. It then has no `body`, `html` or `attachments`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(skip)]
    pub mime: Option<WholeMail>,
    /// Set by [`Self::without_content`]. Such a message must never be sent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub is_content_removed: bool,
}

/// One recipient as text, or a list of several e-mail addresses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct To(Vec<String>);

/// The JSON form of [`To`].
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum TextOrList {
    Text(String),
    List(Vec<String>),
}

impl To {
    /// The only recipient of any message but an e-mail. Empty if there is none.
    pub fn first(&self) -> &str {
        self.0.first().map_or("", String::as_str)
    }

    pub fn all(&self) -> &[String] {
        &self.0
    }
}

impl From<Vec<String>> for To {
    fn from(mut recipients: Vec<String>) -> Self {
        recipients.retain(|recipient| !recipient.is_empty());
        Self(recipients)
    }
}

impl From<&str> for To {
    fn from(recipient: &str) -> Self {
        vec![recipient.to_owned()].into()
    }
}

/// A list of one is written as text, so that both spellings have the same payload hash.
impl Serialize for To {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.len() > 1 {
            self.0.serialize(serializer)
        } else {
            self.first().serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for To {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match TextOrList::deserialize(deserializer)? {
            TextOrList::Text(text) => vec![text].into(),
            TextOrList::List(list) => list.into(),
        })
    }
}

impl JsonSchema for To {
    fn schema_name() -> Cow<'static, str> {
        "To".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        TextOrList::json_schema(generator)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attachment {
    pub filename: String,
    /// Base64.
    pub content: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_type: Option<String>,
    /// Makes the file an inline image, which the HTML shows with `<img src="cid:CONTENT_ID">`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content_id: Option<String>,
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

const MAIL_HASH_VERSION: u8 = 2;

impl PayloadHash {
    pub fn is_of_mail(&self) -> bool {
        self.0.first() == Some(&MAIL_HASH_VERSION)
    }
}

impl Message {
    /// Whether the ledger stores some of the message's bytes apart from its JSON.
    pub fn has_separate_bytes(&self) -> bool {
        !self.attachments.is_empty() || self.mime.is_some()
    }

    /// Whether the message only cancels its order, and has no recipient.
    pub fn is_bare_cancellation(&self) -> bool {
        self.to.all().is_empty()
    }

    pub fn recipients_of_kind(&self, kind: RecipientKind) -> &[String] {
        match kind {
            RecipientKind::To => self.to.all(),
            RecipientKind::Cc => &self.cc,
            RecipientKind::Bcc => &self.bcc,
        }
    }

    /// Every recipient: those in `to`, then `cc`, then `bcc`. The history numbers them in this
    /// order.
    pub fn recipients(&self) -> impl Iterator<Item = (RecipientKind, &str)> {
        [RecipientKind::To, RecipientKind::Cc, RecipientKind::Bcc].into_iter().flat_map(|kind| {
            self.recipients_of_kind(kind).iter().map(move |address| (kind, address.as_str()))
        })
    }

    pub fn has_several_recipients(&self) -> bool {
        self.recipients().nth(1).is_some()
    }

    pub fn to_recipients(&self) -> Vec<Recipient> {
        self.recipients()
            .map(|(kind, address)| Recipient { kind, address: address.into() })
            .collect()
    }

    pub fn ordering_key(&self) -> OrderingKey {
        OrderingKey {
            order: self.order.clone(),
            effect: self.effect.clone(),
            is_bare_cancellation: self.is_bare_cancellation(),
        }
    }

    pub fn hash(&self, defaults: &MessageDefaults) -> PayloadHash {
        // A relay may regroup a mail's recipients, so they are not part of its hash.
        if let Some(mime) = &self.mime {
            return PayloadHash([&[MAIL_HASH_VERSION], &mime.digest[..]].concat());
        }
        let mut with_defaults = self.clone();
        with_defaults.route = with_defaults.route.or_else(|| defaults.route.clone());
        with_defaults.from = with_defaults.from.or_else(|| defaults.from.clone());
        // serde_json keeps a map's keys sorted, so this spelling is canonical.
        let json = serde_json::to_vec(&with_defaults).expect("a message has only text keys");
        PayloadHash([&[1], &Sha256::digest(json)[..16]].concat())
    }
}
