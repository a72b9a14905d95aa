//! The keys of a STOMP source.

use std::{sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use tokio_rustls::rustls::pki_types::CertificateDer;
use url::Url;

use crate::{
    formats::{
        config_values::{self, Credentials, DurationValue, Text},
        diagnostic::Diagnostic,
        tls,
    },
    sources::{
        config::{CheckContext, SourceConfig, SourceSettings},
        queue::{QueueRules, ReferencedOutbox},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StompSettings {
    /// A URL holds a password, and there may be several.
    url: Credentials,
    queue: Option<Text>,
    prefetch: Option<u16>,
    heartbeat: Option<DurationValue>,
    ca_file: Option<Text>,
    #[serde(default)]
    require_signature: bool,
    outbox: Option<ReferencedOutbox>,
}

pub struct StompConfig {
    /// They are tried in turn. The list is never empty.
    pub brokers: Vec<Broker>,
    pub queue: String,
    pub prefetch: u16,
    pub heartbeat: Duration,
    pub extra_roots: Vec<CertificateDer<'static>>,
    pub rules: QueueRules,
}

pub struct Broker {
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
    /// The user's name and password.
    pub login: Option<(String, String)>,
}

impl SourceSettings for StompSettings {
    fn check(self: Box<Self>, context: &CheckContext) -> Result<Arc<dyn SourceConfig>, Diagnostic> {
        let expected = "must be a URL such as \"stomp+ssl://user:password@host:61614\", or one that starts \
                        with stomp://, with any special character in the password percent-encoded";
        let brokers: Option<Vec<_>> = self.url.0.iter().map(|url| Broker::parse(url)).collect();
        let brokers = brokers.ok_or_else(|| Diagnostic::new("url", expected))?;
        let queue = config_values::required("queue", self.queue)?.0;
        if queue.is_empty() || queue.starts_with("/topic/") {
            return Err(Diagnostic::new(
                "queue",
                "must name a queue; a topic would lose what is published while didsend is away",
            ));
        }
        if self.prefetch == Some(0) {
            return Err(Diagnostic::new("prefetch", "must be from 1 to 65535"));
        }
        let extra_roots = match &self.ca_file {
            Some(_) if !brokers.iter().any(|broker| broker.is_tls) => {
                return Err(Diagnostic::new(
                    "ca_file",
                    "has no effect without TLS; start `url` with stomp+ssl://",
                ));
            }
            Some(file) => tls::read_certificates("ca_file", &context.folder.join(&file.0))?,
            None => Vec::new(),
        };
        Ok(Arc::new(StompConfig {
            brokers,
            queue,
            prefetch: self.prefetch.unwrap_or(500),
            heartbeat: config_values::positive_duration(
                "heartbeat",
                self.heartbeat,
                Duration::from_secs(10),
            )?,
            extra_roots,
            rules: QueueRules::check(self.require_signature, self.outbox, context)?,
        }))
    }
}

impl Broker {
    fn parse(text: &str) -> Option<Self> {
        let url =
            Url::parse(text).ok().filter(|url| url.path().len() <= 1 && url.query().is_none())?;
        let (is_tls, usual_port) = match url.scheme() {
            "stomp" => (false, 61613),
            "stomp+ssl" | "stomps" => (true, 61614),
            _ => return None,
        };
        // A CONNECT frame cannot escape a line break.
        let decode = |text| {
            Some(percent_decode_str(text).decode_utf8().ok()?.into_owned())
                .filter(|text| !text.contains(char::is_control))
        };
        let login = match url.username() {
            "" => None,
            user => Some((decode(user)?, decode(url.password().unwrap_or_default())?)),
        };
        let host = url.host_str()?.trim_matches(['[', ']']).into();
        Some(Self { host, port: url.port().unwrap_or(usual_port), is_tls, login })
    }
}
