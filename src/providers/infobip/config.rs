//! The keys of an `infobip` vendor.

use std::time::Duration;

use serde::Deserialize;

use super::adapter::{Infobip, ReportTokens};
use crate::{
    formats::{
        config_values::{Credential, Credentials, WebUrl, required},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        callback::CallbackVerifier,
        common::sections::{LookupTimingSection, required_credential},
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.infobip.com";
const DEFAULT_SETTLE: Duration = Duration::from_mins(5);
const DEFAULT_RETENTION: Duration = Duration::from_hours(48);
/// A token shows the HMAC of a known text, so a short secret could be found by trying each.
const MIN_SECRET_LENGTH: usize = 16;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InfobipSection {
    base_url: Option<WebUrl>,
    api_key: Option<Credential>,
    #[serde(default)]
    lookup: LookupTimingSection,
    callback: Option<ReportSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReportSection {
    secret: Option<Credentials>,
}

impl KindSection for InfobipSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let api_key = required_credential("api_key", self.api_key)?;
        let header = CredentialHeader { name: "authorization", value: format!("App {api_key}") };
        let mut reports = None;
        if let Some(section) = self.callback {
            let secrets = required("callback.secret", section.secret)?.0;
            if secrets.iter().any(|secret| secret.len() < MIN_SECRET_LENGTH) {
                let text = "must have at least 16 characters; make one with `openssl rand -hex 32`";
                return Err(Diagnostic::new("callback.secret", text));
            }
            match &context.callback_url {
                Some(url) => reports = Some((url.clone(), ReportTokens { secrets })),
                None => {
                    let text = "needs `public_url`, so no delivery report is asked for; set that";
                    context.warnings.push(Diagnostic::new("callback", text));
                }
            }
        }
        let verifier =
            reports.clone().map(|(_, tokens)| Box::new(tokens) as Box<dyn CallbackVerifier>);
        Ok(BuiltVendor {
            identity_parts: vec![url.to_string()],
            secrets: vec![api_key],
            lookup: Some(self.lookup.with_defaults(DEFAULT_SETTLE, DEFAULT_RETENTION).check()?),
            callback_verifier: verifier,
            ..HttpApi::new(Infobip { endpoint, reports }).authenticated_by(header).into_vendor(&url)
        })
    }
}
