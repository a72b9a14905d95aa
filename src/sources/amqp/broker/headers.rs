//! Reads and writes AMQP message headers, and names the headers that didsend adds.

use lapin::{
    BasicProperties,
    types::{AMQPValue, FieldTable},
};

/// The relay sets this header to the size of a payload that was too large to publish.
pub const OMITTED_HEADER: &str = "didsend-omitted-bytes";
/// The frame sanitizer replaces properties that cannot be parsed with this one header.
pub const UNREADABLE_HEADER: &str = "didsend-unreadable-properties";

/// A header's value as text, if it is text, a boolean or a whole number.
pub fn header_text(properties: &BasicProperties, name: &str) -> Option<String> {
    Some(match properties.headers().as_ref()?.inner().get(name)? {
        AMQPValue::LongString(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        AMQPValue::ByteArray(bytes) => String::from_utf8_lossy(bytes.as_slice()).into(),
        AMQPValue::Boolean(flag) => flag.to_string(),
        AMQPValue::ShortString(text) => text.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Timestamp(number) => number.to_string(),
        _ => return None,
    })
}

/// Builds message headers, or the arguments of a queue.
pub fn field_table(entries: impl IntoIterator<Item = (&'static str, String)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    table
}
