//! A callback as it arrives, and the trait that tells a vendor's callback from a forgery.

use std::{borrow::Cow, future::ready};

use futures_util::future::BoxFuture;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use serde_json::Value;

use super::transport::{Network, TransportSettings};
use crate::formats::json;

/// Further fields of a form are not read, so a signature over the form fails.
const MAX_FORM_FIELDS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authenticity {
    Genuine,
    Forged,
    /// The check needed the network, which failed. The vendor is asked to post again.
    Unchecked,
}

/// Authenticates callbacks. Secrets must be compared in constant time.
pub trait CallbackVerifier: Send + Sync {
    /// Whether the vendor sent this request. A verifier may use the network, for example to fetch
    /// the vendor's certificate.
    fn verify<'a>(
        &'a self,
        request: &'a CallbackRequest<'a>,
        network: &'a dyn Network,
        settings: &'a TransportSettings,
    ) -> BoxFuture<'a, Authenticity>;
}

/// The simpler trait for a verifier that needs no I/O, such as one that checks a shared secret.
pub trait OfflineVerifier: Send + Sync {
    fn is_genuine(&self, request: &CallbackRequest) -> bool;
}

impl<V: OfflineVerifier> CallbackVerifier for V {
    fn verify<'a>(
        &'a self,
        request: &'a CallbackRequest<'a>,
        _: &'a dyn Network,
        _: &'a TransportSettings,
    ) -> BoxFuture<'a, Authenticity> {
        let is_genuine = self.is_genuine(request);
        Box::pin(ready(if is_genuine { Authenticity::Genuine } else { Authenticity::Forged }))
    }
}

pub struct CallbackRequest<'a> {
    pub headers: &'a HeaderMap,
    pub query: Option<&'a str>,
    pub body: &'a [u8],
}

impl CallbackRequest<'_> {
    /// The body, read as JSON or as a form. Null if it is neither.
    pub fn fields(&self) -> Value {
        if let Ok(fields) = json::parse(self.body, json::VALUE_LIMIT) {
            return fields;
        }
        let content_type = self.header(CONTENT_TYPE.as_str()).unwrap_or_default();
        if content_type.to_ascii_lowercase().starts_with("application/x-www-form-urlencoded") {
            self.form().collect()
        } else {
            Value::Null
        }
    }

    pub fn form(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        form_urlencoded::parse(self.body).take(MAX_FORM_FIELDS)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}
