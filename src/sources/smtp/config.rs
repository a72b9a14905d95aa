//! The keys of an SMTP listener.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use serde::Deserialize;
use tokio_rustls::TlsAcceptor;

use crate::{
    formats::{
        config_values::{self, Address, DurationValue, Text},
        diagnostic::Diagnostic,
        tls,
    },
    model::Tenant,
    sources::{
        config::{CheckContext, SourceConfig, SourceSettings},
        context::SourceContext,
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SmtpSettings {
    listen: Address,
    tls: Option<TlsMode>,
    cert_file: Option<Text>,
    key_file: Option<Text>,
    max_connections: Option<u16>,
    idle_timeout: Option<DurationValue>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum TlsMode {
    StartTls,
    Implicit,
    None,
}

pub struct SmtpConfig {
    pub listen: SocketAddr,
    /// `None` if the listener has no TLS.
    pub tls: Option<TlsAcceptor>,
    pub is_tls_implicit: bool,
    /// If present, no other tenant may log in.
    pub only_tenant: Option<Tenant>,
    pub max_connections: usize,
    pub idle_timeout: Duration,
}

impl SmtpConfig {
    /// The listener's settings as of the latest reload.
    pub fn latest(context: &dyn SourceContext) -> Option<Arc<Self>> {
        context.latest_config()?.downcast().ok()
    }
}

impl SourceSettings for SmtpSettings {
    fn has_logins(&self) -> bool {
        true
    }

    fn check(self: Box<Self>, context: &CheckContext) -> Result<Arc<dyn SourceConfig>, Diagnostic> {
        let listen = self.listen.0;
        if !context.needs_api_key && !listen.ip().is_loopback() {
            let text = "with no API keys, this would be an open relay; listen on 127.0.0.1, or add [tenants.NAME] with api_keys";
            return Err(Diagnostic::new("listen", text));
        }
        let has_files = self.cert_file.is_some() || self.key_file.is_some();
        let path = |key, file| {
            config_values::required(key, file).map(|Text(file)| context.folder.join(file))
        };
        let tls = match self.tls {
            Some(TlsMode::None) if has_files => {
                return Err(Diagnostic::new(
                    "tls",
                    "is \"none\", so remove `cert_file` and `key_file`",
                ));
            }
            Some(TlsMode::None) => None,
            None if !has_files && listen.ip().is_loopback() => None,
            None if !has_files => {
                let text = "is missing, so API keys would cross the network unencrypted; add it and `key_file`, or set tls = \"none\"";
                return Err(Diagnostic::new("cert_file", text));
            }
            _ => Some(tls::acceptor(
                &path("cert_file", self.cert_file)?,
                &path("key_file", self.key_file)?,
            )?),
        };
        if self.max_connections == Some(0) {
            return Err(Diagnostic::new("max_connections", "must be from 1 to 65535"));
        }
        Ok(Arc::new(SmtpConfig {
            listen,
            tls,
            is_tls_implicit: self.tls == Some(TlsMode::Implicit),
            only_tenant: context.named_tenant.cloned(),
            max_connections: self.max_connections.unwrap_or(256).into(),
            idle_timeout: config_values::positive_duration(
                "idle_timeout",
                self.idle_timeout,
                Duration::from_mins(5),
            )?,
        }))
    }
}
