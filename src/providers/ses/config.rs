//! The keys of a `ses` vendor.

use aws_credential_types::Credentials as AwsCredentials;
use serde::Deserialize;

use super::{adapter::Ses, signature::Signer, sns::SnsVerifier};
use crate::{
    formats::{
        config_values::{self, Credential, Credentials, WebUrl, required},
        diagnostic::Diagnostic,
    },
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        callback::CallbackVerifier,
        common::{
            mail,
            sections::{VerifierSection, callback_verifier, required_credential},
        },
        http::{Endpoint, HttpApi},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SesSection {
    base_url: Option<WebUrl>,
    region: Option<Credential>,
    access_key_id: Option<Credential>,
    secret_access_key: Option<Credential>,
    session_token: Option<Credential>,
    configuration_set: Option<Credential>,
    callback: Option<SnsSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SnsSection {
    topic_arn: Option<Credentials>,
    /// Where a stand-in for SNS serves its certificate and confirms subscriptions.
    sns_url: Option<WebUrl>,
}

impl KindSection for SesSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        mail::check_default_sender(context)?;
        let region = required_credential("region", self.region)?;
        if !is_region(&region) {
            return Err(Diagnostic::new("region", "must be an AWS region, as in eu-west-1"));
        }
        let usual_url = format!("https://{}", aws_host("email", &region));
        let endpoint = Endpoint::at_base_url(context, self.base_url, &usual_url)?;
        let url = endpoint.base.clone();

        let session_token = self.session_token.map(|token| token.0);
        let keys = match (self.access_key_id, self.secret_access_key, &session_token) {
            (None, None, None) => None,
            (id, secret, _) => Some(AwsCredentials::new(
                required_credential("access_key_id", id)?,
                required_credential("secret_access_key", secret)?,
                session_token.clone(),
                None,
                "didsend",
            )),
        };
        let secret = keys.as_ref().map(|keys| keys.secret_access_key().to_owned());
        let configuration_set = self.configuration_set.map(|name| name.0);
        if self.callback.is_some() && configuration_set.is_none() {
            let text = "is missing. SES puts didsend's idempotency key in its events only through \
                        a configuration set, so without one a lost reply may stay UNKNOWN";
            context.warnings.push(Diagnostic::new("configuration_set", text));
        }
        Ok(BuiltVendor {
            identity_parts: vec![url.to_string()],
            secrets: secret.into_iter().chain(session_token).collect(),
            callback_verifier: callback_verifier(self.callback)?,
            callback_has_key: configuration_set.is_some(),
            ..HttpApi::new(Ses { endpoint, configuration_set })
                .authenticated_by(Signer::new(region, keys))
                .into_vendor(&url)
        })
    }
}

impl VerifierSection for SnsSection {
    fn verifier(self) -> Result<Box<dyn CallbackVerifier>, Diagnostic> {
        let with_host = |arn: String| match arn.split(':').collect::<Vec<_>>()[..] {
            ["arn", _, "sns", region, _, _] if is_region(region) => {
                let host = aws_host("sns", region);
                Ok((arn, host))
            }
            _ => Err(Diagnostic::new(
                "topic_arn",
                "must be an SNS topic's ARN, as in arn:aws:sns:eu-west-1:123456789012:ses-events",
            )),
        };
        let topics = required("topic_arn", self.topic_arn)?.0.into_iter().map(with_host);
        let stand_in = self.sns_url.map(|url| config_values::base_url("sns_url", url.0));
        Ok(Box::new(SnsVerifier::new(topics.collect::<Result<_, _>>()?, stand_in.transpose()?)))
    }
}

fn is_region(text: &str) -> bool {
    text.contains('-')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

fn aws_host(service: &str, region: &str) -> String {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    format!("{service}.{region}.{domain}")
}
