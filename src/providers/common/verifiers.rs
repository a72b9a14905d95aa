//! The usual ways to authenticate a callback.
//!
//! Each verifier takes a list of secrets, so that the old and the new both work during a rotation.
//! Every comparison takes constant time.

use std::time::{Duration, SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{AUTHORIZATION, HeaderName};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use crate::{
    formats::signature::{self, SigningKey},
    providers::callback::{CallbackRequest, OfflineVerifier},
};

/// How far a signed timestamp may be from our clock.
pub const TOLERANCE: Duration = Duration::from_mins(5);

/// Bearer or Basic authentication.
pub struct AuthorizationHeader {
    pub scheme: &'static str,
    pub credentials: Vec<String>,
}

impl OfflineVerifier for AuthorizationHeader {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let header = request.header(AUTHORIZATION.as_str()).unwrap_or_default();
        let Some((scheme, offered)) = header.split_once(' ') else { return false };
        scheme.eq_ignore_ascii_case(self.scheme) && is_one_of(offered.trim(), &self.credentials)
    }
}

/// A header that holds a secret token.
pub struct HeaderToken {
    pub header: HeaderName,
    pub tokens: Vec<String>,
}

impl OfflineVerifier for HeaderToken {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        request.header(self.header.as_str()).is_some_and(|offered| is_one_of(offered, &self.tokens))
    }
}

/// A header that holds the HMAC-SHA256 of the body, in hex or Base64.
pub struct BodyHmac {
    pub header: HeaderName,
    pub secrets: Vec<String>,
}

impl OfflineVerifier for BodyHmac {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let Some(encoded) = request.header(self.header.as_str()) else { return false };
        let encoded = encoded.trim_start_matches("sha256=");
        let Ok(offered) = hex::decode(encoded).or_else(|_| STANDARD.decode(encoded)) else {
            return false;
        };
        is_hmac_of(&offered, request.body, &self.secrets)
    }
}

pub fn hmac_sha256(secret: &str, data: &[u8]) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    mac.chain_update(data).finalize().into_bytes().to_vec()
}

/// Whether `offered` is the HMAC-SHA256 of the data under one of the secrets.
pub fn is_hmac_of(offered: &[u8], data: &[u8], secrets: &[String]) -> bool {
    secrets.iter().any(|secret| bool::from(hmac_sha256(secret, data).ct_eq(offered)))
}

/// A recent Standard Webhooks signature, in the standard's own headers or in Svix's.
pub struct StandardWebhooks {
    pub keys: Vec<SigningKey>,
}

impl OfflineVerifier for StandardWebhooks {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let header = |name: &str| {
            let svix_header = || request.header(&name.replace("webhook-", "svix-"));
            request.header(name).or_else(svix_header).map(str::to_owned)
        };
        header("webhook-timestamp").is_some_and(|timestamp| is_recent(&timestamp, TOLERANCE))
            && signature::verify(&self.keys, header, request.body).is_ok()
    }
}

/// Whether a time in seconds since 1970 is within `tolerance` of our clock.
pub fn is_recent(timestamp: &str, tolerance: Duration) -> bool {
    let Ok(signed_at) = timestamp.parse::<u64>() else { return false };
    let Ok(now) = SystemTime::UNIX_EPOCH.elapsed() else { return false };
    now.as_secs().abs_diff(signed_at) <= tolerance.as_secs()
}

fn is_one_of(offered: &str, secrets: &[String]) -> bool {
    secrets.iter().any(|secret| bool::from(offered.as_bytes().ct_eq(secret.as_bytes())))
}
