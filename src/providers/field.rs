//! The fields that a request can carry, and the escaping for a URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::{Value, json};

use crate::model::Message;

/// All but RFC 3986's unreserved characters.
pub const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Escaped, this much text still fits the request line and headers that servers accept.
pub const HEAD_TEXT_LIMIT: usize = 6 << 10;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::VariantNames,
)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    IdempotencyKey,
    Id,
    Tenant,
    To,
    Body,
    Subject,
    Html,
    From,
    ReplyTo,
    VendorTemplate,
    Data,
    Headers,
    Attachments,
}

impl Field {
    /// What the producer gave for this field, if it is one of a message's.
    pub fn in_message(self, message: &Message) -> Option<Value> {
        let text = |text: &Option<String>| text.clone().map(Value::String);
        match self {
            Self::IdempotencyKey | Self::Id | Self::Tenant => None,
            Self::To => Some(json!(message.to)),
            Self::Body => text(&message.body),
            Self::Subject => text(&message.subject),
            Self::Html => text(&message.html),
            Self::From => text(&message.from),
            Self::ReplyTo => text(&message.reply_to),
            Self::VendorTemplate => text(&message.vendor_template),
            Self::Data => (!message.data.is_empty()).then(|| json!(message.data)),
            Self::Headers => (!message.headers.is_empty()).then(|| json!(message.headers)),
            Self::Attachments => {
                (!message.attachments.is_empty()).then(|| json!(message.attachments))
            }
        }
    }
}

/// Text as it is; anything else as JSON.
pub fn field_text(value: Option<Value>) -> String {
    match value {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => String::new(),
    }
}
