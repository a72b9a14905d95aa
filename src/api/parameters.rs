//! Gathers an operation's parameters from the path, the query and the body, by its schema.

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::request::Parts,
};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::de::{DeserializeOwned, value::MapDeserializer};
use serde_json::{Map, Value, json};

use super::Problem;
use crate::{config::one_of, formats::json, intake::Rejection};

/// The names that an operation takes, each with its schema.
#[derive(Clone)]
pub struct Form {
    pub properties: Map<String, Value>,
    pub required: Vec<Value>,
}

pub struct Given(Map<String, Value>);

impl Form {
    pub fn of<T: JsonSchema>() -> Self {
        let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
        let schema = settings.into_generator().into_root_schema_for::<T>().to_value();
        Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            required: schema["required"].as_array().cloned().unwrap_or_default(),
        }
    }

    pub fn and<T: JsonSchema>(mut self) -> Self {
        self.properties.extend(Self::of::<T>().properties);
        self
    }

    pub async fn fill(&self, parts: &mut Parts, body: &[u8]) -> Result<Given, Problem> {
        let mut given = match body.trim_ascii() {
            [] => Map::new(),
            text => match json::parse(text, json::VALUE_LIMIT) {
                Ok(Value::Object(members)) => members,
                Ok(_) => return Err(Rejection::malformed("the body must be a JSON object").into()),
                Err(why) => return Err(Rejection::malformed(format!("the body {why}")).into()),
            },
        };
        let path = RawPathParams::from_request_parts(parts, &()).await;
        let path = path.map_err(|_| Problem::parameter("id", "must be percent-encoded UTF-8"))?;
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let texts = path.iter().map(|(name, text)| (name.into(), text.into())).chain(query);
        for (name, text) in texts.filter(|(_, text)| !text.is_empty()) {
            let schema = self.schema(&name)?;
            match given
                .entry(name.clone())
                .or_insert_with(|| if has_type(schema, "array") { json!([]) } else { Value::Null })
            {
                Value::Array(list) => list.push(text.into()),
                unset @ Value::Null => *unset = typed(&text, schema),
                _ => return Err(Problem::parameter(&name, "is given twice; keep one")),
            }
        }
        given.retain(|_, value| !value.is_null());
        for (name, value) in &given {
            self.schema(name)?;
            if has_nul(value) {
                return Err(Problem::parameter(name, "must not contain NUL"));
            }
        }
        match self.required.iter().filter_map(Value::as_str).find(|name| !given.contains_key(*name))
        {
            Some(missing) => Err(Problem::parameter(missing, "is required")),
            None => Ok(Given(given)),
        }
    }

    fn schema(&self, name: &str) -> Result<&Value, Problem> {
        let unknown = || {
            Problem::parameter(
                name,
                format_args!("is not a parameter; use {}", one_of(self.properties.keys())),
            )
        };
        self.properties.get(name).ok_or_else(unknown)
    }
}

impl Given {
    /// Names that `T` does not have are another's to take.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let attempt = |without: Option<&String>| {
            let members = self.0.iter().filter(|(name, _)| Some(*name) != without);
            T::deserialize(MapDeserializer::new(
                members.map(|(name, value)| (name.as_str(), value)),
            ))
            .map_err(|error| error.to_string())
        };
        // serde loses the field's name inside a flattened struct. It is the one whose absence helps.
        attempt(None).map_err(|why| {
            let helps = |name: &&String| attempt(Some(name)).is_ok();
            let changes = |name: &&String| attempt(Some(name)).is_err_and(|other| other != why);
            // Without its row, any request fails sooner, so that is blamed last.
            let is_row = |name: &&String| ["id", "items"].contains(&name.as_str());
            let culprit = self
                .0
                .keys()
                .find(helps)
                .or_else(|| self.0.keys().filter(changes).min_by_key(is_row));
            Problem::parameter(culprit.map_or("", String::as_str), format_args!("is wrong: {why}"))
        })
    }
}

fn has_type(schema: &Value, name: &str) -> bool {
    schema["type"] == name
        || schema["type"].as_array().is_some_and(|types| types.contains(&name.into()))
}

/// Text that does not fit stays text, for serde to refuse.
fn typed(text: &str, schema: &Value) -> Value {
    let words = schema["enum"].as_array().into_iter().flatten();
    let word = words.filter_map(Value::as_str).find(|word| word.eq_ignore_ascii_case(text));
    let integer = text.parse::<i64>().ok().filter(|_| has_type(schema, "integer")).map(Value::from);
    let boolean =
        text.parse::<bool>().ok().filter(|_| has_type(schema, "boolean")).map(Value::from);
    integer.or(boolean).unwrap_or_else(|| word.unwrap_or(text).into())
}

fn has_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(has_nul),
        Value::Object(members) => members.values().any(has_nul),
        _ => false,
    }
}
