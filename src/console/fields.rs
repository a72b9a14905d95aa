//! Reads the fields of a query string or of a form.

use std::{fmt::Display, str::FromStr};

use axum::{
    body::Body,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};

use serde::{Deserialize, Serialize};

use super::error::{ErrorPage, Result};
use crate::api::body::{self, MemoryBudget};

const MAX_FIELDS: usize = 1100;

/// Names and values, in the order given. An empty field counts as absent.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub async fn from_form(
        body: Body,
        limit: usize,
        budget: &'static MemoryBudget,
    ) -> Result<Self> {
        Self::parse(&body::read(body, limit, "this form", budget).await?)
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        let pairs: Vec<_> =
            form_urlencoded::parse(text).into_owned().take(MAX_FIELDS + 1).collect();
        if pairs.len() > MAX_FIELDS {
            return Err(ErrorPage::new(
                StatusCode::BAD_REQUEST,
                "there are too many fields; tick fewer rows",
            ));
        }
        match pairs.iter().find(|(_, value)| value.contains('\0')) {
            Some((name, _)) => Err(invalid_field(name, "it must not contain NUL")),
            None => Ok(Self(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect())),
        }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    /// What someone has typed into a text box, with the line breaks that they saw.
    pub fn typed(&self, name: &str) -> Option<String> {
        Some(self.text(name)?.replace("\r\n", "\n"))
    }

    /// Like [`Self::get`], for a filter, in which spaces around the value mean nothing.
    pub fn filter<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let text = self.text(name).map(str::trim).filter(|text| !text.is_empty());
        text.map(str::parse).transpose().map_err(|why| invalid_field(name, why))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|(name, _)| !names.contains(&name.as_str()));
        self
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.push((name.into(), value.to_string()));
        self
    }

    pub fn encode(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish()
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(str::parse).transpose().map_err(|why| invalid_field(name, why))
    }

    pub fn require<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| invalid_field(name, "it is missing"))
    }

    /// Returns a link to the current page, with the same query except for one field.
    pub fn link_with(&self, name: &str, value: impl Display) -> String {
        format!("?{}", self.clone().without(&[name]).with(name, value).encode())
    }
}

impl<S: Sync> FromRequestParts<S> for Fields {
    type Rejection = ErrorPage;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default().as_bytes())
    }
}

pub fn invalid_field(name: &str, why: impl Display) -> ErrorPage {
    ErrorPage::new(StatusCode::BAD_REQUEST, format!("`{name}` cannot be used: {why}"))
}
