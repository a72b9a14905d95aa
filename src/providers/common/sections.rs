//! Keys and tables of `[vendors.NAME]` that several kinds have.

use std::time::Duration;

use serde::Deserialize;

use super::{
    text::basic_credentials,
    verifiers::{AuthorizationHeader, StandardWebhooks},
};
use crate::{
    formats::{
        config_values::{
            self, Credential, Credentials, DurationValue, RateValue, SigningSecret, required,
        },
        diagnostic::Diagnostic,
    },
    model::{LookupPolicy, OnAbsent},
    providers::{build::LookupTiming, callback::CallbackVerifier},
};

/// A credential that must be given. Its field is optional to serde so that the error names the key.
pub fn required_credential(key: &str, value: Option<Credential>) -> Result<String, Diagnostic> {
    Ok(required(key, value)?.0)
}

/// The `lookup` table of a vendor whose adapter knows the API, so that only the timing can be set.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LookupTimingSection {
    pub settle: Option<DurationValue>,
    #[serde(rename = "settle_unwitnessed")]
    pub settle_without_canary: Option<DurationValue>,
    pub retention: Option<DurationValue>,
    #[serde(default)]
    pub on_absent: OnAbsent,
    pub rate: Option<RateValue>,
}

impl LookupTimingSection {
    pub fn with_defaults(mut self, settle: Duration, retention: Duration) -> Self {
        self.settle.get_or_insert(DurationValue(settle));
        self.retention.get_or_insert(DurationValue(retention));
        self
    }

    pub fn check(self) -> Result<LookupTiming, Diagnostic> {
        let settle = required("lookup.settle", self.settle)?.0;
        let retention = required("lookup.retention", self.retention)?.0;
        let settle_without_canary = self.settle_without_canary.map_or(settle * 10, |span| span.0);
        if settle_without_canary < settle {
            let text = "must be at least as long as `settle`";
            return Err(Diagnostic::new("lookup.settle_unwitnessed", text));
        }
        let policy = LookupPolicy {
            settle_without_canary,
            retention,
            on_absent: self.on_absent,
            rate: self.rate.map(|rate| rate.0),
        };
        Ok(LookupTiming { settle, policy })
    }
}

/// A `callback` table that says how callbacks are authenticated.
pub trait VerifierSection {
    /// An error names its key without `callback`.
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic>;
}

/// The verifier that a vendor's `callback` table describes, if it has that table.
pub fn callback_verifier(
    section: Option<impl VerifierSection>,
) -> Result<Option<Box<dyn CallbackVerifier>>, Diagnostic> {
    section.map(VerifierSection::verifier).transpose().map_err(|error| error.within("callback"))
}

/// Callbacks that carry a bearer token.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BearerSection {
    pub bearer_token: Option<Credentials>,
}

impl VerifierSection for BearerSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        let tokens = required("bearer_token", self.bearer_token)?.0;
        Ok(Box::new(AuthorizationHeader { scheme: "Bearer", credentials: tokens }))
    }
}

/// Callbacks with Basic authentication.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BasicSection {
    /// Either one name for every password, or one for each password in the same order.
    pub username: Option<Credentials>,
    pub password: Option<Credentials>,
}

impl VerifierSection for BasicSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        let usernames = required("username", self.username)?.0;
        let passwords = required("password", self.password)?.0;
        if usernames.len() > 1 && usernames.len() != passwords.len() {
            return Err(Diagnostic::new("username", "must be one name, or one for each password"));
        }
        let pairs = usernames.iter().cycle().zip(&passwords);
        let credentials =
            pairs.map(|(username, password)| basic_credentials(username, password)).collect();
        Ok(Box::new(AuthorizationHeader { scheme: "Basic", credentials }))
    }
}

/// Callbacks that are signed as Standard Webhooks.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignedSection {
    pub signing_secrets: Option<Vec<SigningSecret>>,
}

impl VerifierSection for SignedSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        Ok(Box::new(StandardWebhooks { keys: config_values::signing_keys(self.signing_secrets)? }))
    }
}
