//! The keys of a `govuk-notify` vendor.

use std::time::Duration;

use serde::Deserialize;

use super::{
    adapter::GovukNotify,
    api_key::{ApiKey, is_uuid},
};
use crate::{
    formats::{
        config_values::{Credential, WebUrl},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::sections::{
            BearerSection, LookupTimingSection, callback_verifier, required_credential,
        },
        http::{Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://api.notifications.service.gov.uk";
const DEFAULT_SETTLE: Duration = Duration::from_mins(2);
const DEFAULT_RETENTION: Duration = Duration::from_hours(7 * 24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NotifySection {
    base_url: Option<WebUrl>,
    api_key: Option<Credential>,
    #[serde(default)]
    lookup: LookupTimingSection,
    callback: Option<BearerSection>,
}

impl KindSection for NotifySection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        if !endpoint.default_from.as_deref().is_none_or(is_uuid) {
            let text = "must be the ID of a text message sender in Notify, which is a UUID";
            return Err(Diagnostic::new("from", text));
        }
        let api_key = required_credential("api_key", self.api_key)?;
        let api_key: ApiKey = api_key.parse().map_err(|text| Diagnostic::new("api_key", text))?;
        Ok(BuiltVendor {
            // A lookup searches only one service.
            identity_parts: vec![url.to_string(), api_key.service.clone()],
            secrets: vec![api_key.secret.clone()],
            lookup: Some(self.lookup.with_defaults(DEFAULT_SETTLE, DEFAULT_RETENTION).check()?),
            callback_verifier: callback_verifier(self.callback)?,
            ..HttpApi::new(GovukNotify { endpoint }).authenticated_by(api_key).into_vendor(&url)
        })
    }
}
