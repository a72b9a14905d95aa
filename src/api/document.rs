//! Puts the OpenAPI document together: the routes, the events, and enums in the spelling that
//! generators of clients understand.

use serde_json::{Map, Value, json};
use strum::IntoEnumIterator;

use super::catalogue::Catalogue;
use crate::{
    ledger::ArchiveReason,
    model::{NotificationEventData, SuppressionReason, Time, Topic},
};

impl Catalogue {
    /// The OpenAPI document. Call this last, because it takes the schemas out of the catalogue.
    pub fn document(&mut self) -> Value {
        let webhooks = self.describe_events();
        let (paths, schemas) = self.take_descriptions();
        let mut document = json!({
            "openapi": "3.1.0",
            "info": {
                "title": "didsend",
                "version": env!("CARGO_PKG_VERSION"),
                "description": env!("CARGO_PKG_DESCRIPTION"),
            },
            "paths": paths,
            "webhooks": webhooks,
            "components": {
                "schemas": schemas,
                "securitySchemes": { "bearer": {
                    "type": "http", "scheme": "bearer",
                    "description": "A tenant's API key for the role producer, or an operator's token. `x-roles` lists who may call a route.",
                } },
            },
        });
        flatten_enums(&mut document);
        document
    }

    /// The document's `webhooks`: one for each topic.
    fn describe_events(&mut self) -> Value {
        let mut webhooks = Map::new();
        for topic in Topic::iter() {
            let (name, data) = self.event_data(topic);
            let same_kind = Topic::iter().filter(|other| self.event_data(*other).0 == name);
            let types: Vec<_> = same_kind.map(Topic::name).collect();
            let event = json!({
                "type": "object",
                "required": ["id", "sequence", "type", "timestamp", "data"],
                "properties": {
                    "id": { "type": "string", "description": "It is the same each time that the event is delivered." },
                    "sequence": { "type": "integer" },
                    "type": { "type": "string", "enum": types },
                    "timestamp": self.schema::<Time>(),
                    "data": data,
                },
            });
            let operation = json!({
                "operationId": topic.name().replace('.', "_"),
                "summary": format!("The event `{}`, signed as Standard Webhooks describes", topic.name()),
                "requestBody": { "required": true, "content": { "application/json": { "schema": self.define(name, event) } } },
                "responses": { "2XX": { "description": "It is taken. After any other answer, it is delivered again" } },
            });
            webhooks.insert(topic.name(), json!({ "post": operation }));
        }
        webhooks.into()
    }

    /// The name of the event's schema, and the schema of its `data`.
    fn event_data(&mut self, topic: Topic) -> (&'static str, Value) {
        let text = json!({ "type": "string" });
        let optional_text = json!({ "type": ["string", "null"] });
        let integer = json!({ "type": "integer" });
        match topic {
            Topic::Suppressed => {
                let data = json!({
                    "number": integer, "tenant": text, "list": optional_text, "id": optional_text,
                    "reason": self.schema::<SuppressionReason>(), "since": self.schema::<Time>(),
                });
                ("SuppressionEvent", object_with_all(data))
            }
            Topic::Archived => {
                let data = json!({
                    "number": integer, "source": text, "tenant": text, "sha256": text, "size": integer,
                    "reason": self.schema::<ArchiveReason>(),
                    "event_id": optional_text, "order": optional_text, "outbox_id": optional_text,
                });
                ("ArchiveEvent", object_with_all(data))
            }
            _ => ("NotificationEvent", self.schema::<NotificationEventData>()),
        }
    }
}

fn object_with_all(properties: Value) -> Value {
    let names: Vec<_> = properties.as_object().into_iter().flat_map(Map::keys).collect();
    json!({ "type": "object", "required": names, "properties": properties })
}

/// schemars writes an enum whose variants have comments as a `oneOf` of constants. Generated clients
/// misread that, so each becomes one `enum`, and the comments move into its description.
fn flatten_enums(schema: &mut Value) {
    if let Some((values, comments)) = schema.get("oneOf").and_then(enum_values)
        && let Some(object) = schema.as_object_mut()
    {
        let description = object.get("description").and_then(Value::as_str).unwrap_or_default();
        let description = format!("{description}\n{comments}").trim().to_owned();
        object.remove("oneOf");
        object.insert("type".into(), "string".into());
        object.insert("enum".into(), values.into());
        object.insert("description".into(), description.into());
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(flatten_enums),
        Value::Array(items) => items.iter_mut().for_each(flatten_enums),
        _ => {}
    }
}

/// The values that the alternatives allow and a list of their comments, if they allow only
/// constant texts.
fn enum_values(alternatives: &Value) -> Option<(Vec<Value>, String)> {
    let mut values = Vec::new();
    let mut comments = String::new();
    for alternative in alternatives.as_array()? {
        match alternative.get("const").and_then(Value::as_str) {
            Some(value) => {
                values.push(value.into());
                if let Some(comment) = alternative["description"].as_str() {
                    comments += &format!("\n- `{value}`: {comment}");
                }
            }
            None => values.extend_from_slice(alternative["enum"].as_array()?),
        }
    }
    Some((values, comments))
}
