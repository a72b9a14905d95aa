//! Answers one client's commands.

use std::{io, net::IpAddr, time::Duration};

use percent_encoding::{CONTROLS, utf8_percent_encode};
use smtp_proto::{AUTH_LOGIN, AUTH_PLAIN, Error, MAIL_BODY_BINARYMIME, MailFrom, Request};
use tokio::{
    net::TcpStream,
    time::{Instant, timeout, timeout_at},
};

use super::{config::SmtpConfig, data, login, wire::Wire};
use crate::{
    model::{Mailbox, NotificationId, ReceivedMail, Tenant},
    sources::context::{MailOutcome, SourceContext},
};

const BAD_RECIPIENT: &str = "553 5.1.3 That is not an e-mail address";
const GREET_FIRST: &str = "503 5.5.1 Send EHLO first";
const IN_PROGRESS: &str = "503 5.5.1 A mail is already in progress; finish it, or send RSET";
const MAX_RECIPIENTS: usize = 1000;
const ADDRESS_LIMIT: usize = 254;
const MAX_FAILED_LOGINS: u32 = 3;
/// The most refused commands since the last accepted mail.
const MAX_ERRORS: u32 = 20;
/// How long a client that must log in may hold a connection without doing so.
const LOGIN_TIMEOUT: Duration = Duration::from_mins(1);
const DATA_TIMEOUT: Duration = Duration::from_mins(10);

struct Session<'a> {
    config: &'a SmtpConfig,
    context: &'a dyn SourceContext,
    client: IpAddr,
    is_tls: bool,
    has_greeted: bool,
    /// The tenant's name and API key. They are checked again for each mail, in case the key is revoked.
    login: Option<(String, String)>,
    login_deadline: Instant,
    /// The mail that MAIL has begun. Its bytes are still empty.
    transaction: Option<(Tenant, ReceivedMail)>,
    failed_logins: u32,
    errors: u32,
}

/// Why the conversation on one stream has ended.
enum End {
    /// The last reply.
    Close(&'static str),
    StartTls,
    Failed(io::Error),
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

pub async fn serve(
    stream: TcpStream,
    client: IpAddr,
    config: &SmtpConfig,
    context: &dyn SourceContext,
) {
    drop(stream.set_nodelay(true));
    let session = Session {
        config,
        context,
        client: client.to_canonical(),
        is_tls: false,
        has_greeted: false,
        login: None,
        login_deadline: Instant::now() + LOGIN_TIMEOUT,
        transaction: None,
        failed_logins: 0,
        errors: 0,
    };
    // A client that goes away has been promised nothing.
    drop(session.run(Wire::new(Box::new(stream), config.idle_timeout)).await);
}

impl Session<'_> {
    async fn run(mut self, mut wire: Wire) -> io::Result<()> {
        if self.config.is_tls_implicit {
            wire = self.start_tls(wire).await?;
        }
        wire.reply("220 didsend ESMTP");
        let last_reply = loop {
            match self.answer_next(&mut wire).await {
                Ok(reply) if is_error(&reply) && self.errors >= MAX_ERRORS => {
                    break "421 4.7.0 Too many commands were refused";
                }
                Ok(reply) => {
                    self.errors += u32::from(is_error(&reply));
                    wire.reply(&reply);
                }
                Err(End::StartTls) => {
                    wire.reply("220 2.0.0 Ready for TLS");
                    wire = self.start_tls(wire).await?;
                }
                Err(End::Close(reply)) => break reply,
                Err(End::Failed(error)) => match error.kind() {
                    io::ErrorKind::TimedOut => {
                        break "421 4.4.2 The connection was idle for too long";
                    }
                    io::ErrorKind::InvalidData => {
                        break "500 5.5.2 A command may be 4,096 bytes at most";
                    }
                    _ => return Err(error),
                },
            }
        };
        wire.reply(last_reply);
        wire.close().await
    }

    /// Nothing that the client said before TLS counts afterwards.
    async fn start_tls(&mut self, wire: Wire) -> io::Result<Wire> {
        self.is_tls = true;
        self.has_greeted = false;
        self.login = None;
        self.transaction = None;
        wire.start_tls(self.config.tls.as_ref().ok_or(io::ErrorKind::Unsupported)?).await
    }

    /// Returns the reply, or its last line.
    async fn answer_next(&mut self, wire: &mut Wire) -> Result<String, End> {
        if self.login.is_some() || self.context.mail_intake().anonymous_tenant().is_some() {
            return self.read_and_answer(wire).await;
        }
        let answer = timeout_at(self.login_deadline, self.read_and_answer(wire)).await;
        answer.unwrap_or(Err(End::Close("421 4.4.2 Log in within a minute of connecting")))
    }

    async fn read_and_answer(&mut self, wire: &mut Wire) -> Result<String, End> {
        let line = match self.transaction {
            Some(_) => Some(wire.read_command().await),
            None => self.context.stop().run_until_cancelled(wire.read_command()).await,
        };
        let line = line.ok_or(End::Close("421 4.3.2 The gateway is stopping; try again"))??;
        let request = match Request::parse(&mut line.iter()) {
            Ok(request) => request.into_owned(),
            // A web page can make a browser post commands to a port on loopback.
            Err(_) if line.trim_ascii_end().ends_with(b" HTTP/1.1") => {
                return Err(End::Close("421 4.7.0 This port speaks SMTP"));
            }
            Err(error) => return Ok(explain(&error)),
        };
        Ok(match request {
            Request::Ehlo { .. } => {
                self.greet();
                self.list_extensions(wire)
            }
            Request::Helo { .. } => {
                self.greet();
                "250 didsend"
            }
            Request::StartTls if self.offers_starttls() => return Err(End::StartTls),
            Request::Auth { mechanism, initial_response } => {
                self.authenticate(wire, mechanism, &initial_response).await?
            }
            Request::Mail { .. } if self.has_outdated_access_rules() => {
                return Err(End::Close(
                    "421 4.3.2 The gateway's config has changed; connect again",
                ));
            }
            Request::Mail { from } => self.begin(from),
            Request::Rcpt { to } => self.add_recipient(to.address),
            Request::Data => return self.take_data(wire).await,
            Request::Rset => {
                self.transaction = None;
                "250 2.0.0 Ok"
            }
            Request::Noop { .. } => "250 2.0.0 Ok",
            Request::Vrfy { .. } => "252 2.5.2 Addresses are not verified here",
            Request::Quit => return Err(End::Close("221 2.0.0 Bye")),
            // The bytes of its chunk would be read as commands.
            Request::Bdat { .. } => return Err(End::Close("502 5.5.1 Use DATA")),
            _ => "502 5.5.1 That command is not offered",
        }
        .into())
    }

    /// Whether a reload has changed who may log in, or whether TLS is needed for that.
    fn has_outdated_access_rules(&self) -> bool {
        let rules = |config: &SmtpConfig| (config.only_tenant.clone(), config.tls.is_some());
        SmtpConfig::latest(self.context).as_deref().map(rules) != Some(rules(self.config))
    }

    fn offers_starttls(&self) -> bool {
        self.config.tls.is_some() && !self.is_tls
    }

    fn offers_auth(&self) -> bool {
        !self.offers_starttls() || self.client.is_loopback()
    }

    fn greet(&mut self) {
        self.has_greeted = true;
        self.transaction = None;
    }

    /// Returns the last line of the list.
    fn list_extensions(&self, wire: &mut Wire) -> &'static str {
        for line in
            ["didsend", "PIPELINING", &format!("SIZE {}", data::SIZE_LIMIT), "8BITMIME", "SMTPUTF8"]
        {
            wire.reply(&format!("250-{line}"));
        }
        if self.offers_starttls() {
            wire.reply("250-STARTTLS");
        }
        if self.offers_auth() {
            wire.reply("250-AUTH PLAIN LOGIN");
        }
        "250 ENHANCEDSTATUSCODES"
    }

    async fn authenticate(
        &mut self,
        wire: &mut Wire,
        mechanism: u64,
        initial: &str,
    ) -> Result<&'static str, End> {
        let login = match mechanism {
            _ if !self.offers_auth() => return Ok("538 5.7.11 Use STARTTLS before AUTH"),
            _ if !self.has_greeted => return Ok(GREET_FIRST),
            _ if self.login.is_some() => return Ok("503 5.5.1 You are already logged in"),
            _ if self.transaction.is_some() => return Ok(IN_PROGRESS),
            AUTH_PLAIN => login::read_plain(wire, initial).await?,
            AUTH_LOGIN => login::read_login(wire, initial).await?,
            _ => return Ok("504 5.5.4 Use AUTH PLAIN or AUTH LOGIN"),
        };
        let Some(login) = login else {
            return Ok("501 5.5.2 AUTH was cancelled, or is not valid Base64");
        };
        let key = login.1.clone();
        self.login = Some(login);
        let is_right = self.tenant().is_some();
        if self.context.mail_intake().is_login_limited(self.client, is_right.then_some(&key)).await
        {
            return Err(End::Close("421 4.7.0 Too many logins have failed; try again in a minute"));
        }
        if is_right {
            return Ok("235 2.7.0 Logged in");
        }
        self.login = None;
        // The user name is left out, since people type passwords there.
        tracing::warn!(source = %self.context.name(), client = %self.client, "an SMTP login failed");
        self.failed_logins += 1;
        if self.failed_logins >= MAX_FAILED_LOGINS {
            return Err(End::Close("421 4.7.0 Too many logins have failed"));
        }
        Ok("535 5.7.8 The user must be a tenant's name, and the password one of its API keys")
    }

    fn tenant(&self) -> Option<Tenant> {
        let intake = self.context.mail_intake();
        let logged_in =
            self.login.as_ref().and_then(|(name, key)| intake.tenant_with_key(name, key));
        let tenant = logged_in.or_else(|| intake.anonymous_tenant())?;
        if self.config.only_tenant.as_ref().is_none_or(|only| *only == tenant) {
            Some(tenant)
        } else {
            None
        }
    }

    fn begin(
        &mut self,
        MailFrom { address, flags, size, hold_for, hold_until, .. }: MailFrom<String>,
    ) -> &'static str {
        if !self.has_greeted {
            return GREET_FIRST;
        }
        if self.transaction.is_some() {
            return IN_PROGRESS;
        }
        let Some(tenant) = self.tenant() else {
            return "530 5.7.0 Log in first, with a tenant's name and one of its API keys";
        };
        if flags & MAIL_BODY_BINARYMIME != 0 || hold_for != 0 || hold_until != 0 {
            return "555 5.5.4 That parameter is not offered";
        }
        if size > data::SIZE_LIMIT {
            return data::TOO_LARGE;
        }
        // If the sender is empty or cannot take bounces, the mail's From is used instead.
        let sender = valid_address(address);
        self.transaction =
            Some((tenant, ReceivedMail { sender, recipients: Vec::new(), bytes: Vec::new() }));
        "250 2.1.0 Ok"
    }

    fn add_recipient(&mut self, address: String) -> &'static str {
        let Some((_, mail)) = &mut self.transaction else {
            return "503 5.5.1 RCPT comes after MAIL";
        };
        let Some(address) = valid_address(address) else {
            return BAD_RECIPIENT;
        };
        if mail.recipients.len() == MAX_RECIPIENTS {
            return "452 4.5.3 A mail may have 1,000 recipients; send it again for the rest";
        }
        mail.recipients.push(address);
        "250 2.1.5 Ok"
    }

    async fn take_data(&mut self, wire: &mut Wire) -> Result<String, End> {
        let Some((tenant, mut mail)) =
            self.transaction.take_if(|(_, mail)| !mail.recipients.is_empty())
        else {
            return Ok("554 5.5.1 There are no valid recipients".into());
        };
        wire.reply("354 End the mail with a dot on a line of its own");
        let data = timeout(DATA_TIMEOUT, data::read(wire, self.context.budget())).await;
        let _reservation;
        (mail.bytes, _reservation) = match data.map_err(io::Error::from)?? {
            Ok(data) => data,
            Err(refusal) => return Ok(refusal.into()),
        };
        self.errors = 0;
        Ok(match self.context.mail_intake().submit(&tenant, mail).await {
            MailOutcome::Stored(ids) => format!("250 2.0.0 Ok: queued as {}", name_ids(&ids)),
            MailOutcome::Duplicate(ids) => {
                format!("250 2.0.0 Ok: already queued as {}", name_ids(&ids))
            }
            MailOutcome::Rejected(why) => format!("554 5.6.0 {why}"),
            MailOutcome::TryLater(why) => format!("451 4.3.0 {why}; try again later"),
        })
    }
}

/// A bad recipient does not count, or a list with many would never reach its good ones.
fn is_error(reply: &str) -> bool {
    reply.starts_with('5') && reply != BAD_RECIPIENT
}

/// The parser has removed any quotes from the part before the `@`, so they are put back if needed.
fn valid_address(address: String) -> Option<String> {
    let (user, domain) = address.rsplit_once('@')?;
    let quoted = format!("\"{}\"@{domain}", user.replace('\\', "\\\\").replace('"', "\\\""));
    let is_valid = |text: &String| {
        text.len() <= ADDRESS_LIMIT
            && Mailbox::parse(text).is_some_and(|mailbox| mailbox.address == text)
    };
    [address, quoted].into_iter().find(is_valid)
}

fn name_ids(ids: &[NotificationId]) -> String {
    let first = utf8_percent_encode(ids.first().map_or("", NotificationId::as_str), CONTROLS);
    match ids.len() {
        0 | 1 => first.to_string(),
        count => format!("{first} and {} more", count - 1),
    }
}

fn explain(error: &Error) -> String {
    match error {
        Error::UnknownCommand => "500 5.5.1 That is not a command".into(),
        Error::InvalidSenderAddress => "501 5.1.7 The sender is not an e-mail address".into(),
        Error::InvalidRecipientAddress => BAD_RECIPIENT.into(),
        Error::UnsupportedParameter { .. } => "555 5.5.4 That parameter is not offered".into(),
        Error::SyntaxError { syntax } => format!("501 5.5.2 Write it as {syntax}"),
        _ => "501 5.5.4 The command's parameters cannot be read".into(),
    }
}
