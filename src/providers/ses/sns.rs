//! Checks that a post is from one of our SNS topics, and confirms a subscription to it.
//!
//! Any AWS customer can have SNS sign a message, so a signature alone proves nothing: the topic must
//! be ours. The message names the certificate that checks it, so that must be on Amazon's own host.

use std::{
    collections::HashMap,
    sync::{Mutex, OnceLock, PoisonError},
    time::Duration,
};

use aws_lc_rs::signature::{
    RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::future::BoxFuture;
use reqwest::Method;
use serde_json::Value;
use tokio::{sync::Semaphore, time::Instant};
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};
use url::Url;
use webpki::EndEntityCert;

use crate::providers::{
    callback::{Authenticity, CallbackRequest, CallbackVerifier},
    transport::{Exchange, HttpReply, Network, Request, Transport, TransportSettings},
};

const NOTIFICATION_FIELDS: &[&str] =
    &["Message", "MessageId", "Subject", "Timestamp", "TopicArn", "Type"];
const CONFIRMATION_FIELDS: &[&str] =
    &["Message", "MessageId", "SubscribeURL", "Timestamp", "Token", "TopicArn", "Type"];
/// SNS waits 15 s for our answer.
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// Amazon uses very few certificates at a time.
const MAX_CERTIFICATES: usize = 32;
/// Anyone can post a message that names an unknown certificate, so only a few are fetched at once.
const MAX_FETCHES: usize = 4;

pub struct SnsVerifier {
    /// The host of SNS in each topic's region, by the topic's ARN.
    topics: HashMap<String, String>,
    /// Takes the place of that host, when the config is for a mock.
    stand_in: Option<Url>,
    /// The public key in each certificate that has been fetched, by its URL.
    keys: Mutex<HashMap<Url, Vec<u8>>>,
    fetches: Semaphore,
    transport: OnceLock<Transport>,
}

/// The means to make a request to SNS.
#[derive(Clone, Copy)]
struct Client<'a> {
    network: &'a dyn Network,
    settings: &'a TransportSettings,
}

impl CallbackVerifier for SnsVerifier {
    fn verify<'a>(
        &'a self,
        request: &'a CallbackRequest<'a>,
        network: &'a dyn Network,
        settings: &'a TransportSettings,
    ) -> BoxFuture<'a, Authenticity> {
        Box::pin(async move {
            let checked = self.check(&request.fields(), Client { network, settings }).await;
            checked.err().unwrap_or(Authenticity::Genuine)
        })
    }
}

impl SnsVerifier {
    pub fn new(topics: HashMap<String, String>, stand_in: Option<Url>) -> Self {
        let fetches = Semaphore::new(MAX_FETCHES);
        Self { topics, stand_in, keys: Mutex::default(), fetches, transport: OnceLock::new() }
    }

    async fn check(&self, post: &Value, client: Client<'_>) -> Result<(), Authenticity> {
        const FORGED: Authenticity = Authenticity::Forged;
        let text = |name: &str| post[name].as_str().ok_or(FORGED);
        let host = self.topics.get(text("TopicArn")?).ok_or(FORGED)?;
        let certificate_url =
            url_at(host, text("SigningCertURL")?).filter(is_certificate_url).ok_or(FORGED)?;
        let fields = match text("Type")? {
            "Notification" => NOTIFICATION_FIELDS,
            "SubscriptionConfirmation" | "UnsubscribeConfirmation" => CONFIRMATION_FIELDS,
            _ => return Err(FORGED),
        };
        let algorithm = match text("SignatureVersion")? {
            "1" => &RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            "2" => &RSA_PKCS1_2048_8192_SHA256,
            _ => return Err(FORGED),
        };
        let signature = STANDARD.decode(text("Signature")?).map_err(|_| FORGED)?;
        let signed: String = fields
            .iter()
            .filter_map(|name| Some(format!("{name}\n{}\n", text(name).ok()?)))
            .collect();
        let key = self.public_key(certificate_url, client).await?;
        UnparsedPublicKey::new(algorithm, key)
            .verify(signed.as_bytes(), &signature)
            .map_err(|_| FORGED)?;

        if text("Type")? == "SubscriptionConfirmation" {
            let url = url_at(host, text("SubscribeURL")?).ok_or(FORGED)?;
            if !self.get(&url, client).await?.is_success() {
                return Err(Authenticity::Unchecked);
            }
            tracing::info!(topic = text("TopicArn")?, "confirmed the subscription to an SNS topic");
        }
        Ok(())
    }

    async fn public_key(&self, url: Url, client: Client<'_>) -> Result<Vec<u8>, Authenticity> {
        let keys = || self.keys.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = || keys().get(&url).cloned();
        if let Some(key) = cached() {
            return Ok(key);
        }
        let turn = tokio::time::timeout(FETCH_TIMEOUT, self.fetches.acquire()).await;
        let _turn = turn.map_err(|_| Authenticity::Unchecked)?;
        if let Some(key) = cached() {
            return Ok(key);
        }
        let reply = self.get(&url, client).await?;
        let key = match reply.status {
            200 => key_in_certificate(&reply.body).ok_or(Authenticity::Unchecked)?,
            403 | 404 => return Err(Authenticity::Forged),
            _ => return Err(Authenticity::Unchecked),
        };
        let mut keys = keys();
        if keys.len() >= MAX_CERTIFICATES {
            keys.clear();
        }
        keys.insert(url.clone(), key.clone());
        Ok(key)
    }

    async fn get(&self, url: &Url, client: Client<'_>) -> Result<HttpReply, Authenticity> {
        let mut target = self.stand_in.clone().unwrap_or_else(|| url.clone());
        target.set_path(url.path());
        target.set_query(url.query());
        let transport = match self.transport.get() {
            Some(transport) => transport,
            None => {
                let new = client.network.transport(client.settings.clone());
                let new = new.map_err(|_| Authenticity::Unchecked)?;
                self.transport.get_or_init(|| new)
            }
        };
        match transport
            .exchange(Request::new(Method::GET, target), Instant::now() + FETCH_TIMEOUT)
            .await
        {
            Exchange::Replied(reply) => Ok(reply),
            Exchange::NotConnected { .. } | Exchange::Broken { .. } => Err(Authenticity::Unchecked),
        }
    }
}

/// The URL, if it is HTTPS at exactly this host.
fn url_at(host: &str, url: &str) -> Option<Url> {
    if url.starts_with(&format!("https://{host}/")) { url.parse().ok() } else { None }
}

/// Some of SNS's other URLs answer with text that the caller chose, which could be a certificate.
fn is_certificate_url(url: &Url) -> bool {
    let name = url
        .path()
        .strip_prefix("/SimpleNotificationService-")
        .and_then(|rest| rest.strip_suffix(".pem"));
    url.query().is_none()
        && name.is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

/// The certificate is trusted because it came from Amazon's host over TLS.
fn key_in_certificate(pem: &[u8]) -> Option<Vec<u8>> {
    let der = CertificateDer::from_pem_slice(pem).ok()?;
    Some(EndEntityCert::try_from(&der).ok()?.subject_public_key_info().to_vec())
}
