//! Config text with `{{ field }}` in it, and the escaping for a URL, a header and a body.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantNames;

use crate::{
    formats::config_values::{Piece, pieces},
    model::{IdempotencyKey, Message, Record},
    providers::common::field::{Field, IN_URL, field_text},
};

const IN_HEADER: &AsciiSet = &CONTROLS.add(b'%');

/// Where a template's fields come from.
pub enum FieldValues<'a> {
    Send { record: &'a Record, message: &'a Message, default_from: Option<&'a str> },
    Lookup { key: IdempotencyKey, to: &'a str },
}

impl FieldValues<'_> {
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
    /// Parses text from the config file. A `${NAME}` is read from the environment now, and a `{{`
    /// in the variable's value has no special meaning.
    pub fn parse(source: &str) -> Result<Self, String> {
        let mut template = Self::default();
        for piece in pieces(source)? {
            match piece {
                Piece::Source(source) => template.push_source(source)?,
                Piece::Environment(value) => template.0.push(Part::Environment(value)),
            }
        }
        Ok(template)
    }

    /// Appends text from the config file, in which `{{ field }}` names a field.
    fn push_source(&mut self, mut source: &str) -> Result<(), String> {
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

    fn push_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.0.push(Part::Text(text.to_owned()));
        }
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

    /// The value for a body. A field that stands alone keeps its JSON type, and gives `None` if it
    /// is absent.
    pub fn value(&self, values: &FieldValues) -> Option<Value> {
        match self.0.as_slice() {
            [Part::Field(field)] => values.get(*field),
            _ => Some(Value::String(self.text(|field| field_text(values.get(field))))),
        }
    }

    /// The value for a header. A field that stands alone gives `None` if it is absent.
    pub fn header(&self, values: &FieldValues) -> Option<String> {
        if let [Part::Field(field)] = self.0.as_slice() {
            values.get(*field)?;
        }
        Some(self.text(|field| escape(&field_text(values.get(field)), IN_HEADER)))
    }

    pub fn url(&self, values: &FieldValues) -> String {
        self.url_with(|field| escape(&field_text(values.get(field)), IN_URL))
    }

    /// The URL, with `fill` giving the text of each field. An environment variable is escaped only
    /// in the query, so that before the query it can supply a whole base URL.
    pub fn url_with(&self, fill: impl Fn(Field) -> String) -> String {
        self.0.iter().fold(String::new(), |url, part| match part {
            Part::Environment(value) if url.contains('?') => url + &escape(value, IN_URL),
            Part::Text(text) | Part::Environment(text) => url + text,
            Part::Field(field) => url + &fill(*field),
        })
    }

    /// The text with no escaping, and with `fill` giving the text of each field.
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
