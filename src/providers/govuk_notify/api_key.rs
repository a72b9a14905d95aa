//! Notify's API key, which signs a JSON Web Token for each request.

use std::{future::ready, str::FromStr, time::SystemTime};

use anyhow::Context;
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use futures_util::future::BoxFuture;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;
use uuid::Uuid;

use crate::providers::{
    http::{Authenticator, with_header},
    transport::{Request, Transport},
};

const UUID_LENGTH: usize = 36;

/// Notify shows a key as `{name}-{service}-{secret}`, where the last two are UUIDs.
pub struct ApiKey {
    pub service: String,
    pub secret: String,
}

impl FromStr for ApiKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let uuid_at = |from_end: usize| {
            let start = text.len().checked_sub(from_end)?;
            text.get(start..start + UUID_LENGTH).filter(|part| is_uuid(part)).map(str::to_owned)
        };
        let error = "must be the whole key as Notify shows it: a name and two UUIDs";
        let service = uuid_at(2 * UUID_LENGTH + 1).ok_or(error)?;
        let secret = uuid_at(UUID_LENGTH).ok_or(error)?;
        Ok(Self { service, secret })
    }
}

impl ApiKey {
    /// A token is valid for only 30 s, so each request gets a new one.
    fn add_token(&self, request: Request) -> Option<Request> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
        let header = json!({ "typ": "JWT", "alg": "HS256" });
        let claims = json!({ "iss": self.service, "iat": now });
        let signed =
            [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let mac = Hmac::<Sha256>::new_from_slice(self.secret.as_bytes()).ok()?;
        let signature = URL_SAFE_NO_PAD.encode(mac.chain_update(&signed).finalize().into_bytes());
        with_header(request, "authorization", &format!("Bearer {signed}.{signature}"))
    }
}

impl Authenticator for ApiKey {
    fn authenticate<'a>(
        &'a self,
        request: Request,
        _: &'a Transport,
    ) -> BoxFuture<'a, anyhow::Result<Request>> {
        Box::pin(ready(self.add_token(request).context("no token could be made from `api_key`")))
    }
}

/// Whether the text is a UUID with its hyphens, as Notify writes every ID.
pub fn is_uuid(text: &str) -> bool {
    text.len() == UUID_LENGTH && Uuid::try_parse(text).is_ok()
}
