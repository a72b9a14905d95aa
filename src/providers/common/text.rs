//! Small helpers for text.

use std::ops::RangeInclusive;

use base64::{Engine, engine::general_purpose::STANDARD};

/// At most `limit` bytes of text from outside, with any NUL replaced, since PostgreSQL refuses NUL.
pub fn storable_text(text: &str, limit: usize) -> String {
    let mut text = text[..text.floor_char_boundary(limit)].replace('\0', "\u{fffd}");
    text.truncate(text.floor_char_boundary(limit));
    text
}

/// Whether the text is only ASCII digits, and their number is within `length`.
pub fn is_digits(text: &str, length: RangeInclusive<usize>) -> bool {
    length.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// What follows `Basic` in an Authorization header.
pub fn basic_credentials(username: &str, password: &str) -> String {
    STANDARD.encode(format!("{username}:{password}"))
}

/// Replaces each copy of a secret in a reply with asterisks. A very short value is left alone,
/// since blanking it would mangle the reply.
pub fn blank_out(reply: &mut Vec<u8>, secret: &str) {
    let text = String::from_utf8_lossy(reply);
    if secret.len() >= 8 && text.contains(secret) {
        *reply = text.replace(secret, &"*".repeat(secret.len())).into();
    }
}
