//! A request body whose strings are templates. It is rendered without its credentials, because the
//! ledger may store the result. The credentials are added at each call.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::template::{FieldValues, Template};
use crate::providers::common::field::field_text;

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
                let rendered =
                    items.iter().filter_map(|item| item.render(values).or(placeholder.clone()));
                let rendered: Vec<_> = rendered.collect();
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
        }
    }

    pub fn encode(self, body: Value) -> String {
        let (Self::Form, Value::Object(entries)) = (self, &body) else {
            return serde_json::to_string(&body).expect("a value has only text keys");
        };
        let mut form = form_urlencoded::Serializer::new(String::new());
        for (name, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
            form.append_pair(name, &field_text(Some(value.clone())));
        }
        form.finish()
    }
}
