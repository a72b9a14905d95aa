//! Checks Twilio's signature on a callback, and whether Twilio can reach our callback URL at all.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use url::{Host, Position, Url};

use crate::{
    formats::diagnostic::Diagnostic,
    providers::callback::{CallbackRequest, OfflineVerifier},
};

/// Twilio's connection overrides, which go in the callback URL's fragment: retry five times, after
/// any failure. Twilio gives up after 15 s in all, so one read may take only 5 s of that.
pub const CALLBACK_RETRIES: &str = "#rc=5&rp=all&rt=5000";
/// The endings of names that only a private network can resolve.
const PRIVATE_DOMAINS: [&str; 7] =
    [".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc"];

/// Twilio signs the URL that we gave it, followed by the form's sorted fields, with HMAC-SHA1.
pub struct TwilioSignature {
    /// There are several while one token replaces another.
    pub auth_tokens: Vec<String>,
    pub url: Url,
}

impl OfflineVerifier for TwilioSignature {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let Some(encoded) = request.header("x-twilio-signature") else { return false };
        let Ok(offered) = STANDARD.decode(encoded) else { return false };
        let fields: BTreeSet<_> = request.form().collect();
        let form: String = fields.iter().flat_map(|(name, value)| [&**name, value]).collect();
        let urls = self.signed_urls(request.query);
        self.auth_tokens.iter().any(|token| {
            let Ok(mac) = Hmac::<Sha1>::new_from_slice(token.as_bytes()) else { return false };
            urls.iter().any(|url| {
                mac.clone().chain_update(url).chain_update(&form).verify_slice(&offered).is_ok()
            })
        })
    }
}

impl TwilioSignature {
    /// Each spelling of our URL that Twilio may have signed.
    fn signed_urls(&self, query: Option<&str>) -> Vec<String> {
        let Some(port) = self.url.port_or_known_default() else { return Vec::new() };
        let host = &self.url[..Position::AfterHost];
        let path = self.url.path();
        let query = query.map(|query| format!("?{query}")).unwrap_or_default();
        let mut urls = Vec::new();
        // Twilio signs the URL sometimes with its port and sometimes without.
        for port in [String::new(), format!(":{port}")] {
            // Twilio is reported to leave the fragment out. We accept it with the fragment too,
            // because we would refuse every callback if that report were wrong.
            for fragment in ["", CALLBACK_RETRIES] {
                urls.push(format!("{host}{port}{path}{query}{fragment}"));
            }
        }
        urls
    }
}

/// Refuses a callback URL that Twilio would refuse, and warns of one that Twilio cannot reach.
pub fn check_callback_url(
    callback_url: Option<&Url>,
    base_url: &Url,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(), Diagnostic> {
    let Some(url) = callback_url else {
        let text =
            "with no `public_url`, Twilio cannot call back, so every lost reply needs a person";
        warnings.push(Diagnostic::new("kind", text));
        return Ok(());
    };
    let host = url.host_str().unwrap_or_default();
    if host.contains('_') {
        let text = "Twilio refuses a `_` in the host of `public_url`; use another host";
        return Err(Diagnostic::new("kind", text));
    }
    // A private `base_url` means a mock, which can reach a private callback URL.
    if is_private(url) && !is_private(base_url) {
        let text = format!(
            "Twilio cannot reach `public_url`, because {host} is not on the internet. Twilio may \
             refuse every message, and no callback can resolve a lost reply; use a public host or \
             a tunnel"
        );
        warnings.push(Diagnostic::new("kind", text));
    }
    Ok(())
}

fn is_private(url: &Url) -> bool {
    let is_private_v4 = |ip: std::net::Ipv4Addr| {
        let is_carrier_nat = matches!(ip.octets(), [100, 64..128, ..]);
        ip.is_loopback()
            || ip.is_private()
            || ip.is_link_local()
            || ip.is_unspecified()
            || is_carrier_nat
    };
    match url.host() {
        Some(Host::Ipv4(ip)) => is_private_v4(ip),
        Some(Host::Ipv6(ip)) => {
            ip.to_ipv4_mapped().is_some_and(is_private_v4)
                || ip.is_loopback()
                || ip.is_unspecified()
                || ip.is_unique_local()
                || ip.is_unicast_link_local()
        }
        Some(Host::Domain(name)) => {
            let name = name.trim_end_matches('.');
            !name.contains('.') || PRIVATE_DOMAINS.iter().any(|ending| name.ends_with(ending))
        }
        None => true,
    }
}

#[cfg(test)]
mod tests {
    use reqwest::header::HeaderMap;

    use super::*;

    /// The figures are the sample that Twilio publishes.
    #[test]
    fn twilios_published_signatures_are_accepted_and_no_changed_request_is() {
        let url = "https://mycompany.com/myapp.php".parse().unwrap();
        let verifier = TwilioSignature { auth_tokens: vec!["12345".into()], url };
        let form = "To=%2B18005551212&From=%2B14158675309&Digits=1234&Caller=%2B14158675309&CallSid=CA1234567890ABCDE";
        let accepts = |signature: &str, query, body: &str| {
            let headers = HeaderMap::from_iter([(
                "x-twilio-signature".parse().unwrap(),
                signature.parse().unwrap(),
            )]);
            verifier.is_genuine(&CallbackRequest {
                headers: &headers,
                query: Some(query),
                body: body.as_bytes(),
            })
        };

        for signature in ["RSOYDt4T1cUTdK1PDd93/VVr8B8=", "kvajT1Ptam85bY51eRf/AJRuM3w="] {
            assert!(accepts(signature, "foo=1&bar=2", form));
            assert!(!accepts(signature, "foo=1&bar=3", form));
            assert!(!accepts(signature, "foo=1&bar=2", &form.replace("=1234", "=1235")));
        }
    }
}
