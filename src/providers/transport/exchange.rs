//! How one HTTP request ended, and the reply if one came.

use reqwest::header::HeaderMap;

use crate::{
    formats::json,
    model::{Doubt, RetryAfter},
};

/// The most bytes that are read of a reply or a callback.
pub const REPLY_LIMIT: usize = 4 << 20;

pub enum Exchange {
    /// A whole reply came.
    Replied(HttpReply),
    /// Not one byte of the request was written.
    NotConnected { cause: String },
    /// The request may have arrived, but no whole reply came. `status` is set if a reply began.
    Broken { doubt: Doubt, status: Option<u16>, cause: String },
}

pub struct HttpReply {
    pub status: u16,
    pub retry_after: Option<RetryAfter>,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Exchange {
    /// Whether a user's webhook took a post, which it does by answering 2xx. The error says why
    /// not.
    pub fn success(&self) -> Result<(), String> {
        match self {
            Self::Replied(HttpReply { status: 200..300, .. }) => Ok(()),
            Self::Replied(HttpReply { status, .. }) => {
                Err(format!("the webhook answered {status}"))
            }
            Self::Broken { doubt: Doubt::Timeout, .. } => Err("the webhook timed out".into()),
            Self::NotConnected { cause } | Self::Broken { cause, .. } => {
                Err(format!("the webhook did not answer: {cause}"))
            }
        }
    }
}

impl HttpReply {
    /// A reply with no headers.
    #[cfg(test)]
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, retry_after: None, headers: HeaderMap::new(), body: body.into() }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The body as JSON. Null if the body is not JSON, or holds too many values.
    pub fn json(&self) -> serde_json::Value {
        json::parse(&self.body, json::VALUE_LIMIT).unwrap_or_default()
    }
}

/// The innermost cause of an error. The outer ones, such as "client error", say little.
pub(super) fn describe(error: &anyhow::Error) -> String {
    error.root_cause().to_string()
}
