//! Reads JSON that comes from outside, within limits. A parsed value can take a hundred times the
//! memory of its text, so values are counted before any is built.

use std::{fmt, io::Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::{Value, value::RawValue};

/// The most JSON values that a vendor's reply, a callback or an API request may hold.
pub const VALUE_LIMIT: usize = 250_000;
/// About how many bytes one value takes once it is parsed.
const VALUE_BYTES: usize = 256;
/// serde_json parses the string under this member name as JSON again, which would bypass our
/// limits.
const RESERVED: &str = "$serde_json::private::RawValue";

/// Each message continues a sentence that starts with what was read, such as "a notification".
#[derive(Debug, thiserror::Error)]
pub enum JsonLimitError {
    #[error("may hold {0} JSON values at most")]
    TooManyValues(usize),
    #[error("may not have a member named `{RESERVED}`; rename it")]
    ReservedName,
}

/// Parses at most `limit` values. The error continues a sentence, as a [`JsonLimitError`] does.
pub fn parse(json: &[u8], limit: usize) -> Result<Value, String> {
    let json = without_byte_order_mark(json);
    check_limits(&json, limit).map_err(|error| error.to_string())?;
    serde_json::from_slice(&json).map_err(|error| format!("must be JSON: {error}"))
}

/// Checks that the text is safe to parse and holds at most `limit` values. Returns its [`weight`].
pub fn check_limits(json: &[u8], limit: usize) -> Result<usize, JsonLimitError> {
    let mut has_reserved_name = false;
    let count = scan(json, |quoted| {
        // A name is decoded only if it starts with `$`, or with an escape that could be `$`.
        has_reserved_name |= matches!(quoted[1], b'$' | b'\\')
            && serde_json::from_slice::<String>(quoted).is_ok_and(|name| name == RESERVED);
    });
    if count > limit {
        return Err(JsonLimitError::TooManyValues(limit));
    }
    if has_reserved_name {
        return Err(JsonLimitError::ReservedName);
    }
    Ok(json.len() + count * VALUE_BYTES)
}

/// About how many bytes of memory the text takes once it is parsed.
pub fn weight(json: &[u8]) -> usize {
    json.len() + count_values(json) * VALUE_BYTES
}

/// Counts values without parsing them, so the text need not be valid JSON. An empty array or object
/// counts as two.
pub fn count_values(json: &[u8]) -> usize {
    scan(json, |_| ())
}

/// Counts the values, and passes each member's name, with its quotes, to `visit_name`.
fn scan(json: &[u8], mut visit_name: impl FnMut(&[u8])) -> usize {
    let mut count = 1;
    let mut string_start = None;
    let mut bytes = json.iter().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match (byte, string_start) {
            (b'\\', Some(_)) => drop(bytes.next()),
            (b'"', Some(start)) => {
                if json[index + 1..].trim_ascii_start().starts_with(b":") {
                    visit_name(&json[start..=index]);
                }
                string_start = None;
            }
            (b'"', None) => string_start = Some(index),
            (b',' | b'[' | b'{', None) => count += 1,
            _ => {}
        }
    }
    count
}

/// Some servers, mostly on .NET and PHP, start their text with a byte-order mark.
pub fn without_byte_order_mark(text: &[u8]) -> Vec<u8> {
    let mut reader =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(text);
    let mut decoded = Vec::with_capacity(text.len());
    // Reading from memory cannot fail.
    reader.read_to_end(&mut decoded).ok();
    decoded
}

/// Whether the text of a valid JSON value is an integer, of any size.
pub fn is_integer(value: &str) -> bool {
    value.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit())
}

/// A JSON object whose values are not parsed yet. It keeps the members' order, and repeated names.
pub struct RawObject<'a> {
    pub members: Vec<(String, &'a RawValue)>,
}

impl<'a> RawObject<'a> {
    /// Returns `None` unless the text is an object within [`VALUE_LIMIT`].
    pub fn parse(json: &'a [u8]) -> Option<Self> {
        check_limits(json, VALUE_LIMIT).ok()?;
        serde_json::from_slice(json).ok()
    }

    /// The JSON text of the first member with this name. `null` counts as absent.
    pub fn get(&self, name: &str) -> Option<&'a str> {
        let (_, value) = self.members.iter().find(|(member, _)| member == name)?;
        match value.get() {
            "null" => None,
            text => Some(text),
        }
    }
}

impl<'de> Deserialize<'de> for RawObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(RawObjectVisitor)
    }
}

struct RawObjectVisitor;

impl<'de> Visitor<'de> for RawObjectVisitor {
    type Value = RawObject<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = map.next_entry()? {
            members.push(member);
        }
        Ok(RawObject { members })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_inside_a_string_is_not_counted() {
        assert_eq!(count_values(br#"{"a": [1, 2], "b\\": "\",[{", "c": null}"#), 6);
    }

    #[test]
    fn a_member_that_serde_json_would_parse_again_is_refused() {
        let inner = br#"{"\u0024serde_json::private::RawValue" : "[1]"}"#;
        assert_eq!(serde_json::from_slice::<Value>(inner).unwrap(), serde_json::json!([1]));
        assert!(parse(inner, VALUE_LIMIT).unwrap_err().contains(RESERVED));
    }

    #[test]
    fn the_reserved_name_is_ordinary_text_anywhere_else() {
        let value = serde_json::json!({ "body": RESERVED, "list": [RESERVED, ":"] });
        assert_eq!(parse(value.to_string().as_bytes(), VALUE_LIMIT), Ok(value));
    }
}
