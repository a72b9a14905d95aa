//! The keys of an `smtp` vendor.

use std::{net::IpAddr, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use url::Host;

use super::{
    adapter::Smtp,
    session::{Login, Secret, Server, Tls},
    vendor::SmtpFactory,
};
use crate::{
    formats::{
        config_values::{self, Credential, DurationValue},
        diagnostic::Diagnostic,
    },
    model::Mailbox,
    providers::{
        build::{BuildContext, BuiltVendor, KindSection},
        common::{mail, oauth2::OAuth2Section, sections::required_credential},
    },
};

/// RFC 5321 tells a client to wait this long for the reply to the final dot.
const DEFAULT_REPLY_TIMEOUT: Duration = Duration::from_mins(10);
/// A timeout before the final dot leaves no doubt, so this can allow for slow greetings.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// Mail servers limit each client's connections far more than HTTP APIs do.
const DEFAULT_CONCURRENCY: usize = 8;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SmtpSection {
    host: Option<Credential>,
    port: Option<u16>,
    tls: Option<Tls>,
    username: Option<Credential>,
    password: Option<Credential>,
    oauth2: Option<OAuth2Section>,
    envelope_from: Option<Credential>,
    helo_name: Option<Credential>,
    reply_timeout: Option<DurationValue>,
}

impl KindSection for SmtpSection {
    fn build(self: Box<Self>, context: &mut BuildContext) -> Result<BuiltVendor, Diagnostic> {
        mail::check_default_sender(context)?;
        let host = check_host(&required_credential("host", self.host)?)?;
        let (tls, port) = match (self.tls, self.port) {
            (_, Some(0)) => return Err(Diagnostic::new("port", "must be from 1 to 65535")),
            (Some(tls), Some(port)) => (tls, port),
            (None, Some(465)) | (Some(Tls::Implicit), None) => (Tls::Implicit, 465),
            (None | Some(Tls::Starttls), port) => (Tls::Starttls, port.unwrap_or(587)),
            (Some(Tls::None), None) => (Tls::None, 25),
        };
        let login = check_login(self.username, self.password, self.oauth2)?;
        if tls == Tls::None && login.is_some() && !is_loopback(&host) {
            let text = "is \"none\", so the credentials cross the network unencrypted; use \
                        \"starttls\" or \"implicit\"";
            context.warnings.push(Diagnostic::new("tls", text));
        }
        let envelope_from = self.envelope_from.map(|address| address.0);
        if envelope_from.as_deref().is_some_and(|address| Mailbox::parse(address).is_none()) {
            return Err(Diagnostic::new("envelope_from", mail::ONE_ADDRESS));
        }
        let helo_name = self.helo_name.map_or_else(default_helo_name, |name| name.0);
        if !helo_name.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Diagnostic::new(
                "helo_name",
                "must be a host name, as in app.shop.example",
            ));
        }
        let reply_timeout = config_values::positive_duration(
            "reply_timeout",
            self.reply_timeout,
            DEFAULT_REPLY_TIMEOUT,
        )?;

        let origin = format!("smtp://{host}:{port}");
        let username = login.as_ref().map(|login| login.username.clone());
        let secrets = login.as_ref().map(secrets).unwrap_or_default();
        let adapter = Arc::new(Smtp {
            name: context.name.clone(),
            default_from: context.default_from.clone(),
            envelope_from,
        });
        let server = Arc::new(Server { host, port, tls, helo_name, login, reply_timeout });
        let factory = Box::new(SmtpFactory { adapter: adapter.clone(), server });
        Ok(BuiltVendor {
            identity_parts: [origin.clone()].into_iter().chain(username).collect(),
            secrets,
            reply_timeout,
            default_timeout: DEFAULT_TIMEOUT,
            default_concurrency: DEFAULT_CONCURRENCY,
            ..BuiltVendor::new(adapter, factory, origin)
        })
    }
}

fn check_host(text: &str) -> Result<Host, Diagnostic> {
    if let Ok(IpAddr::V6(address)) = text.parse() {
        return Ok(Host::Ipv6(address));
    }
    Host::parse(text).map_err(|_| {
        Diagnostic::new(
            "host",
            "must be a name or an IP address, with no scheme or port, as in smtp.shop.example",
        )
    })
}

fn is_loopback(host: &Host) -> bool {
    match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    }
}

fn check_login(
    username: Option<Credential>,
    password: Option<Credential>,
    oauth2: Option<OAuth2Section>,
) -> Result<Option<Login>, Diagnostic> {
    let secret = match (password, oauth2) {
        (Some(password), None) => Secret::Password(password.0),
        (None, Some(oauth2)) => Secret::OAuth2(Box::new(oauth2.check()?)),
        (Some(_), Some(_)) => {
            return Err(Diagnostic::new("password", "is not used with `oauth2`; keep one"));
        }
        (None, None) if username.is_none() => return Ok(None),
        (None, None) => {
            return Err(Diagnostic::new("password", "is missing; add it, or an `oauth2` table"));
        }
    };
    Ok(Some(Login { username: required_credential("username", username)?, secret }))
}

/// A server that quotes a bad command would show the password in Base64.
fn secrets(Login { username, secret }: &Login) -> Vec<String> {
    match secret {
        Secret::OAuth2(oauth2) => oauth2.secrets(),
        Secret::Password(password) => vec![
            STANDARD.encode(format!("\0{username}\0{password}")),
            STANDARD.encode(password),
            password.clone(),
        ],
    }
}

/// Many servers refuse a name that has no domain, and take an address in brackets.
fn default_helo_name() -> String {
    let is_full =
        |name: &String| name.contains('.') && name.bytes().all(|byte| byte.is_ascii_graphic());
    whoami::hostname().ok().filter(is_full).unwrap_or("[127.0.0.1]".into())
}
