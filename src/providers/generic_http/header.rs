//! A request header whose value is a template.

use reqwest::{Method, Url, header::HeaderName};

use super::template::{FieldValues, Template};
use crate::providers::transport::Request;

#[derive(Clone)]
pub struct Header {
    pub name: HeaderName,
    pub value: Template,
}

impl Header {
    /// Whether the header is part of the rendered request, which the ledger may store. That is true
    /// if it has a field and nothing from the environment. Any other header may be a credential, so
    /// it is read from the config at each call.
    pub fn is_rendered(&self) -> bool {
        self.value.fields().next().is_some() && self.value.environment_values().next().is_none()
    }
}

/// A request with these headers. A header is left out if its only content is an absent field.
pub fn request_with_headers<'a>(
    method: Method,
    url: Url,
    headers: impl Iterator<Item = &'a Header>,
    values: &FieldValues,
) -> Option<Request> {
    let mut request = Request::new(method, url);
    for header in headers {
        if let Some(value) = header.value.header(values) {
            request.headers_mut().insert(header.name.clone(), value.try_into().ok()?);
        }
    }
    Some(request)
}
