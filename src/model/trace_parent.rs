//! The producer's trace, which a notification's calls and lookups join.

use serde::{Deserialize, Serialize};

/// The value of a W3C `traceparent` header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TraceParent(String);

impl TraceParent {
    pub const NAME: &str = "traceparent";

    /// Returns `None` for a malformed value, because W3C Trace Context says to ignore one. Fields
    /// that a later version adds are dropped.
    pub fn parse(text: &str) -> Option<Self> {
        let fields: Vec<_> = text.trim().split('-').take(4).collect();
        let is_hex = |field: &&str| field.bytes().all(|byte| byte.is_ascii_hexdigit());
        let is_valid =
            fields.iter().map(|field| field.len()).eq([2, 32, 16, 2]) && fields.iter().all(is_hex);
        is_valid.then(|| Self(fields.join("-")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
