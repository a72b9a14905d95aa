//! The keys of a `mailgun` vendor.

use std::time::Duration;

use serde::Deserialize;

use super::{adapter::Mailgun, signature::MailgunSignature};
use crate::{
    formats::{
        config_values::{self, Credential, Credentials, DurationValue, WebUrl, required},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        callback::CallbackVerifier,
        common::{
            sections::{
                LookupTimingSection, VerifierSection, callback_verifier, required_credential,
            },
            text::basic_credentials,
        },
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.mailgun.net";
/// Mailgun indexes events late and out of order, and its own advice is to distrust this much.
const DEFAULT_SETTLE: Duration = Duration::from_mins(30);
/// The shortest retention of any of its plans.
const DEFAULT_RETENTION: Duration = Duration::from_hours(24);
const DEFAULT_MAX_AGE: Duration = Duration::from_mins(15);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MailgunSection {
    base_url: Option<WebUrl>,
    domain: Option<Credential>,
    api_key: Option<Credential>,
    #[serde(default)]
    lookup: LookupTimingSection,
    callback: Option<WebhookSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WebhookSection {
    signing_key: Option<Credentials>,
    max_age: Option<DurationValue>,
}

impl KindSection for MailgunSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let domain = required_credential("domain", self.domain)?;
        if !domain.contains('.') || url::Host::parse(&domain).is_err() {
            return Err(Diagnostic::new(
                "domain",
                "must be a sending domain, as in mg.shop.example",
            ));
        }
        let api_key = required_credential("api_key", self.api_key)?;
        let credentials = basic_credentials("api", &api_key);
        let header =
            CredentialHeader { name: "authorization", value: format!("Basic {credentials}") };
        Ok(BuiltVendor {
            // A lookup searches only one domain.
            identity_parts: vec![url.to_string(), domain.clone()],
            secrets: vec![api_key, credentials],
            lookup: Some(self.lookup.with_defaults(DEFAULT_SETTLE, DEFAULT_RETENTION).check()?),
            callback_verifier: callback_verifier(self.callback)?,
            ..HttpApi::new(Mailgun { endpoint, domain }).authenticated_by(header).into_vendor(&url)
        })
    }
}

impl VerifierSection for WebhookSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        let keys = required("signing_key", self.signing_key)?.0;
        let max_age = config_values::positive_duration("max_age", self.max_age, DEFAULT_MAX_AGE)?;
        Ok(Box::new(MailgunSignature::new(keys, max_age)))
    }
}
