//! A `twilio` vendor: its two kinds of credential, and whether Twilio can reach our callback.

use url::{Host, Url};

use super::{
    kinds::{Built, credential},
    vendor::Section,
};
use crate::{
    formats::diagnostic::Remark,
    model::VendorName,
    providers::{Lock, twilio, twilio::Twilio},
};

/// The endings of names that only a private network can resolve.
const PRIVATE_DOMAINS: [&str; 7] =
    [".localhost", ".local", ".localdomain", ".internal", ".lan", ".home.arpa", ".svc"];

impl Section {
    pub(super) fn twilio(
        &mut self,
        name: &VendorName,
        callback_url: Option<Url>,
        warnings: &mut Vec<Remark>,
    ) -> Result<Built, Remark> {
        let (endpoint, url) = self.endpoint(name, twilio::BASE_URL)?;
        let account_sid = credential("account_sid", &mut self.account_sid)?;
        if !twilio::is_sid(&account_sid, "AC") {
            let text = "must be the account's SID: AC and 32 hex digits. An API key's SID goes in \
                        `api_key_sid`";
            return Err(Remark::new("account_sid", text));
        }
        let auth_tokens = self.auth_token.take().map(|tokens| tokens.0).unwrap_or_default();
        let (username, password) = match (self.twilio_api_key()?, auth_tokens.first()) {
            (Some(api_key), _) => api_key,
            (None, Some(token)) => (account_sid.clone(), token.clone()),
            (None, None) => return Err(Remark::new("auth_token", "is missing; add it")),
        };
        check_callback_url(callback_url.as_ref(), &url, warnings)?;
        if auth_tokens.is_empty() {
            let text = "is missing, so Twilio's callbacks cannot be checked and none is asked for; \
                        add it, or every lost reply needs a person";
            warnings.push(Remark::new("auth_token", text));
        }

        let callback_url = callback_url.filter(|_| !auth_tokens.is_empty());
        let lock = callback_url.as_ref().map(|url| {
            let lock =
                |token: &String| Lock::Twilio { auth_token: token.clone(), url: url.clone() };
            Lock::AnyOf(auth_tokens.iter().map(lock).collect())
        });
        let adapter = Twilio {
            endpoint,
            account_sid: account_sid.clone(),
            username,
            password: password.clone(),
            callback_url,
        };
        let mut built = Built { lock, ..Built::named(adapter, &url, &account_sid, password) };
        built.secrets.extend(auth_tokens);
        Ok(built)
    }

    /// Its SID and its secret.
    fn twilio_api_key(&mut self) -> Result<Option<(String, String)>, Remark> {
        if self.api_key_sid.is_none() && self.api_key_secret.is_none() {
            return Ok(None);
        }
        let sid = credential("api_key_sid", &mut self.api_key_sid)?;
        if !twilio::is_sid(&sid, "SK") {
            return Err(Remark::new(
                "api_key_sid",
                "must be an API key's SID: SK and 32 hex digits",
            ));
        }
        Ok(Some((sid, credential("api_key_secret", &mut self.api_key_secret)?)))
    }
}

fn check_callback_url(
    callback_url: Option<&Url>,
    base_url: &Url,
    warnings: &mut Vec<Remark>,
) -> Result<(), Remark> {
    let Some(url) = callback_url else {
        let text =
            "with no `public_url`, Twilio cannot call back, so every lost reply needs a person";
        warnings.push(Remark::new("kind", text));
        return Ok(());
    };
    let host = url.host_str().unwrap_or_default();
    if host.contains('_') {
        let text = "Twilio refuses a `_` in the host of `public_url`; use another host";
        return Err(Remark::new("kind", text));
    }
    // A mock on the same network can reach it.
    if is_private(url) && !is_private(base_url) {
        let text = format!(
            "Twilio cannot reach `public_url`, because {host} is not on the internet. It may refuse \
             every message, and no callback can settle a lost reply; use a public host or a tunnel"
        );
        warnings.push(Remark::new("kind", text));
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
