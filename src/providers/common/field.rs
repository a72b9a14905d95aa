//! The fields that a request can carry, and the limits on putting one in a URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC};
use serde_json::{Value, json};

use crate::model::Message;

/// The characters to escape in a URL: all but the unreserved characters of RFC 3986.
pub const IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// The most bytes of a message that may go into a URL and headers. Even when escaped, this much
/// stays within what servers accept.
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
    Cc,
    Bcc,
    Body,
    Subject,
    Html,
    From,
    ReplyTo,
    VendorTemplate,
    Data,
    Headers,
    Attachments,
    /// Only the attachments that have a `content_id`.
    InlineImages,
}

impl Field {
    pub fn holds_recipients(self) -> bool {
        matches!(self, Self::To | Self::Cc | Self::Bcc)
    }

    /// Whether the producer gave this field. Unlike [`Self::in_message`], it copies no attachment.
    pub fn is_in(self, message: &Message) -> bool {
        match self {
            Self::Attachments => !message.attachments.is_empty(),
            _ => self.in_message(message).is_some(),
        }
    }

    /// What the producer gave for this field. `None` if it gave nothing, or if the field belongs to
    /// the notification's record and not to its message.
    pub fn in_message(self, message: &Message) -> Option<Value> {
        let text = |text: &Option<String>| text.clone().map(Value::String);
        match self {
            Self::IdempotencyKey | Self::Id | Self::Tenant => None,
            Self::To => Some(json!(message.to)),
            Self::Cc if message.cc.is_empty() => None,
            Self::Cc => Some(json!(message.cc)),
            Self::Bcc if message.bcc.is_empty() => None,
            Self::Bcc => Some(json!(message.bcc)),
            Self::Body => text(&message.body),
            Self::Subject => text(&message.subject),
            Self::Html => text(&message.html),
            Self::From => text(&message.from),
            Self::ReplyTo => text(&message.reply_to),
            Self::VendorTemplate => text(&message.vendor_template),
            Self::Data if message.data.is_empty() => None,
            Self::Data => Some(json!(message.data)),
            Self::Headers if message.headers.is_empty() => None,
            Self::Headers => Some(json!(message.headers)),
            Self::Attachments if message.attachments.is_empty() => None,
            Self::Attachments => Some(json!(message.attachments)),
            // Only an `http` vendor tells these from the other attachments.
            Self::InlineImages => None,
        }
    }
}

/// A value as text. A string is taken as it is, and anything else is written as JSON.
pub fn field_text(value: Option<Value>) -> String {
    match value {
        Some(Value::String(text)) => text,
        Some(other) => other.to_string(),
        None => String::new(),
    }
}
