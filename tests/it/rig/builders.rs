//! Builds the inputs of a test: notifications, names, and replies for the mock to give.

use mock_provider::{Act, Lookup, ResponseTemplate, Wire};
use serde_json::{Value, json};

/// The default recipient.
pub const TO: &str = "+15550100";

/// A notification whose recipient equals its ID, so that the mock's record shows which were sent.
pub fn notification(id: &str) -> Value {
    json!({ "id": id, "to": id, "body": "Hello" })
}

/// [`notification`], with these fields added or replaced.
pub fn notification_with(id: &str, fields: Value) -> Value {
    with_fields(notification(id), fields)
}

pub fn with_fields(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// `n00000`, `n00001` and so on, which sort in that order.
pub fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("n{number:05}")).collect()
}

/// A name that no other test uses, for a database or a queue on a shared server.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}

/// A reply with this HTTP status and no body.
pub fn status_reply(code: u16) -> ResponseTemplate {
    ResponseTemplate::new(code)
}

pub fn json_reply(code: u16, body: Value) -> ResponseTemplate {
    status_reply(code).set_body_json(body)
}

/// The mock delivers the message, and then closes the connection without a reply.
pub fn lose_reply() -> Act {
    Act::deliver().over(Wire::Closed)
}

/// The mock gives this reply to every lookup.
pub fn answering(reply: ResponseTemplate) -> Lookup {
    Lookup::Answering(Box::new(reply))
}
