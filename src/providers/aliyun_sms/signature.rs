//! Signs a request with an access key, by Alibaba's signature method V3.

use std::{collections::BTreeMap, future::ready};

use anyhow::Context;
use futures_util::future::BoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::{Position, Url};

use crate::providers::{
    common::field::{IN_URL, field_text},
    http::{Authenticator, with_header},
    transport::{Request, Transport},
};

/// The header that names the operation, such as `SendSms`.
pub const ACTION_HEADER: &str = "x-acs-action";

pub struct AccessKey {
    pub id: String,
    pub secret: String,
}

impl AccessKey {
    /// The request must have its action header, and a query from [`canonical_query`].
    fn add_signature(&self, request: Request) -> Option<Request> {
        let action = request.headers().get(ACTION_HEADER)?.to_str().ok()?;
        let headers = BTreeMap::from([
            (ACTION_HEADER, action.to_owned()),
            ("x-acs-version", "2017-05-25".into()),
            ("x-acs-date", format!("{:.0}", Timestamp::now())),
            ("x-acs-signature-nonce", uuid::Uuid::new_v4().simple().to_string()),
        ]);
        let headers = sign(request.url(), headers, &self.id, &self.secret)?;
        headers.iter().try_fold(request, |request, (name, value)| with_header(request, name, value))
    }
}

impl Authenticator for AccessKey {
    fn authenticate<'a>(
        &'a self,
        request: Request,
        _: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>> {
        Box::pin(ready(self.add_signature(request).context("the request could not be signed")))
    }
}

/// The query in the one form that the signature takes: sorted by name, and fully escaped.
pub fn canonical_query(parameters: &Value) -> Option<String> {
    let escape = |text: &str| utf8_percent_encode(text, IN_URL).to_string();
    let pairs = parameters.as_object()?.iter().filter(|(_, value)| !value.is_null());
    let pairs = pairs.map(|(name, value)| {
        format!("{}={}", escape(name), escape(&field_text(Some(value.clone()))))
    });
    Some(pairs.collect::<Vec<_>>().join("&"))
}

/// Adds the signature to the headers of a POST that has no body.
fn sign(
    url: &Url,
    mut headers: BTreeMap<&'static str, String>,
    id: &str,
    secret: &str,
) -> Option<BTreeMap<&'static str, String>> {
    const METHOD: &str = "ACS3-HMAC-SHA256";
    let digest = |text: &str| hex::encode(Sha256::digest(text));
    headers.insert("host", url[Position::BeforeHost..Position::AfterPort].into());
    headers.insert("x-acs-content-sha256", digest(""));
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let names = headers.keys().copied().collect::<Vec<_>>().join(";");
    let canonical = ["POST", url.path(), url.query()?, &lines, &names, &digest("")].join("\n");
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
    let signature = hex::encode(
        mac.chain_update(format!("{METHOD}\n{}", digest(&canonical))).finalize().into_bytes(),
    );
    headers.insert(
        "authorization",
        format!("{METHOD} Credential={id},SignedHeaders={names},Signature={signature}"),
    );
    // The transport writes the Host header from the URL.
    headers.remove("host");
    Some(headers)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The figures are the sample that Alibaba publishes.
    #[test]
    fn alibabas_published_request_gets_its_published_signature() {
        let image = "win2019_1809_x64_dtc_zh-cn_40G_alibase_20230811.vhd";
        let query =
            canonical_query(&json!({ "RegionId": "cn-shanghai", "ImageId": image })).unwrap();
        let url = format!("https://ecs.cn-shanghai.aliyuncs.com/?{query}").parse().unwrap();
        let headers = BTreeMap::from([
            ("x-acs-action", "RunInstances".into()),
            ("x-acs-version", "2014-05-26".into()),
            ("x-acs-date", "2023-10-26T10:22:32Z".into()),
            ("x-acs-signature-nonce", "3156853299f313e23d1673dc12e1703d".into()),
        ]);

        let signed = sign(&url, headers, "id", "YourAccessKeySecret").unwrap();

        let signature = signed["authorization"].rsplit('=').next();
        assert_eq!(
            signature,
            Some("06563a9e1b43f5dfe96b81484da74bceab24a1d853912eee15083a6f0f3283c0")
        );
    }
}
