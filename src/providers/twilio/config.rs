//! The keys of a `twilio` vendor, which has two kinds of credential.

use serde::Deserialize;

use super::{
    adapter::{Twilio, is_sid},
    callback::{TwilioSignature, check_callback_url},
};
use crate::{
    formats::{
        config_values::{Credential, Credentials, WebUrl},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::{sections::required_credential, text::basic_credentials},
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.twilio.com";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TwilioSection {
    base_url: Option<WebUrl>,
    account_sid: Option<Credential>,
    /// Checks callbacks. It also authenticates our requests, unless there is an API key.
    auth_token: Option<Credentials>,
    api_key_sid: Option<Credential>,
    api_key_secret: Option<Credential>,
}

impl KindSection for TwilioSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let account_sid = required_credential("account_sid", self.account_sid)?;
        if !is_sid(&account_sid, "AC") {
            let text = "must be the account's SID: AC and 32 hex digits. An API key's SID goes in \
                        `api_key_sid`";
            return Err(Diagnostic::new("account_sid", text));
        }
        let auth_tokens = self.auth_token.map(|tokens| tokens.0).unwrap_or_default();
        let api_key = check_api_key(self.api_key_sid, self.api_key_secret)?;
        let (username, password) = match (api_key, auth_tokens.first()) {
            (Some(api_key), _) => api_key,
            (None, Some(token)) => (account_sid.clone(), token.clone()),
            (None, None) => return Err(Diagnostic::new("auth_token", "is missing; add it")),
        };

        let mut callback_url = context.callback_url.clone();
        check_callback_url(callback_url.as_ref(), &url, context.warnings)?;
        if auth_tokens.is_empty() {
            let text = "is missing, so Twilio's callbacks cannot be checked and none is asked for; \
                        add it, or every lost reply needs a person";
            context.warnings.push(Diagnostic::new("auth_token", text));
            callback_url = None;
        }

        let header = CredentialHeader {
            name: "authorization",
            value: format!("Basic {}", basic_credentials(&username, &password)),
        };
        let adapter = Twilio {
            endpoint,
            account_sid: account_sid.clone(),
            callback_url: callback_url.clone(),
        };
        let mut built = BuiltVendor {
            identity_parts: vec![url.to_string(), account_sid],
            secrets: [password].into_iter().chain(auth_tokens.clone()).collect(),
            lists_possible_matches: true,
            ..HttpApi::new(adapter).authenticated_by(header).into_vendor(&url)
        };
        if let Some(url) = callback_url {
            built.callback_verifier = Some(Box::new(TwilioSignature { auth_tokens, url }));
        }
        Ok(built)
    }
}

/// The API key's SID and secret, if the config has an API key.
fn check_api_key(
    sid: Option<Credential>,
    secret: Option<Credential>,
) -> Result<Option<(String, String)>, Diagnostic> {
    if sid.is_none() && secret.is_none() {
        return Ok(None);
    }
    let sid = required_credential("api_key_sid", sid)?;
    if !is_sid(&sid, "SK") {
        let text = "must be an API key's SID: SK and 32 hex digits";
        return Err(Diagnostic::new("api_key_sid", text));
    }
    Ok(Some((sid, required_credential("api_key_secret", secret)?)))
}
