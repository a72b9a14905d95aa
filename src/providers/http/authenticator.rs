//! Adds credentials to a request just before it is made. Credentials are never stored.

use std::future::ready;

use anyhow::Context;
use futures_util::future::BoxFuture;

use super::endpoint::with_header;
use crate::providers::transport::{Request, Transport};

pub trait Authenticator: Send + Sync {
    /// Returns the request with a credential or a signature added.
    ///
    /// An authenticator may use `transport` to fetch a token. It needs no timeout of its own, since
    /// the caller drops the future when time runs out. On an error the request is not made, and the
    /// error's text is stored as the reply, so the text must hold no secret.
    fn authenticate<'a>(
        &'a self,
        request: Request,
        transport: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>>;
}

/// A header whose value comes from the config, such as an API key.
pub struct CredentialHeader {
    pub name: &'static str,
    pub value: String,
}

impl Authenticator for CredentialHeader {
    fn authenticate<'a>(
        &'a self,
        request: Request,
        _: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>> {
        let request = with_header(request, self.name, &self.value);
        Box::pin(ready(request.context("the credential is not valid in a header")))
    }
}
