//! Config text with `{{ field }}` in it, and the escaping for each place where a field can land.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantNames;

use crate::{
    model::{IdempotencyKey, Message, Record},
    providers::field::{Field, IN_URL, field_text},
};

const IN_HEADER: &AsciiSet = &CONTROLS.add(b'%');

/// Where a template's fields come from.
pub enum Values<'a> {
    Send { record: &'a Record, message: &'a Message, default_from: Option<&'a str> },
    Lookup { key: IdempotencyKey, to: &'a str },
}

impl Values<'_> {
    fn get(&self, field: Field) -> Option<Value> {
        match (self, field) {
            (Self::Lookup { key, .. }, Field::IdempotencyKey) => Some(json!(key)),
            (Self::Lookup { to, .. }, Field::To) => Some(json!(to)),
            (Self::Lookup { .. }, _) => None,
            (Self::Send { record, .. }, Field::IdempotencyKey) => Some(json!(record.key)),
            (Self::Send { record, .. }, Field::Id) => Some(json!(record.id)),
            (Self::Send { record, .. }, Field::Tenant) => Some(json!(record.tenant)),
            (Self::Send { message, default_from, .. }, Field::From) => {
                message.from.as_deref().or(*default_from).map(|from| json!(from))
            }
            (Self::Send { message, .. }, _) => field.in_message(message),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Environment(String),
    Field(Field),
}

impl Template {
    /// Appends text from the config file, in which `{{ field }}` names a field.
    pub fn push_source(&mut self, mut source: &str) -> Result<(), String> {
        while let Some((text, rest)) = source.split_once("{{") {
            let (name, rest) = rest.split_once("}}").ok_or("a `{{` is never closed; add `}}`")?;
            let field = name.trim().parse().map_err(|_| unknown_field(name.trim()))?;
            self.push_text(text);
            self.0.push(Part::Field(field));
            source = rest;
        }
        self.push_text(source);
        Ok(())
    }

    /// Appends a value from the environment, in which nothing is special.
    pub fn push_environment(&mut self, value: String) {
        self.0.push(Part::Environment(value));
    }

    fn push_text(&mut self, text: &str) {
        self.0.extend((!text.is_empty()).then(|| Part::Text(text.to_owned())));
    }

    pub fn fields(&self) -> impl Iterator<Item = Field> {
        self.0.iter().filter_map(|part| match part {
            Part::Field(field) => Some(*field),
            _ => None,
        })
    }

    pub fn environment_values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Environment(value) => Some(value.as_str()),
            _ => None,
        })
    }

    /// A field that stands alone keeps its JSON type, and yields nothing if it is absent.
    pub fn value(&self, values: &Values) -> Option<Value> {
        match self.0.as_slice() {
            [Part::Field(field)] => values.get(*field),
            _ => Some(Value::String(self.text(|field| field_text(values.get(field))))),
        }
    }

    pub fn header(&self, values: &Values) -> Option<String> {
        if let [Part::Field(field)] = self.0.as_slice() {
            values.get(*field)?;
        }
        Some(self.text(|field| escape(&field_text(values.get(field)), IN_HEADER)))
    }

    pub fn url(&self, values: &Values) -> String {
        self.url_with(|field| escape(&field_text(values.get(field)), IN_URL))
    }

    /// Before the query, the environment may supply a whole base URL. In it, only a value.
    pub fn url_with(&self, fill: impl Fn(Field) -> String) -> String {
        self.0.iter().fold(String::new(), |url, part| match part {
            Part::Environment(value) if url.contains('?') => url + &escape(value, IN_URL),
            Part::Text(text) | Part::Environment(text) => url + text,
            Part::Field(field) => url + &fill(*field),
        })
    }

    pub fn text(&self, fill: impl Fn(Field) -> String) -> String {
        let parts = self.0.iter().map(|part| match part {
            Part::Text(text) | Part::Environment(text) => Cow::Borrowed(text.as_str()),
            Part::Field(field) => Cow::Owned(fill(*field)),
        });
        parts.collect()
    }
}

fn escape(text: &str, set: &'static AsciiSet) -> String {
    utf8_percent_encode(text, set).to_string()
}

fn unknown_field(name: &str) -> String {
    if name.to_lowercase().contains("message_id") {
        return format!(
            "`{{{{ {name} }}}}` cannot be used: when a reply is lost, the vendor's message ID is \
             lost with it; use `{{{{ idempotency_key }}}}`"
        );
    }
    format!("`{{{{ {name} }}}}` is not a field; use one of {}", Field::VARIANTS.join(", "))
}
