//! Signs and verifies messages as Standard Webhooks (<https://www.standardwebhooks.com>) specifies.

use std::{str::FromStr, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

pub const HEADERS: [&str; 3] = ["webhook-id", "webhook-timestamp", "webhook-signature"];

/// One of the `signing_secrets` in the config, decoded.
#[derive(Clone)]
pub struct SigningKey(Hmac<Sha256>);

impl FromStr for SigningKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let expected = "must be whsec_ and at least 24 bytes in Base64; try `echo whsec_$(openssl rand -base64 32)`";
        let encoded = text.strip_prefix("whsec_").unwrap_or(text);
        let key = STANDARD.decode(encoded).map_err(|_| expected)?;
        if key.len() < 24 {
            return Err(expected);
        }
        Hmac::new_from_slice(&key).map(Self).map_err(|_| expected)
    }
}

impl SigningKey {
    fn mac(&self, id: &str, timestamp: &str, body: &[u8]) -> Hmac<Sha256> {
        self.0.clone().chain_update(format!("{id}.{timestamp}.")).chain_update(body)
    }
}

/// Returns the three [`HEADERS`], with one signature for each key. With no keys, it returns no
/// headers.
pub fn sign(keys: &[SigningKey], id: &str, body: &[u8]) -> Vec<(&'static str, String)> {
    if keys.is_empty() {
        return Vec::new();
    }
    let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().to_string();
    let signatures = keys.iter().map(|key| {
        format!("v1,{}", STANDARD.encode(key.mac(id, &timestamp, body).finalize().into_bytes()))
    });
    let signatures = signatures.collect::<Vec<_>>().join(" ");
    HEADERS.into_iter().zip([id.to_owned(), timestamp, signatures]).collect()
}

/// Succeeds if any of the message's signatures was made with any of the keys. `header` returns a
/// header's value by its name.
///
/// The timestamp may be of any age. A queue can hold a message for days, and a message that is
/// presented again is only a duplicate.
pub fn verify(
    keys: &[SigningKey],
    header: impl Fn(&str) -> Option<String>,
    body: &[u8],
) -> Result<(), &'static str> {
    let [Some(id), Some(timestamp), Some(signatures)] = HEADERS.map(header) else {
        return Err("it is not signed; add webhook-id, webhook-timestamp and webhook-signature");
    };
    if timestamp.parse::<u64>().is_err() {
        return Err("its webhook-timestamp must be whole seconds since 1970");
    }
    let expected: Vec<_> = keys.iter().map(|key| key.mac(&id, &timestamp, body)).collect();
    for signature in signatures.split(' ') {
        let Some(encoded) = signature.strip_prefix("v1,") else { continue };
        let Ok(signature) = STANDARD.decode(encoded) else { continue };
        // `verify_slice` compares in constant time.
        if expected.iter().any(|mac| mac.clone().verify_slice(&signature).is_ok()) {
            return Ok(());
        }
    }
    Err("its signature fits none of the tenant's `signing_secrets`; check the producer's")
}
