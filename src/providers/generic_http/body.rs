//! A request body whose strings are templates. It is rendered without its credentials, because the
//! ledger may store the result. The credentials are added at each call.

use std::collections::BTreeMap;

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Map, Value};

use super::template::{FieldValues, Template};
use crate::providers::{
    common::field::{Field, field_text},
    http::multipart,
    transport::Request,
};

#[derive(Debug)]
pub enum BodyNode {
    Constant(Value),
    Text(Template),
    /// A credential is never stored. The rendered request has a null in its place.
    Credential(Template),
    List(Vec<BodyNode>),
    Table(BTreeMap<String, BodyNode>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Form,
    Multipart,
}

impl BodyNode {
    /// Fills in the fields. An absent field is left out, and so is a table or list that held
    /// nothing else.
    pub fn render(&self, values: &FieldValues) -> Option<Value> {
        match self {
            Self::Constant(value) => Some(value.clone()),
            Self::Text(template) => template.value(values),
            Self::Credential(_) => Some(Value::Null),
            Self::List(items) => {
                // A credential is found by its position, so an absent item must keep its place.
                let placeholder = if self.has_credential() { Some(Value::Null) } else { None };
                let mut rendered = Vec::new();
                for item in items {
                    match item.recipient_list(values) {
                        Some((field, addresses)) if placeholder.is_none() => {
                            rendered.extend(addresses.iter().filter_map(|address| {
                                item.render(&FieldValues::Item { outer: values, field, address })
                            }));
                        }
                        _ => rendered.extend(item.render(values).or(placeholder.clone())),
                    }
                }
                if rendered.is_empty() && !items.is_empty() {
                    None
                } else {
                    Some(Value::Array(rendered))
                }
            }
            Self::Table(entries) => {
                let render =
                    |(name, node): (&String, &BodyNode)| Some((name.clone(), node.render(values)?));
                let rendered: Map<_, _> = entries.iter().filter_map(render).collect();
                if rendered.is_empty() && !entries.is_empty() {
                    None
                } else {
                    Some(Value::Object(rendered))
                }
            }
        }
    }

    /// An item of a list that names one of `to`, `cc` and `bcc` is repeated for each address in it,
    /// as `[{ email = "{{ cc }}" }]` needs. This returns that field and its addresses.
    fn recipient_list(&self, values: &FieldValues) -> Option<(Field, Vec<Value>)> {
        let mut lists = [Field::To, Field::Cc, Field::Bcc].into_iter();
        let field = lists.find(|&field| self.is_address_item(field) && !self.has_in_list(field))?;
        match values.get(field) {
            Some(Value::Array(addresses)) => Some((field, addresses)),
            Some(_) => None,
            None => Some((field, Vec::new())),
        }
    }

    /// Whether a list at or below this node repeats an item for each address in `field`.
    pub fn has_in_list(&self, field: Field) -> bool {
        match self {
            Self::List(items) => items.iter().any(|item| {
                item.has_in_list(field) || (!self.has_credential() && item.is_address_item(field))
            }),
            Self::Table(entries) => entries.values().any(|node| node.has_in_list(field)),
            Self::Constant(_) | Self::Text(_) | Self::Credential(_) => false,
        }
    }

    /// Whether this node names `field` and no other field. An item that has the content too is a
    /// whole message, and repeating it would send several.
    fn is_address_item(&self, field: Field) -> bool {
        let templates = self.templates("");
        let mut named = templates.iter().flat_map(|(_, template)| template.fields()).peekable();
        named.peek().is_some() && named.all(|named| named == field)
    }

    /// Replaces the nulls that `render` left for the credentials.
    pub fn add_credentials(&self, rendered: &mut Value, values: &FieldValues) {
        match (self, rendered) {
            (Self::Credential(template), rendered) => {
                *rendered = template.value(values).unwrap_or_default()
            }
            (Self::List(items), Value::Array(rendered)) => {
                for (item, rendered) in items.iter().zip(rendered) {
                    item.add_credentials(rendered, values);
                }
            }
            (Self::Table(entries), Value::Object(rendered)) => {
                for (name, node) in entries.iter().filter(|(_, node)| node.has_credential()) {
                    let rendered = rendered
                        .entry(name)
                        .or_insert_with(|| node.render(values).unwrap_or_default());
                    node.add_credentials(rendered, values);
                }
            }
            _ => {}
        }
    }

    pub fn has_credential(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Text(_) => false,
            Self::Credential(_) => true,
            Self::List(items) => items.iter().any(Self::has_credential),
            Self::Table(entries) => entries.values().any(Self::has_credential),
        }
    }

    /// The members of this table that are exactly `{{ to }}`, `{{ cc }}` or `{{ bcc }}`.
    pub fn recipient_members(&self) -> Vec<&str> {
        let Self::Table(entries) = self else { return Vec::new() };
        let holds_recipients = |node: &BodyNode| matches!(node, Self::Text(text) if text.only_field().is_some_and(Field::holds_recipients));
        entries.iter().filter(|(_, node)| holds_recipients(node)).map(|(name, _)| &**name).collect()
    }

    /// Every template under this node, with its path.
    pub fn templates(&self, path: &str) -> Vec<(String, &Template)> {
        let below = |(name, node)| Self::templates(node, &format!("{path}/{name}"));
        match self {
            Self::Constant(_) => Vec::new(),
            Self::Text(template) | Self::Credential(template) => vec![(path.to_owned(), template)],
            Self::List(items) => {
                (0..).map(|i: u32| i.to_string()).zip(items).flat_map(below).collect()
            }
            Self::Table(entries) => {
                entries.keys().cloned().zip(entries.values()).flat_map(below).collect()
            }
        }
    }
}

impl Encoding {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Form => "application/x-www-form-urlencoded",
            Self::Multipart => "multipart/form-data",
        }
    }

    /// A form repeats each of its `list_members` for every item. It writes any other list as JSON.
    pub fn set_body(
        self,
        request: &mut Request,
        body: &Value,
        list_members: &[&str],
    ) -> Option<()> {
        let text = match (self, body) {
            (Self::Multipart, Value::Object(fields)) => {
                return multipart::set_body(request, fields);
            }
            (Self::Form, Value::Object(fields)) => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                    let values = match value {
                        Value::Array(items) if list_members.contains(&name.as_str()) => items,
                        _ => std::slice::from_ref(value),
                    };
                    form.extend_pairs(
                        values.iter().map(|value| (name, field_text(Some(value.clone())))),
                    );
                }
                form.finish()
            }
            _ => body.to_string(),
        };
        let content_type = HeaderValue::from_static(self.content_type());
        request.headers_mut().entry(CONTENT_TYPE).or_insert(content_type);
        *request.body_mut() = Some(text.into());
        Some(())
    }
}
