//! Reads an operation's parameters from the path, the query and the body of a request. The
//! operation's JSON schema says which names and types it takes.

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::{DeserializeOwned, value::MapDeserializer};
use serde_json::{Map, Value, json};

use super::problem::Problem;
use crate::{
    formats::{config_values::one_of, json},
    intake::Rejection,
};

/// The parameters that an operation takes, each with its schema.
#[derive(Clone)]
pub struct ParameterSchema {
    pub properties: Map<String, Value>,
    pub required: Vec<Value>,
}

/// The values that one request gave for the parameters.
pub struct Arguments(Map<String, Value>);

impl ParameterSchema {
    pub fn of<T: JsonSchema>() -> Self {
        let settings =
            SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
        Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: schema["required"].as_array().cloned().unwrap_or_default(),
        }
    }

    /// Adds the fields of `T`, as optional parameters.
    pub fn and<T: JsonSchema>(mut self) -> Self {
        self.properties.extend(Self::of::<T>().properties);
        self
    }

    /// Collects the arguments of one request. Fails if one is unknown, repeated or missing.
    pub async fn extract(&self, parts: &mut Parts, body: &[u8]) -> Result<Arguments, Problem> {
        let mut arguments = parse_body(body)?;
        let path = RawPathParams::from_request_parts(parts, &()).await;
        let path = path.map_err(|_| Problem::parameter("id", "must be percent-encoded UTF-8"))?;
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let from_url = path.iter().map(|(name, text)| (name.into(), text.into())).chain(query);
        for (name, text) in from_url.filter(|(_, text)| !text.is_empty()) {
            let schema = self.schema_of(&name)?;
            let initial = || if has_type(schema, "array") { json!([]) } else { Value::Null };
            match arguments.entry(name.clone()).or_insert_with(initial) {
                Value::Array(list) => list.push(text.into()),
                unset @ Value::Null => *unset = typed_value(&text, schema),
                _ => return Err(Problem::parameter(&name, "is given twice; keep one")),
            }
        }

        arguments.retain(|_, value| !value.is_null());
        for (name, value) in &arguments {
            self.schema_of(name)?;
            if has_nul(value) {
                return Err(Problem::parameter(name, "must not contain NUL"));
            }
        }
        for name in self.required.iter().filter_map(Value::as_str) {
            if !arguments.contains_key(name) {
                return Err(Problem::parameter(name, "is required"));
            }
        }
        Ok(Arguments(arguments))
    }

    /// Fails if the operation has no parameter of this name.
    fn schema_of(&self, name: &str) -> Result<&Value, Problem> {
        let unknown = || {
            Problem::parameter(
                name,
                format_args!("is not a parameter; use {}", one_of(self.properties.keys())),
            )
        };
        self.properties.get(name).ok_or_else(unknown)
    }
}

impl Arguments {
    /// Reads a `T`, and ignores the arguments that are no field of `T`.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.deserialize_without(None).map_err(|error| {
            let name = self.cause_of::<T>(&error).unwrap_or_default();
            Problem::parameter(name, format_args!("is wrong: {error}"))
        })
    }

    fn deserialize_without<T: DeserializeOwned>(&self, omitted: Option<&str>) -> Result<T, String> {
        let arguments = self.0.iter().map(|(name, value)| (name.as_str(), value));
        let kept = arguments.filter(|(name, _)| Some(*name) != omitted);
        T::deserialize(MapDeserializer::new(kept)).map_err(|error| error.to_string())
    }

    /// Finds the argument that caused an error, since serde does not name a field of a flattened
    /// struct. It is the argument whose removal ends the error, or failing that, changes it.
    fn cause_of<T: DeserializeOwned>(&self, error: &str) -> Option<&str> {
        let names = || self.0.keys().map(String::as_str);
        let without = |name: &str| self.deserialize_without::<T>(Some(name));
        if let Some(name) = names().find(|name| without(name).is_ok()) {
            return Some(name);
        }
        // Removing `id` or `items` changes any error, so those two are blamed last.
        names()
            .filter(|name| without(name).is_err_and(|other| other != error))
            .min_by_key(|name| ["id", "items"].contains(name))
    }
}

/// An empty body counts as an empty object.
fn parse_body(body: &[u8]) -> Result<Map<String, Value>, Problem> {
    let text = body.trim_ascii();
    if text.is_empty() {
        return Ok(Map::new());
    }
    match json::parse(text, json::VALUE_LIMIT) {
        Ok(Value::Object(members)) => Ok(members),
        Ok(_) => Err(Rejection::malformed("the body must be a JSON object").into()),
        Err(why) => Err(Rejection::malformed(format!("the body {why}")).into()),
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|types| types.contains(&name.into()))
}

/// Converts text from the URL to the type that its schema asks for. An enum's value may be in any
/// case. Text that cannot be converted stays text, and serde then refuses it.
fn typed_value(text: &str, schema: &Value) -> Value {
    if has_type(schema, "integer")
        && let Ok(integer) = text.parse::<i64>()
    {
        return integer.into();
    }
    if has_type(schema, "boolean")
        && let Ok(boolean) = text.parse::<bool>()
    {
        return boolean.into();
    }
    let mut variants = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    variants.find(|variant| variant.eq_ignore_ascii_case(text)).unwrap_or(text).into()
}

fn has_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(has_nul),
        Value::Object(members) => members.values().any(has_nul),
        _ => false,
    }
}
