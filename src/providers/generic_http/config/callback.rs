//! `[vendors.NAME.callback]`: how the vendor's callbacks are authenticated and read.

use reqwest::header::HeaderName;
use serde::Deserialize;
use serde_json::Value;

use super::values::record_reader;
use crate::{
    formats::{
        config_values::{Credentials, JsonPathValue, SigningSecret, Text, required},
        diagnostic::Diagnostic,
    },
    providers::{
        callback::CallbackVerifier,
        common::{
            sections::{BasicSection, BearerSection, SignedSection, VerifierSection},
            verifiers::{BodyHmac, HeaderToken},
        },
        generic_http::readers::CallbackReader,
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CallbackSection {
    bearer_token: Option<Credentials>,
    username: Option<Credentials>,
    password: Option<Credentials>,
    signing_secrets: Option<Vec<SigningSecret>>,
    header: Option<Text>,
    token: Option<Credentials>,
    hmac_secret: Option<Credentials>,
    records: Option<JsonPathValue>,
    status: Option<JsonPathValue>,
    message_id: Option<JsonPathValue>,
    reference: Option<JsonPathValue>,
    to: Option<JsonPathValue>,
    sent: Option<Vec<Value>>,
    delivered: Option<Vec<Value>>,
    undelivered: Option<Vec<Value>>,
    hard_bounce: Option<Vec<Value>>,
    soft_bounce: Option<Vec<Value>>,
    complaint: Option<Vec<Value>>,
    opt_out: Option<Vec<Value>>,
}

impl CallbackSection {
    pub fn check(mut self) -> Result<(Box<dyn CallbackVerifier>, CallbackReader), Diagnostic> {
        let ways = [
            self.bearer_token.is_some(),
            self.username.is_some() || self.password.is_some(),
            self.signing_secrets.is_some(),
            self.token.is_some(),
            self.hmac_secret.is_some(),
        ];
        if ways.into_iter().filter(|is_given| *is_given).count() != 1 {
            let text = "needs exactly one way to authenticate the vendor: `bearer_token`, \
                        `username` and `password`, `signing_secrets`, or `header` with `token` or \
                        `hmac_secret`";
            return Err(Diagnostic::new("callback", text));
        }
        let verifier = self.take_verifier().map_err(|error| error.within("callback"))?;
        let reader = self.reader().map_err(|error| error.within("callback"))?;
        Ok((verifier, reader))
    }

    /// Takes the keys of the one way to authenticate that is given.
    fn take_verifier(&mut self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        if self.bearer_token.is_some() {
            return BearerSection { bearer_token: self.bearer_token.take() }.verifier();
        }
        if self.username.is_some() || self.password.is_some() {
            return BasicSection { username: self.username.take(), password: self.password.take() }
                .verifier();
        }
        if self.signing_secrets.is_some() {
            return SignedSection { signing_secrets: self.signing_secrets.take() }.verifier();
        }
        let header =
            HeaderName::try_from(required("header", self.header.take())?.0).map_err(|_| {
                Diagnostic::new("header", "a header's name takes letters, digits and `-`")
            })?;
        if let Some(tokens) = self.token.take() {
            return Ok(Box::new(HeaderToken { header, tokens: tokens.0 }));
        }
        let secrets = required("hmac_secret", self.hmac_secret.take())?.0;
        Ok(Box::new(BodyHmac { header, secrets }))
    }

    fn reader(self) -> Result<CallbackReader, Diagnostic> {
        if self.header.is_some() {
            return Err(Diagnostic::new(
                "header",
                "is only for `token` or `hmac_secret`; remove it",
            ));
        }
        if self.reference.is_none() && self.message_id.is_none() {
            let text = "is missing; give the path of the idempotency key in a callback, or give \
                        `message_id`, or both";
            return Err(Diagnostic::new("reference", text));
        }
        let paths = [self.status, self.message_id, self.reference, self.to];
        let record = record_reader(
            paths,
            [
                self.sent,
                self.delivered,
                self.undelivered,
                self.hard_bounce,
                self.soft_bounce,
                self.complaint,
                self.opt_out,
            ],
        )?;
        Ok(CallbackReader { records: self.records.map(|path| path.0).unwrap_or_default(), record })
    }
}
