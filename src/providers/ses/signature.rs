//! Signs requests with AWS Signature Version 4.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use aws_config::{
    Region, default_provider::credentials::DefaultCredentialsChain, provider_config::ProviderConfig,
};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use futures_util::future::BoxFuture;

use crate::providers::{
    common::token_cache::TokenCache,
    http::{Authenticator, with_fetched_credential},
    transport::{Request, Transport},
};

/// How often credentials that never expire are read again, in case their file has changed.
const REREAD_AFTER: Duration = Duration::from_mins(15);

pub struct Signer {
    region: String,
    /// If the config has no keys, they come from AWS's standard credential chain.
    configured: Option<Credentials>,
    cache: TokenCache<Credentials>,
}

impl Signer {
    pub fn new(region: String, configured: Option<Credentials>) -> Self {
        Self { region, configured, cache: TokenCache::default() }
    }

    async fn ask_credential_chain(&self) -> anyhow::Result<(Credentials, Duration)> {
        let region = Region::new(self.region.clone());
        let config = ProviderConfig::without_region().with_region(Some(region.clone()));
        let chain =
            DefaultCredentialsChain::builder().configure(config).region(region).build().await;
        let credentials = chain.provide_credentials().await.context(
            "no AWS credentials were found; set `access_key_id` and `secret_access_key`, or give \
             the gateway a role",
        )?;
        let left =
            |expiry: SystemTime| expiry.duration_since(SystemTime::now()).unwrap_or_default();
        let lifetime = credentials.expiry().map_or(REREAD_AFTER, left);
        Ok((credentials, lifetime))
    }

    async fn sign(&self, mut request: Request) -> anyhow::Result<Request> {
        let credentials = match &self.configured {
            Some(credentials) => credentials.clone(),
            // The future is boxed because the chain makes it large.
            None => self.cache.get(Box::pin(self.ask_credential_chain())).await?,
        };
        let identity = credentials.into();
        let parameters = SigningParams::builder()
            .identity(&identity)
            .region(&self.region)
            .name("ses")
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()?;
        let body = request.body().and_then(|body| body.as_bytes()).unwrap_or_default();
        // A proxy may change the other headers on the way.
        let headers = [("content-type", "application/json")].into_iter();
        let signable = SignableRequest::new(
            request.method().as_str(),
            request.url().as_str(),
            headers,
            SignableBody::Bytes(body),
        )?;
        let (instructions, _) = sign(signable, &parameters.into())?.into_parts();
        for header in instructions.into_parts().0 {
            if header.sensitive() {
                request = with_fetched_credential(request, header.name(), header.value())?;
            } else {
                request.headers_mut().insert(header.name(), header.value().try_into()?);
            }
        }
        Ok(request)
    }
}

impl Authenticator for Signer {
    fn authenticate<'a>(
        &'a self,
        request: Request,
        _: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>> {
        Box::pin(self.sign(request))
    }

    fn forget_token(&self) {
        self.cache.forget();
    }
}
