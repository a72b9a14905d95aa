//! Reading a vendor's JSON, and building ours.

use serde_json::{Map, Value};

use super::storable;
use crate::model::{FixedRequest, IdempotencyKey};

const WORD_LIMIT: usize = 255;

pub type Object = Map<String, Value>;

/// Text that is not blank, a number or a boolean, in a form that can be stored.
pub fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(storable(text, WORD_LIMIT)),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// `false`, `0` and `-1` are how some vendors say that there is none.
pub fn message_id(value: &Value) -> Option<String> {
    word(value).filter(|id| !["false", "true", "0", "-1"].contains(&id.as_str()))
}

pub fn key(value: &Value) -> Option<IdempotencyKey> {
    IdempotencyKey::recognise(value.as_str()?)
}

/// The members that hold something.
pub fn present(object: Value) -> Object {
    let Value::Object(mut members) = object else { return Object::new() };
    members.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    });
    members
}

pub fn fixed(body: Object) -> FixedRequest {
    FixedRequest { headers: Default::default(), body: body.into() }
}
