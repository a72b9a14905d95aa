//! The tree of a request's body: fixed at the first call, with credentials added at each.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::template::{Template, Values};
use crate::providers::field::field_text;

#[derive(Debug)]
pub enum Node {
    Constant(Value),
    Text(Template),
    /// Never stored. The fixed request has a null in its place.
    Credential(Template),
    List(Vec<Node>),
    Table(BTreeMap<String, Node>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Form,
}

impl Node {
    /// Leaves out an absent field, and any table or list that held nothing else.
    pub fn fix(&self, values: &Values) -> Option<Value> {
        match self {
            Self::Constant(value) => Some(value.clone()),
            Self::Text(template) => template.value(values),
            Self::Credential(_) => Some(Value::Null),
            Self::List(items) => {
                // A credential is found again by its position, so nothing before it may go.
                let placeholder = self.has_credential().then_some(Value::Null);
                let fixed =
                    items.iter().filter_map(|item| item.fix(values).or(placeholder.clone()));
                let fixed: Vec<_> = fixed.collect();
                (!fixed.is_empty() || items.is_empty()).then_some(Value::Array(fixed))
            }
            Self::Table(entries) => {
                let fix = |(name, node): (&String, &Node)| Some((name.clone(), node.fix(values)?));
                let fixed: Map<_, _> = entries.iter().filter_map(fix).collect();
                (!fixed.is_empty() || entries.is_empty()).then_some(Value::Object(fixed))
            }
        }
    }

    pub fn add_credentials(&self, fixed: &mut Value, values: &Values) {
        match (self, fixed) {
            (Self::Credential(template), fixed) => {
                *fixed = template.value(values).unwrap_or_default()
            }
            (Self::List(items), Value::Array(fixed)) => {
                items
                    .iter()
                    .zip(fixed)
                    .for_each(|(item, fixed)| item.add_credentials(fixed, values));
            }
            (Self::Table(entries), Value::Object(fixed)) => {
                for (name, node) in entries.iter().filter(|(_, node)| node.has_credential()) {
                    let fixed =
                        fixed.entry(name).or_insert_with(|| node.fix(values).unwrap_or_default());
                    node.add_credentials(fixed, values);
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
