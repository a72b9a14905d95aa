//! The keys of a `webhook` vendor.

use serde::Deserialize;

use super::adapter::Webhook;
use crate::{
    formats::{
        config_values::{self, DurationValue, SigningSecret, WebUrl, required},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        http::{Endpoint, HttpApi},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WebhookSection {
    url: Option<WebUrl>,
    signing_secrets: Option<Vec<SigningSecret>>,
    idempotency: Option<IdempotencySection>,
}

/// The user's promise that the receiver acts only once for each `webhook-id`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdempotencySection {
    window: DurationValue,
}

impl KindSection for WebhookSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let url = config_values::url_without_user("url", required("url", self.url)?.0)?;
        let adapter = Webhook {
            endpoint: Endpoint::new(context, url.clone()),
            signing_keys: config_values::signing_keys(self.signing_secrets)?,
        };
        Ok(BuiltVendor {
            identity_parts: vec![url.to_string()],
            secrets: config_values::url_tokens(url.as_str()).collect(),
            key_window: self.idempotency.map(|idempotency| idempotency.window.0),
            ..HttpApi::new(adapter).into_vendor(&url)
        })
    }
}
