//! Opens an SMTP session: the connection, the greeting, TLS and AUTH.
//!
//! There is no downgrade. If the config asks for TLS or has credentials, and the server does not
//! offer that, the session is not opened.

use std::{io, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use tokio::time::timeout;
use url::Host;

use super::wire::{Reply, Wire};
use crate::providers::{
    common::{oauth2::OAuth2, text::blank_out},
    transport::{Connector, Transport, WriteTracker},
};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tls {
    Starttls,
    Implicit,
    None,
}

pub struct Server {
    pub host: Host,
    pub port: u16,
    pub tls: Tls,
    pub helo_name: String,
    pub login: Option<Login>,
    pub reply_timeout: Duration,
}

pub struct Login {
    pub username: String,
    pub secret: Secret,
}

pub enum Secret {
    Password(String),
    OAuth2(Box<OAuth2>),
}

/// A connection that is ready for a mail transaction.
pub struct Session {
    pub wire: Wire,
    /// Each line of the reply to EHLO after the first, in upper case and without its code.
    extensions: Vec<String>,
}

/// Why no session was opened. No message was offered, so none of these is doubt.
pub enum OpenError {
    Connection(anyhow::Error),
    /// The server refused the connection, our greeting or STARTTLS.
    Refused(Reply),
    /// The server and the config do not fit, or our credentials were refused.
    Access {
        status: Option<u16>,
        cause: String,
    },
}

impl From<io::Error> for OpenError {
    fn from(error: io::Error) -> Self {
        Self::Connection(error.into())
    }
}

impl From<anyhow::Error> for OpenError {
    fn from(error: anyhow::Error) -> Self {
        Self::Connection(error)
    }
}

fn access(cause: impl Into<String>) -> OpenError {
    OpenError::Access { status: None, cause: cause.into() }
}

impl Session {
    /// `http` fetches an OAuth 2 token, if the login needs one.
    pub async fn open(
        server: &Server,
        connector: &Connector,
        http: &Transport,
    ) -> Result<Self, OpenError> {
        let tracker = WriteTracker::default();
        let connecting = connector.connect_to_port(&server.host, server.port, tracker.clone());
        let mut stream = timeout(connector.connect_timeout, connecting)
            .await
            .map_err(|_| anyhow::anyhow!("connecting timed out"))??;
        if server.tls == Tls::Implicit {
            stream = connector.add_tls(stream, server.host.clone()).await?;
        }
        let mut wire = Wire::new(stream, tracker);
        require_positive(wire.read_reply().await?)?;
        let mut session = Self::greet(wire, server).await?;
        if server.tls == Tls::Starttls {
            session = session.start_tls(server, connector).await?;
        }
        if let Some(login) = &server.login {
            session.authenticate(login, http).await?;
        }
        Ok(session)
    }

    /// The parameters of an extension, if the server offers it.
    pub fn extension(&self, name: &str) -> Option<&str> {
        self.extensions.iter().find_map(|line| {
            let (keyword, parameters) = line.split_once([' ', '=']).unwrap_or((line, ""));
            if keyword == name { Some(parameters) } else { None }
        })
    }

    async fn greet(mut wire: Wire, server: &Server) -> Result<Self, OpenError> {
        let mut reply = wire.command(&format!("EHLO {}", server.helo_name)).await?;
        // A server from before EHLO has no extensions, so this cannot be a way around TLS.
        if (500..=502).contains(&reply.code) {
            reply = wire.command(&format!("HELO {}", server.helo_name)).await?;
        }
        let reply = require_positive(reply)?;
        let lines = reply.text.lines().skip(1).filter_map(|line| line.get(4..));
        Ok(Self { wire, extensions: lines.map(|line| line.trim().to_ascii_uppercase()).collect() })
    }

    async fn start_tls(
        mut self,
        server: &Server,
        connector: &Connector,
    ) -> Result<Self, OpenError> {
        if self.extension("STARTTLS").is_none() {
            return Err(access(
                "the server does not offer STARTTLS, so nothing was sent; check `port`, or set \
                 `tls = \"none\"` if the server is on this machine",
            ));
        }
        require_positive(self.wire.command("STARTTLS").await?)?;
        let (stream, tracker) = self.wire.into_parts();
        let stream = connector.add_tls(stream, server.host.clone()).await?;
        Self::greet(Wire::new(stream, tracker), server).await
    }

    async fn authenticate(&mut self, login: &Login, http: &Transport) -> Result<(), OpenError> {
        let offered = self.extension("AUTH").unwrap_or_default().to_owned();
        let offers = |mechanism| offered.split(' ').any(|name| name == mechanism);
        let username = &login.username;
        let (mechanism, responses) = match &login.secret {
            Secret::Password(password) if offers("PLAIN") => {
                ("PLAIN", vec![format!("\0{username}\0{password}")])
            }
            Secret::Password(password) if offers("LOGIN") => {
                ("LOGIN", vec![username.clone(), password.clone()])
            }
            Secret::OAuth2(oauth2) if offers("XOAUTH2") => {
                let token = oauth2
                    .access_token(http)
                    .await
                    .map_err(|error| access(format!("{error:#}")))?;
                // The server explains a refusal in a challenge, to which the answer is empty.
                (
                    "XOAUTH2",
                    vec![format!("user={username}\x01auth=Bearer {token}\x01\x01"), String::new()],
                )
            }
            _ if offered.is_empty() => {
                return Err(access(
                    "the server does not offer AUTH; check `port` and `tls`, or remove `username`",
                ));
            }
            Secret::Password(_) => {
                return Err(access(format!(
                    "the server offers AUTH {offered}, and a password needs PLAIN or LOGIN"
                )));
            }
            Secret::OAuth2(_) => {
                return Err(access(format!(
                    "the server offers AUTH {offered}, and `oauth2` needs XOAUTH2"
                )));
            }
        };
        let encoded: Vec<_> = responses.iter().map(|response| STANDARD.encode(response)).collect();
        let mut responses = encoded.iter();
        let mut line = format!("AUTH {mechanism}");
        if mechanism != "LOGIN" {
            line.extend([" ", responses.next().map_or("", String::as_str)]);
        }
        let mut reply = self.wire.command(&line).await?;
        while reply.code == 334
            && let Some(response) = responses.next()
        {
            reply = self.wire.command(response).await?;
        }
        if reply.code == 235 {
            return Ok(());
        }
        if let Secret::OAuth2(oauth2) = &login.secret {
            oauth2.forget();
        }
        let mut text = reply.text.into_bytes();
        encoded.iter().for_each(|response| blank_out(&mut text, response));
        Err(OpenError::Access {
            status: Some(reply.code),
            cause: String::from_utf8_lossy(&text).into(),
        })
    }
}

fn require_positive(reply: Reply) -> Result<Reply, OpenError> {
    if reply.is_positive() { Ok(reply) } else { Err(OpenError::Refused(reply)) }
}
