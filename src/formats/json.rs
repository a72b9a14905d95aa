//! JSON from outside. A parsed value can take a hundred times the room of its text, so values are
//! counted before any is built.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::Value;

/// In a reply, a callback or a request.
pub const VALUE_LIMIT: usize = 250_000;
/// About what one takes once it is parsed.
const VALUE_BYTES: usize = 256;
/// serde_json parses the text under this name as JSON of its own, past every limit of ours.
const RESERVED: &str = "$serde_json::private::RawValue";

/// Continues a sentence whose subject is the text.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("may hold {0} JSON values at most")]
    TooManyValues(usize),
    #[error("may not have a member named `{RESERVED}`; rename it")]
    ReservedName,
}

/// An empty list or object counts as two. Text that is no JSON gets some count too.
pub fn count_values(json: &[u8]) -> usize {
    scan(json, |_| ())
}

/// Counts the values, and shows each member's name, with its quotes, to `visit`.
fn scan(json: &[u8], mut visit: impl FnMut(&[u8])) -> usize {
    let (mut count, mut opened, mut bytes) = (1, None, json.iter().enumerate());
    while let Some((at, byte)) = bytes.next() {
        match (byte, opened) {
            (b'\\', Some(_)) => drop(bytes.next()),
            (b'"', Some(start)) => {
                if json[at + 1..].trim_ascii_start().starts_with(b":") {
                    visit(&json[start..=at]);
                }
                opened = None;
            }
            (b'"', None) => opened = Some(at),
            (b',' | b'[' | b'{', None) => count += 1,
            _ => {}
        }
    }
    count
}

/// About how many bytes it takes once it is parsed.
pub fn weight(json: &[u8]) -> usize {
    json.len() + count_values(json) * VALUE_BYTES
}

/// The error continues a sentence whose subject is the text.
pub fn parse(json: &[u8], limit: usize) -> Result<Value, String> {
    let json = without_byte_order_mark(json);
    expect_at_most(&json, limit).map_err(|why| why.to_string())?;
    serde_json::from_slice(&json).map_err(|error| format!("must be JSON: {error}"))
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

/// Returns its [`weight`].
pub fn expect_at_most(json: &[u8], limit: usize) -> Result<usize, Unfit> {
    let mut is_reserved = false;
    let count = scan(json, |quoted| {
        is_reserved |= matches!(quoted[1], b'$' | b'\\')
            && serde_json::from_slice::<String>(quoted).is_ok_and(|text| text == RESERVED);
    });
    match is_reserved {
        _ if count > limit => Err(Unfit::TooManyValues(limit)),
        true => Err(Unfit::ReservedName),
        false => Ok(json.len() + count * VALUE_BYTES),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn punctuation_inside_text_is_no_value() {
        assert_eq!(count_values(br#"{"a": [1, 2], "b\\": "\",[{", "c": null}"#), 6);
    }

    #[test]
    fn no_text_is_parsed_a_second_time() {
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
