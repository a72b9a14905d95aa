//! The keys of a `telnyx` vendor.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use super::adapter::{Telnyx, TelnyxSignature};
use crate::{
    formats::{
        config_values::{Credential, Credentials, DurationValue, WebUrl, required},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        callback::CallbackVerifier,
        common::sections::{VerifierSection, callback_verifier, required_credential},
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.telnyx.com";
/// Telnyx keeps a key for "up to" 24 hours, and says that an endpoint may differ.
const DEFAULT_KEY_WINDOW: Duration = Duration::from_hours(1);
const LONGEST_KEY_WINDOW: Duration = Duration::from_hours(24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TelnyxSection {
    base_url: Option<WebUrl>,
    api_key: Option<Credential>,
    messaging_profile_id: Option<Credential>,
    idempotency: Option<IdempotencySection>,
    callback: Option<WebhookSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct IdempotencySection {
    window: DurationValue,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebhookSection {
    public_key: Option<Credentials>,
}

impl KindSection for TelnyxSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let api_key = required_credential("api_key", self.api_key)?;
        let header = CredentialHeader { name: "authorization", value: format!("Bearer {api_key}") };
        let key_window = self.idempotency.map_or(DEFAULT_KEY_WINDOW, |section| section.window.0);
        if key_window > LONGEST_KEY_WINDOW {
            let text = "must be 24h or less, because Telnyx keeps a key no longer";
            return Err(Diagnostic::new("idempotency.window", text));
        }
        let callback_verifier = callback_verifier(self.callback)?;
        let callback_url =
            if callback_verifier.is_some() { context.callback_url.clone() } else { None };
        let callback_has_key = callback_url.is_some();
        let profile = self.messaging_profile_id.map(|id| id.0);
        Ok(BuiltVendor {
            identity_parts: vec![url.to_string()],
            secrets: vec![api_key],
            key_window: Some(key_window),
            callback_verifier,
            callback_has_key,
            ..HttpApi::new(Telnyx { endpoint, profile, callback_url })
                .authenticated_by(header)
                .into_vendor(&url)
        })
    }
}

impl VerifierSection for WebhookSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        let parse = |text: &String| STANDARD.decode(text).ok()?.try_into().ok();
        let keys =
            required("public_key", self.public_key)?.0.iter().map(parse).collect::<Option<_>>();
        let text = "must be the public key from Telnyx's portal, which is 44 characters of Base64";
        Ok(Box::new(TelnyxSignature {
            keys: keys.ok_or_else(|| Diagnostic::new("public_key", text))?,
        }))
    }
}
