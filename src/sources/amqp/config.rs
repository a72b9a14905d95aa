//! The keys of an AMQP source, and the config values that name a broker, a queue or an exchange.

use std::{path::Path, sync::Arc};

use lapin::{
    types::ShortString,
    uri::{AMQPScheme, AMQPUri},
};
use serde::Deserialize;

use super::broker::{Broker, QueueType};
use crate::{
    formats::{
        config_files,
        config_values::{self, Text, from_text},
        diagnostic::Diagnostic,
    },
    sources::{
        config::{CheckContext, SourceConfig, SourceSettings},
        queue::{QueueRules, ReferencedOutbox},
    },
};

const DEFAULT_PREFETCH: u16 = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AmqpSettings {
    url: Text,
    queue: Option<AmqpName>,
    queue_type: Option<QueueType>,
    prefetch: Option<u16>,
    ca_file: Option<Text>,
    #[serde(default)]
    require_signature: bool,
    outbox: Option<ReferencedOutbox>,
}

pub struct AmqpConfig {
    pub broker: Broker,
    pub queue: ShortString,
    pub queue_type: QueueType,
    pub prefetch: u16,
    pub rules: QueueRules,
}

impl SourceSettings for AmqpSettings {
    fn check(self: Box<Self>, context: &CheckContext) -> Result<Arc<dyn SourceConfig>, Diagnostic> {
        let rules = QueueRules::check(self.require_signature, self.outbox, context)?;
        if self.prefetch == Some(0) {
            return Err(Diagnostic::new("prefetch", "must be from 1 to 65535"));
        }
        Ok(Arc::new(AmqpConfig {
            broker: broker(&self.url, self.ca_file, context.folder)?,
            queue: config_values::required("queue", self.queue)?.0,
            queue_type: self.queue_type.unwrap_or_default(),
            prefetch: self.prefetch.unwrap_or(DEFAULT_PREFETCH),
            rules,
        }))
    }
}

// The name of a queue or an exchange, or a routing key.
from_text!(AmqpName(ShortString), |text: &str| match ShortString::try_new(text) {
    Ok(name) if !text.is_empty() => Ok(name),
    _ => Err("must be 1 to 255 bytes"),
});

/// Checks the keys `url` and `ca_file`. A relative `ca_file` is found in `folder`.
pub fn broker(url: &Text, ca_file: Option<Text>, folder: &Path) -> Result<Broker, Diagnostic> {
    let expected = "must be a URL such as \"amqps://user:password@host/%2f\", with any special \
                    character in the password percent-encoded";
    let uri: AMQPUri = url.0.parse().map_err(|_| Diagnostic::new("url", expected))?;
    if uri.vhost.is_empty() {
        let text = "names no virtual host; for the default one, end it in /%2f";
        return Err(Diagnostic::new("url", text));
    }
    let Some(ca_file) = ca_file else { return Ok(Broker { uri, ca_certificates: None }) };
    if uri.scheme != AMQPScheme::AMQPS {
        let text = "has no effect without TLS; start `url` with amqps://";
        return Err(Diagnostic::new("ca_file", text));
    }
    let path = folder.join(ca_file.0);
    config_files::note(&path);
    let certificates = std::fs::read_to_string(path)
        .map_err(|error| Diagnostic::new("ca_file", format!("cannot be read as PEM: {error}")))?;
    Ok(Broker { uri, ca_certificates: Some(certificates) })
}
