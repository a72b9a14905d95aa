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
#[derive(Clone, Copy)]
pub enum FieldValues<'a> {
    Send(SendValues<'a>),
    Lookup {
        key: IdempotencyKey,
        to: &'a str,
    },
    /// Within one item of a list that is repeated for each address in `field`.
    Item {
        outer: &'a FieldValues<'a>,
        field: Field,
        address: &'a Value,
    },
}

#[derive(Clone, Copy)]
pub struct SendValues<'a> {
    pub record: &'a Record,
    pub message: &'a Message,
    pub default_from: Option<&'a str>,
    pub list_separator: Option<&'a str>,
    /// Whether the request has a place of its own for `inline_images`.
    pub separates_images: bool,
}

impl FieldValues<'_> {
    pub fn get(&self, wanted: Field) -> Option<Value> {
        match (self, wanted) {
            (Self::Send(values), _) => values.get(wanted),
            (Self::Lookup { key, .. }, Field::IdempotencyKey) => Some(json!(key)),
            (Self::Lookup { to, .. }, Field::To) => Some(json!(to)),
            (Self::Lookup { .. }, _) => None,
            (Self::Item { field, address, .. }, _) if *field == wanted => Some((*address).clone()),
            (Self::Item { outer, .. }, _) => outer.get(wanted),
        }
    }

    /// A field within other text. A list of recipients is joined with commas.
    fn text(&self, field: Field) -> String {
        match self.get(field) {
            Some(Value::Array(list)) if field.holds_recipients() => join(&list, ","),
            value => field_text(value),
        }
    }
}

impl SendValues<'_> {
    fn get(&self, field: Field) -> Option<Value> {
        let Self { record, message, .. } = self;
        match field {
            Field::IdempotencyKey => Some(json!(record.key)),
            Field::Id => Some(json!(record.id)),
            Field::Tenant => Some(json!(record.tenant)),
            Field::From => message.from.as_deref().or(self.default_from).map(|from| json!(from)),
            Field::Attachments | Field::InlineImages if self.separates_images => {
                let wants_images = field == Field::InlineImages;
                let files = message.attachments.iter();
                let files: Vec<_> =
                    files.filter(|file| file.content_id.is_some() == wants_images).collect();
                if files.is_empty() { None } else { Some(json!(files)) }
            }
            _ => match (field.in_message(message)?, self.list_separator) {
                (Value::Array(list), Some(separator)) if field.holds_recipients() => {
                    Some(join(&list, separator).into())
                }
                (value, _) => Some(value),
            },
        }
    }
}

fn join(list: &[Value], separator: &str) -> String {
    list.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(separator)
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

    /// The field, if the template is one field and nothing else.
    pub fn only_field(&self) -> Option<Field> {
        match self.0.as_slice() {
            [Part::Field(field)] => Some(*field),
            _ => None,
        }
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
            _ => Some(Value::String(self.text(|field| values.text(field)))),
        }
    }

    /// The value for a header. A field that stands alone gives `None` if it is absent.
    pub fn header(&self, values: &FieldValues) -> Option<String> {
        if let [Part::Field(field)] = self.0.as_slice() {
            values.get(*field)?;
        }
        Some(self.text(|field| escape(&values.text(field), IN_HEADER)))
    }

    pub fn url(&self, values: &FieldValues) -> String {
        self.url_with(|field| escape(&values.text(field), IN_URL))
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
