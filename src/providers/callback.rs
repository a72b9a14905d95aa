//! Tells a vendor's callback from a forgery. Every comparison takes constant time.

use std::{borrow::Cow, collections::BTreeSet, time::SystemTime};

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName};
use serde_json::Value;
use sha1::Sha1;
use sha2::Sha256;
use subtle::ConstantTimeEq;
use url::{Position, Url};

use super::{endpoint::basic, twilio::CALLBACK_RETRIES};
use crate::formats::{json, signature, signature::Secret};

/// How far a Standard Webhooks timestamp may be from our clock, in seconds.
const TOLERANCE: u64 = 300;
/// Any more are not read, and so fail a signature.
const FORM_FIELDS: usize = 1000;

pub struct Incoming<'a> {
    pub headers: &'a HeaderMap,
    pub query: Option<&'a str>,
    pub body: &'a [u8],
}

impl Incoming<'_> {
    /// A form or JSON. Null if it is neither.
    pub fn fields(&self) -> Value {
        let kind = self.header(CONTENT_TYPE.as_str()).unwrap_or_default().to_ascii_lowercase();
        match json::parse(self.body, json::VALUE_LIMIT) {
            Err(_) if kind.starts_with("application/x-www-form-urlencoded") => {
                self.form().collect()
            }
            json => json.unwrap_or_default(),
        }
    }

    fn form(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        form_urlencoded::parse(self.body).take(FORM_FIELDS)
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

pub enum Lock {
    Authorization {
        scheme: &'static str,
        credentials: String,
    },
    Token {
        header: HeaderName,
        token: String,
    },
    /// HMAC-SHA256 of the body.
    BodyHmac {
        header: HeaderName,
        secret: String,
    },
    /// Standard Webhooks, under its own headers or Svix's.
    Signed(Vec<Secret>),
    /// HMAC-SHA1 of the URL that the vendor was given, and of the form.
    Twilio {
        auth_token: String,
        url: Url,
    },
    /// One for each credential, so that the old and the new both work during a rotation.
    AnyOf(Vec<Lock>),
}

impl Lock {
    pub fn bearer(credentials: String) -> Self {
        Self::Authorization { scheme: "Bearer", credentials }
    }

    pub fn basic(username: &str, password: &str) -> Self {
        Self::Authorization { scheme: "Basic", credentials: basic(username, password) }
    }

    pub fn admits(&self, incoming: &Incoming) -> bool {
        self.judge(incoming).unwrap_or(false)
    }

    /// `None` if something that it must have is missing.
    fn judge(&self, incoming: &Incoming) -> Option<bool> {
        let same = |one: &str, other: &str| bool::from(one.as_bytes().ct_eq(other.as_bytes()));
        Some(match self {
            Self::Authorization { scheme, credentials } => {
                let (named, offered) = incoming.header(AUTHORIZATION.as_str())?.split_once(' ')?;
                named.eq_ignore_ascii_case(scheme) && same(offered.trim(), credentials)
            }
            Self::Token { header, token } => same(incoming.header(header.as_str())?, token),
            Self::BodyHmac { header, secret } => {
                let offered = incoming.header(header.as_str())?.trim_start_matches("sha256=");
                let offered =
                    hex::decode(offered).ok().or_else(|| STANDARD.decode(offered).ok())?;
                let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).ok()?;
                mac.chain_update(incoming.body).verify_slice(&offered).is_ok()
            }
            Self::Signed(secrets) => {
                let header = |name: &str| {
                    let svix = || incoming.header(&name.replace("webhook-", "svix-"));
                    incoming.header(name).or_else(svix).map(str::to_owned)
                };
                let signed_at: u64 = header("webhook-timestamp")?.parse().ok()?;
                let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
                now.abs_diff(signed_at) <= TOLERANCE
                    && signature::verify(secrets, header, incoming.body).is_ok()
            }
            Self::Twilio { auth_token, url } => {
                let offered = STANDARD.decode(incoming.header("x-twilio-signature")?).ok()?;
                let form: BTreeSet<_> = incoming.form().collect();
                let form: String = form.iter().flat_map(|(name, value)| [&**name, value]).collect();
                let query = incoming.query.map(|query| format!("?{query}")).unwrap_or_default();
                let mac = Hmac::<Sha1>::new_from_slice(auth_token.as_bytes()).ok()?;
                // Twilio signs the URL sometimes with its port and sometimes without.
                let ports = [String::new(), format!(":{}", url.port_or_known_default()?)];
                // It is reported to leave the fragment out. If it did not, we would lose them all.
                let fragments = ["", CALLBACK_RETRIES];
                let (host, path) = (&url[..Position::AfterHost], url.path());
                ports.iter().any(|port| {
                    fragments.iter().any(|fragment| {
                        let signed = format!("{host}{port}{path}{query}{fragment}{form}");
                        mac.clone().chain_update(signed).verify_slice(&offered).is_ok()
                    })
                })
            }
            Self::AnyOf(locks) => locks.iter().any(|lock| lock.admits(incoming)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The figures are the sample that Twilio publishes.
    #[test]
    fn twilios_published_signatures_are_admitted_and_no_changed_request_is() {
        let url = "https://mycompany.com/myapp.php".parse().unwrap();
        let lock = Lock::Twilio { auth_token: "12345".into(), url };
        let form = "To=%2B18005551212&From=%2B14158675309&Digits=1234&Caller=%2B14158675309&CallSid=CA1234567890ABCDE";
        let admits = |signature: &str, query, body: &str| {
            let headers = HeaderMap::from_iter([(
                "x-twilio-signature".parse().unwrap(),
                signature.parse().unwrap(),
            )]);
            lock.admits(&Incoming { headers: &headers, query: Some(query), body: body.as_bytes() })
        };

        for signature in ["RSOYDt4T1cUTdK1PDd93/VVr8B8=", "kvajT1Ptam85bY51eRf/AJRuM3w="] {
            assert!(admits(signature, "foo=1&bar=2", form));
            assert!(!admits(signature, "foo=1&bar=3", form));
            assert!(!admits(signature, "foo=1&bar=2", &form.replace("=1234", "=1235")));
        }
    }
}
