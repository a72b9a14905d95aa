//! Reads values from a vendor's JSON, and builds ours.

use serde_json::{Map, Value};

use super::text::storable_text;
use crate::model::{IdempotencyKey, RenderedRequest};

const SCALAR_LIMIT: usize = 255;

pub type Object = Map<String, Value>;

/// A string, a number or a boolean, as text that can be stored. `None` for a blank string or any
/// other value.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.trim().is_empty() => Some(storable_text(text, SCALAR_LIMIT)),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// A vendor's message ID. Some vendors write `false`, `0` or `-1` to say that there is none.
pub fn message_id(value: &Value) -> Option<String> {
    scalar_text(value).filter(|id| !["false", "true", "0", "-1"].contains(&id.as_str()))
}

/// One of our idempotency keys, if the value is one.
pub fn idempotency_key(value: &Value) -> Option<IdempotencyKey> {
    IdempotencyKey::recognise(value.as_str()?)
}

/// The object without its members that are null, an empty list or an empty object.
pub fn without_empty_members(object: Value) -> Object {
    let Value::Object(mut members) = object else { return Object::new() };
    members.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(members) => !members.is_empty(),
        _ => true,
    });
    members
}

/// A rendered request with this body and no headers.
pub fn rendered_request(body: Object) -> RenderedRequest {
    RenderedRequest { headers: Default::default(), body: body.into() }
}
