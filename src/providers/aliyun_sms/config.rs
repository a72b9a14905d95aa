//! The keys of an `aliyun-sms` vendor.

use std::time::Duration;

use serde::Deserialize;

use super::{adapter::AliyunSms, signature::AccessKey};
use crate::{
    formats::{
        config_values::{Credential, WebUrl},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::sections::{LookupTimingSection, required_credential},
        http::{Endpoint, HttpApi},
    },
};

const BASE_URL: &str = "https://dysmsapi.aliyuncs.com";
const DEFAULT_SETTLE: Duration = Duration::from_mins(10);
const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AliyunSection {
    base_url: Option<WebUrl>,
    access_key_id: Option<Credential>,
    access_key_secret: Option<Credential>,
    #[serde(default)]
    lookup: LookupTimingSection,
}

impl KindSection for AliyunSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        let endpoint = Endpoint::at_base_url(context, self.base_url, BASE_URL)?;
        let url = endpoint.base.clone();
        let access_key = AccessKey {
            id: required_credential("access_key_id", self.access_key_id)?,
            secret: required_credential("access_key_secret", self.access_key_secret)?,
        };
        Ok(BuiltVendor {
            // No key names the account. The empty part is in the fingerprints that ledgers hold.
            identity_parts: vec![url.to_string(), String::new()],
            secrets: vec![access_key.secret.clone()],
            lookup: Some(self.lookup.with_defaults(DEFAULT_SETTLE, DEFAULT_RETENTION).check()?),
            ..HttpApi::new(AliyunSms { endpoint }).authenticated_by(access_key).into_vendor(&url)
        })
    }
}
