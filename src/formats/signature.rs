//! Standard Webhooks signatures, for what we receive and what we send.

use std::{str::FromStr, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub const HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];

#[derive(Clone)]
pub struct Secret(Hmac<Sha256>);

impl FromStr for Secret {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = STANDARD.decode(text.strip_prefix("whsec_").unwrap_or(text)).ok();
        let mac = key.filter(|key| key.len() >= 24).and_then(|key| Hmac::new_from_slice(&key).ok());
        mac.map(Self).ok_or(
            "must be whsec_ and at least 24 bytes in Base64; try `echo whsec_$(openssl rand -base64 32)`",
        )
    }
}

impl Secret {
    fn mac(&self, id: &str, timestamp: &str, body: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body)
    }
}

/// The three headers, with a signature under each secret. With no secret, there are none.
pub fn sign(secrets: &[Secret], id: &str, body: &[u8]) -> Vec<(&'static str, String)> {
    if secrets.is_empty() {
        return Vec::new();
    }
    let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
    let signatures = secrets.iter().map(|secret| {
        format!("v1,{}", STANDARD.encode(secret.mac(id, &timestamp, body).finalize().into_bytes()))
    });
    let signatures = signatures.collect::<Vec<_>>().join(" ");
    HEADERS.into_iter().zip([id.to_owned(), timestamp, signatures]).collect()
}

/// The timestamp may be of any age: a queue can hold a message for days, and a replay is only a
/// duplicate.
pub fn verify(
    secrets: &[Secret],
    header: impl Fn(&str) -> Option<String>,
    body: &[u8],
) -> Result<(), &'static str> {
    let [Some(id), Some(timestamp), Some(signatures)] = HEADERS.map(header) else {
        return Err("it is not signed; add webhook-id, webhook-timestamp and webhook-signature");
    };
    if timestamp.parse::<u64>().is_err() {
        return Err("its webhook-timestamp must be whole seconds since 1970");
    }
    let offered =
        signatures.split(' ').filter_map(|it| STANDARD.decode(it.strip_prefix("v1,")?).ok());
    let macs: Vec<_> = secrets.iter().map(|secret| secret.mac(&id, &timestamp, body)).collect();
    let mut matches =
        offered.map(|it| macs.iter().any(|mac| mac.clone().verify_slice(&it).is_ok()));
    let wrong = "its signature fits none of the tenant's `signing_secrets`; check the producer's";
    matches.any(|fits| fits).then_some(()).ok_or(wrong)
}
