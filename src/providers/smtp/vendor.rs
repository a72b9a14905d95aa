//! One call by SMTP. A server takes a message only when it has read the final dot, so:
//!
//! | Where the call ended | Verdict |
//! |---|---|
//! | Before any byte of the final dot was written | no effect |
//! | With a 4xx or 5xx to the final dot | no effect |
//! | With a 250 to the final dot | sent |
//! | After the final dot, in any other way | doubt |
//!
//! Mail libraries do not say which of these happened, so this file makes each step itself.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, timeout, timeout_at};

use super::{
    adapter::{Mail, Smtp},
    pool::Pool,
    refusals::{self, Step},
    session::{OpenError, Server, Session},
    wire::Reply,
};
use crate::{
    model::{CallReport, DeliveryReport, Doubt, GroupKind, Message, NoEffect, Verdict},
    providers::{
        common::refusal::{RefusalOf, with_refusal_scope},
        lookup::LookupQuery,
        transport::{Connector, Network, Transport, TransportSettings},
        vendor::{CallResult, OutgoingCall, Vendor, VendorFactory},
    },
};

/// How long a call whose verdict is known waits for the reply to RSET, to keep its connection.
const RSET_TIMEOUT: Duration = Duration::from_secs(1);

pub struct SmtpFactory {
    pub adapter: Arc<Smtp>,
    pub server: Arc<Server>,
}

impl VendorFactory for SmtpFactory {
    fn create(
        &self,
        network: &dyn Network,
        settings: TransportSettings,
    ) -> anyhow::Result<Box<dyn Vendor>> {
        Ok(Box::new(SmtpVendor {
            adapter: self.adapter.clone(),
            server: self.server.clone(),
            connector: network.connector(&settings)?,
            pool: Pool::new(settings.idle_timeout),
            http: network.transport(settings)?,
        }))
    }

    fn can_look_up(&self, _: &LookupQuery) -> bool {
        false
    }
}

struct SmtpVendor {
    adapter: Arc<Smtp>,
    server: Arc<Server>,
    connector: Connector,
    pool: Arc<Pool>,
    /// For OAuth 2 tokens.
    http: Transport,
}

impl Vendor for SmtpVendor {
    fn send<'a>(&'a self, call: OutgoingCall<'a>) -> BoxFuture<'a, CallResult> {
        Box::pin(self.call(call))
    }
}

/// Why a transaction ended before its final dot.
enum Aborted {
    Connection(io::Error),
    Refused(Step, Reply),
    EveryMailboxRefused(RefusedMailboxes),
    NoSmtpUtf8,
    No8BitMime,
}

impl From<io::Error> for Aborted {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

/// The recipients that the server refused for good, each with the reply that refused it.
type RefusedMailboxes = Vec<(DeliveryReport, Reply)>;

impl SmtpVendor {
    async fn call(&self, call: OutgoingCall<'_>) -> CallResult {
        let OutgoingCall { record, message, request, start_by, deadline } = call;
        let Some(mail) = self.adapter.mail(record, message, &request) else {
            return CallResult::not_made(NoEffect::Unsendable);
        };
        if Instant::now() >= start_by {
            return CallResult::not_made(NoEffect::NotStarted);
        }
        // If this is cut off, the connection is reset with no final dot, so nothing was sent.
        let (mut session, progress) =
            match timeout_at(deadline, self.send_on_any_session(&mail)).await {
                Ok(Ok(progress)) => progress,
                Ok(Err(error)) => return self.not_opened(error, message),
                Err(_) => {
                    return connection_failed("`timeout` ran out before the final dot was written");
                }
            };
        drop(mail);
        let refused = match progress {
            Ok(refused) => refused,
            Err(why) => return self.aborted(why, session, message, deadline).await,
        };
        if let Err(error) = session.wire.write_final_dot(deadline).await {
            return connection_failed(format!("the final dot was not written: {error}"));
        }

        // From here on the server may have taken the message, so only its refusal means not sent.
        let reply = match timeout(self.server.reply_timeout, session.wire.read_reply()).await {
            Ok(Ok(reply)) => reply,
            Ok(Err(error)) if error.kind() == io::ErrorKind::InvalidData => {
                return with_refused(Verdict::Doubt(Doubt::UnreadableReply).into(), error, refused);
            }
            Ok(Err(error)) => {
                return with_refused(Verdict::Doubt(Doubt::ConnectionLost).into(), error, refused);
            }
            Err(_) => {
                let cause = "no reply to the final dot came within `reply_timeout`";
                return with_refused(Verdict::Doubt(Doubt::Timeout).into(), cause, refused);
            }
        };
        if reply.code == 250 || (reply.is_refusal() && reply.code != 421) {
            self.pool.put(session);
        }
        if reply.is_refusal() {
            let report = refusals::report(Step::FinalDot, &reply, &self.adapter, message);
            return CallResult { report, reply: reply.text.into() };
        }
        let report = match reply.code {
            250 => CallReport { message_id: queue_id(&reply.text), ..Verdict::Sent.into() },
            _ => Verdict::Doubt(Doubt::UnreadableReply).into(),
        };
        with_refused(CallReport { status: Some(reply.code), ..report }, reply, refused)
    }

    /// Sends all but the final dot on an idle session if there is one, and otherwise on a new session.
    async fn send_on_any_session(
        &self,
        mail: &Mail<'_>,
    ) -> Result<(Session, Result<RefusedMailboxes, Aborted>), OpenError> {
        if let Some(mut session) = self.pool.take() {
            match self.send_until_final_dot(&mut session, mail).await {
                // The server had closed the idle connection, or limits the messages on each. No
                // final dot was written, so a new connection cannot cause a duplicate.
                Err(Aborted::Connection(_)) => {}
                Err(Aborted::Refused(Step::Mail, reply))
                    if reply.code < 500 || reply.code == 530 =>
                {
                    session.wire.quit()
                }
                progress => return Ok((session, progress)),
            }
        }
        // The future is boxed because TLS makes it large, and most calls reuse a session.
        let mut session =
            Box::pin(Session::open(&self.server, &self.connector, &self.http)).await?;
        let progress = self.send_until_final_dot(&mut session, mail).await;
        Ok((session, progress))
    }

    /// Makes every step up to, and not including, the final dot.
    async fn send_until_final_dot(
        &self,
        session: &mut Session,
        mail: &Mail<'_>,
    ) -> Result<RefusedMailboxes, Aborted> {
        let replies = send_envelope(session, mail).await?;
        let may_be_relay_denial =
            self.server.login.is_none() && !replies.iter().any(Reply::is_positive);
        let mut refused = Vec::new();
        for (recipient, reply) in
            mail.recipients.iter().zip(replies).filter(|(_, reply)| !reply.is_positive())
        {
            match refusals::refused_mailbox(&reply, may_be_relay_denial) {
                Some(report) => refused.push((report.about(&**recipient), reply)),
                // Sending to the others now would leave this recipient for a second message.
                None => return Err(Aborted::Refused(Step::Rcpt, reply)),
            }
        }
        if refused.len() == mail.recipients.len() {
            return Err(Aborted::EveryMailboxRefused(refused));
        }
        let reply = session.wire.command("DATA").await?;
        if reply.code != 354 {
            return Err(Aborted::Refused(Step::Data, reply));
        }
        let written = session.wire.write_data(&mail.mime).await;
        // Whatever the server says this early must not be taken for its reply to the final dot.
        if session.wire.has_unread_input() {
            let reply = session.wire.read_reply().await?;
            let cause = format!("the server replied before the final dot: {reply}");
            return Err(if reply.is_refusal() {
                Aborted::Refused(Step::FinalDot, reply)
            } else {
                io::Error::other(cause).into()
            });
        }
        written?;
        Ok(refused)
    }

    /// The result of a call that wrote no final dot. The session is kept if RSET clears it.
    async fn aborted(
        &self,
        why: Aborted,
        mut session: Session,
        message: &Message,
        deadline: Instant,
    ) -> CallResult {
        // Within the data, RSET would be read as a line of the message.
        let is_within_data =
            matches!(why, Aborted::Connection(_) | Aborted::Refused(Step::FinalDot, _));
        if !is_within_data {
            let rset = timeout_at(
                deadline.min(Instant::now() + RSET_TIMEOUT),
                session.wire.command("RSET"),
            );
            if matches!(rset.await, Ok(Ok(reply)) if reply.code == 250) {
                self.pool.put(session);
            }
        }
        match why {
            Aborted::Connection(error) => {
                connection_failed(format!("before the final dot: {error}"))
            }
            Aborted::Refused(step, reply) => CallResult {
                report: refusals::report(step, &reply, &self.adapter, message),
                reply: reply.text.into(),
            },
            Aborted::EveryMailboxRefused(refused) => {
                let verdict = Verdict::NoEffect(NoEffect::Refused);
                let report = refused
                    .first()
                    .map_or(verdict.into(), |(_, reply)| refusals::with_codes(verdict, reply));
                with_refused(report, "", refused)
            }
            Aborted::No8BitMime => {
                let report = Verdict::NoEffect(NoEffect::AccessRefused).into();
                let cause = "the mail is not ASCII, and the server does not offer 8BITMIME";
                CallResult {
                    report: with_refusal_scope(report, Some(RefusalOf::Recipient)),
                    reply: cause.into(),
                }
            }
            Aborted::NoSmtpUtf8 => {
                let report = Verdict::NoEffect(NoEffect::AccessRefused).into();
                let group = self.adapter.group(GroupKind::Channel, message);
                let cause = "an address is not ASCII before its `@`, and the server does not offer SMTPUTF8";
                CallResult { report: with_refusal_scope(report, Some(group)), reply: cause.into() }
            }
        }
    }

    fn not_opened(&self, error: OpenError, message: &Message) -> CallResult {
        match error {
            OpenError::Connection(error) => connection_failed(error.root_cause()),
            OpenError::Refused(reply) => CallResult {
                report: refusals::report(Step::Greeting, &reply, &self.adapter, message),
                reply: reply.text.into(),
            },
            OpenError::Access { status, cause } => CallResult {
                report: CallReport { status, ..Verdict::NoEffect(NoEffect::AccessRefused).into() },
                reply: cause.into(),
            },
        }
    }
}

/// Sends MAIL and each RCPT, and returns the reply for each recipient.
async fn send_envelope(session: &mut Session, mail: &Mail<'_>) -> Result<Vec<Reply>, Aborted> {
    let mut mail_from = format!("MAIL FROM:<{}>", mail.sender);
    if session.extension("SIZE").is_some() {
        mail_from += &format!(" SIZE={}", mail.mime.len());
    }
    if mail.needs_smtputf8 {
        session.extension("SMTPUTF8").ok_or(Aborted::NoSmtpUtf8)?;
        mail_from += " BODY=8BITMIME SMTPUTF8";
    } else if !mail.mime.is_ascii() {
        session.extension("8BITMIME").ok_or(Aborted::No8BitMime)?;
        mail_from += " BODY=8BITMIME";
    }
    let rcpt_to = mail.recipients.iter().map(|recipient| format!("RCPT TO:<{recipient}>"));
    let commands: Vec<_> =
        [mail_from].into_iter().chain(rcpt_to).map(|line| line + "\r\n").collect();
    let at_once = if session.extension("PIPELINING").is_some() { commands.len() } else { 1 };

    let mut replies: Vec<Reply> = Vec::with_capacity(commands.len());
    for group in commands.chunks(at_once) {
        session.wire.write(group.concat().as_bytes()).await?;
        for _ in group {
            match session.wire.read_reply().await {
                Ok(reply) => replies.push(reply),
                // A server may hang up after a refusal, and the refusal says more.
                Err(error) => {
                    let Some(index) = replies.iter().rposition(Reply::is_refusal) else {
                        return Err(error.into());
                    };
                    return Err(match replies[0].is_refusal() {
                        true => Aborted::Refused(Step::Mail, replies.swap_remove(0)),
                        false if replies[index].code == 421 => {
                            Aborted::Refused(Step::Rcpt, replies.swap_remove(index))
                        }
                        false => error.into(),
                    });
                }
            }
        }
        if !replies[0].is_positive() {
            return Err(Aborted::Refused(Step::Mail, replies.swap_remove(0)));
        }
    }
    Ok(replies.split_off(1))
}

fn connection_failed(cause: impl ToString) -> CallResult {
    CallResult {
        reply: cause.to_string().into(),
        ..CallResult::not_made(NoEffect::ConnectionFailed)
    }
}

/// Adds the refused recipients to the report, and their replies to the text that is kept.
fn with_refused(report: CallReport, last: impl ToString, refused: RefusedMailboxes) -> CallResult {
    let (refused_recipients, replies): (_, Vec<_>) = refused.into_iter().unzip();
    let lines = [last.to_string()].into_iter().chain(replies.into_iter().map(|reply| reply.text));
    let reply = lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n").into();
    CallResult { report: CallReport { refused_recipients, ..report }, reply }
}

/// The server's ID for the message, in the words of Postfix (`queued as ID`) or Exim (`id=ID`).
pub(super) fn queue_id(text: &str) -> Option<String> {
    let (_, rest) = text.rsplit_once("queued as ").or(text.rsplit_once(" id="))?;
    let id = rest.split_whitespace().next()?;
    if id.len() <= 255 && id.bytes().all(|byte| byte.is_ascii_graphic()) {
        Some(id.into())
    } else {
        None
    }
}
