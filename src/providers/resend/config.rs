//! The keys of a `resend` vendor.

use std::time::Duration;

use serde::Deserialize;

use super::adapter::Resend;
use crate::{
    formats::{
        config_values::{Credential, WebUrl},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::sections::{SignedSection, callback_verifier, required_credential},
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.resend.com";
const KEY_WINDOW: Duration = Duration::from_hours(24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ResendSection {
    base_url: Option<WebUrl>,
    api_key: Option<Credential>,
    callback: Option<SignedSection>,
}

impl KindSection for ResendSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let api_key = required_credential("api_key", self.api_key)?;
        let header = CredentialHeader { name: "authorization", value: format!("Bearer {api_key}") };
        Ok(BuiltVendor {
            // Resend has no account ID. The empty string must stay, because stored fingerprints
            // include it. A new vendor has no need of it.
            identity_parts: vec![url.to_string(), String::new()],
            secrets: vec![api_key],
            key_window: Some(KEY_WINDOW),
            callback_verifier: callback_verifier(self.callback)?,
            ..HttpApi::new(Resend { endpoint }).authenticated_by(header).into_vendor(&url)
        })
    }
}
