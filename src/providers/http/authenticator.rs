//! Adds credentials to a request just before it is made. Credentials are never stored.

use std::future::ready;

use anyhow::Context;
use futures_util::future::BoxFuture;
use reqwest::header::HeaderValue;

use super::endpoint::with_header;
use crate::providers::{
    common::oauth2::OAuth2,
    transport::{Request, Transport},
};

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

    /// Runs after a 401 or a 403, so that a token which was revoked is not used again.
    fn forget_token(&self) {}
}

impl Authenticator for OAuth2 {
    fn authenticate<'a>(
        &'a self,
        request: Request,
        transport: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>> {
        Box::pin(async {
            let token = self.access_token(transport).await?;
            with_fetched_credential(request, "authorization", &format!("Bearer {token}"))
        })
    }

    fn forget_token(&self) {
        self.forget();
    }
}

/// Adds a header whose value the config does not hold. It is marked as sensitive, which has it
/// blanked out of a reply that echoes it.
pub fn with_fetched_credential(
    mut request: Request,
    name: &'static str,
    value: &str,
) -> anyhow::Result<Request> {
    let mut value = HeaderValue::try_from(value).context("the token is not valid in a header")?;
    value.set_sensitive(true);
    request.headers_mut().insert(name, value);
    Ok(request)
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
