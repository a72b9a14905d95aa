//! The fields of a query or of a form.

use std::{fmt::Display, str::FromStr};

use axum::{
    body::Body,
    extract::FromRequestParts,
    http::{StatusCode, request::Parts},
};

use super::{Result, Trouble};
use crate::api::body;

const MOST_FIELDS: usize = 1100;

/// A field that was left empty is as good as absent.
#[derive(Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    pub async fn of_form(body: Body, limit: usize) -> Result<Self> {
        Self::parse(&body::read(body, limit, "this form", &body::API).await?)
    }

    fn parse(text: &[u8]) -> Result<Self> {
        let pairs: Vec<_> =
            form_urlencoded::parse(text).into_owned().take(MOST_FIELDS + 1).collect();
        if pairs.len() > MOST_FIELDS {
            return Err(Trouble::new(
                StatusCode::BAD_REQUEST,
                "there are too many fields; tick fewer rows",
            ));
        }
        match pairs.iter().find(|(_, value)| value.contains('\0')) {
            Some((name, _)) => Err(wrong(name, "it must not contain NUL")),
            None => Ok(Self(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect())),
        }
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |it| it.0 == name).map(|it| it.1.as_str())
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.text(name).map(str::parse).transpose().map_err(|why| wrong(name, why))
    }

    pub fn require<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T> {
        self.get(name)?.ok_or_else(|| wrong(name, "it is missing"))
    }

    /// A link to this page, with one field changed.
    pub fn with(&self, name: &str, value: impl Display) -> String {
        let mut query = form_urlencoded::Serializer::for_suffix(String::from("?"), 1);
        query.extend_pairs(self.0.iter().filter(|it| it.0 != name));
        query.append_pair(name, &value.to_string()).finish()
    }
}

impl<S: Sync> FromRequestParts<S> for Fields {
    type Rejection = Trouble;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default().as_bytes())
    }
}

pub fn wrong(name: &str, why: impl Display) -> Trouble {
    Trouble::new(StatusCode::BAD_REQUEST, format!("`{name}` cannot be used: {why}"))
}
