//! The keys of a `sendgrid` vendor.

use std::time::Duration;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use super::{adapter::Sendgrid, events::SendgridSignature};
use crate::{
    formats::{
        config_values::{Credential, Credentials, RateValue, WebUrl, required},
        diagnostic::Diagnostic,
    },
    model::Rate,
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        callback::CallbackVerifier,
        common::{
            mail,
            sections::{
                LookupTimingSection, VerifierSection, callback_verifier, required_credential,
            },
        },
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.sendgrid.com";
const DEFAULT_SETTLE: Duration = Duration::from_mins(10);
const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);
/// SendGrid states no limit for Email Logs. This is the limit of its older Email Activity API.
const DEFAULT_LOOKUP_RATE: Rate = Rate { count: 6, per: Duration::from_mins(1) };

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SendgridSection {
    base_url: Option<WebUrl>,
    api_key: Option<Credential>,
    #[serde(default)]
    lookup: LookupTimingSection,
    callback: Option<WebhookSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebhookSection {
    public_key: Option<Credentials>,
}

impl KindSection for SendgridSection {
    fn build(mut self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        mail::check_default_sender(context)?;
        self.lookup.rate.get_or_insert(RateValue(DEFAULT_LOOKUP_RATE));
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let api_key = required_credential("api_key", self.api_key)?;
        let header = CredentialHeader { name: "authorization", value: format!("Bearer {api_key}") };
        Ok(BuiltVendor {
            identity_parts: vec![url.to_string()],
            secrets: vec![api_key],
            lookup: Some(self.lookup.with_defaults(DEFAULT_SETTLE, DEFAULT_RETENTION).check()?),
            callback_verifier: callback_verifier(self.callback)?,
            ..HttpApi::new(Sendgrid { endpoint }).authenticated_by(header).into_vendor(&url)
        })
    }
}

impl VerifierSection for WebhookSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        let parse = |text: &String| {
            ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, STANDARD.decode(text).ok()?).ok()
        };
        let keys =
            required("public_key", self.public_key)?.0.iter().map(parse).collect::<Option<_>>();
        let text = "must be the verification key of SendGrid's Signed Event Webhook, which starts with MFkw";
        Ok(Box::new(SendgridSignature {
            keys: keys.ok_or_else(|| Diagnostic::new("public_key", text))?,
        }))
    }
}
