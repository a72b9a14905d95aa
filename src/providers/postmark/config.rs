//! The keys of a `postmark` vendor.

use std::time::Duration;

use serde::Deserialize;

use super::adapter::Postmark;
use crate::{
    formats::{
        config_values::{Credential, WebUrl},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::sections::{
            BasicSection, LookupTimingSection, callback_verifier, required_credential,
        },
        http::{CredentialHeader, Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.postmarkapp.com";
const DEFAULT_SETTLE: Duration = Duration::from_mins(5);
const DEFAULT_RETENTION: Duration = Duration::from_hours(45 * 24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PostmarkSection {
    base_url: Option<WebUrl>,
    server_token: Option<Credential>,
    message_stream: Option<Credential>,
    #[serde(default)]
    lookup: LookupTimingSection,
    callback: Option<BasicSection>,
}

impl KindSection for PostmarkSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let token = required_credential("server_token", self.server_token)?;
        let stream = self.message_stream.map_or("outbound".into(), |stream| stream.0);
        let header = CredentialHeader { name: "x-postmark-server-token", value: token.clone() };
        let adapter = Postmark { endpoint, message_stream: stream.clone() };
        Ok(BuiltVendor {
            // A lookup searches only one stream.
            identity_parts: vec![url.to_string(), stream],
            secrets: vec![token],
            lookup: Some(self.lookup.with_defaults(DEFAULT_SETTLE, DEFAULT_RETENTION).check()?),
            callback_verifier: callback_verifier(self.callback)?,
            ..HttpApi::new(adapter).authenticated_by(header).into_vendor(&url)
        })
    }
}
