//! What an SMTP server's refusal is about.
//!
//! The step at which it came does not tell. Postfix, for example, saves a refusal of the client or
//! the sender until RCPT. So the enhanced status code decides, and then the words of the reply.

use super::{adapter::Smtp, wire::Reply};
use crate::{
    model::{CallReport, DeliveryReport, GroupKind, Message, NoEffect, Verdict},
    providers::common::refusal::{RefusalOf, with_refusal_scope},
};

/// The step of a mail transaction that a reply answers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The connection, EHLO or STARTTLS.
    Greeting,
    Mail,
    Rcpt,
    Data,
    FinalDot,
}

const ABOUT_SENDER: [&str; 8] = [
    "sender address",
    "sender verif",
    "sender domain",
    "domain of sender",
    "verified sender",
    "not verified",
    "sendasdenied",
    "send as this sender",
];
const ABOUT_ACCOUNT: [&str; 15] = [
    "relay",
    "rcpthosts",
    "authenticat",
    "not authorized",
    "not authorised",
    "starttls",
    "client host",
    "helo command",
    "service unavailable",
    "blocked using",
    "sending limit",
    "sending quota",
    "message quota",
    "account",
    "credits",
];
const ABOUT_RATE: [&str; 5] = ["rate limit", "rate exceeded", "too many", "throttl", "too quickly"];
const NO_SUCH_MAILBOX: [&str; 7] = [
    "user unknown",
    "unknown user",
    "no such",
    "does not exist",
    "doesn't exist",
    "unrouteable",
    "invalid recipient",
];

/// The reply's words in lower case, without addresses, since `relay@example.com` says nothing of
/// relaying.
struct Words(String);

impl Words {
    fn of(reply: &Reply) -> Self {
        let words = reply.text.split_whitespace().filter(|word| !word.contains('@'));
        Self(words.collect::<Vec<_>>().join(" ").to_lowercase())
    }

    fn has(&self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.0.contains(phrase))
    }
}

/// The enhanced code without its class, such as `1.1`.
fn cause(reply: &Reply) -> &str {
    reply.enhanced.as_deref().and_then(|code| code.get(2..)).unwrap_or_default()
}

/// Who a reply is about, if it says so itself.
enum Subject {
    Account,
    Sender,
    Mailbox,
    Size,
}

fn subject(step: Step, reply: &Reply) -> Option<Subject> {
    let words = Words::of(reply);
    let cause = cause(reply);
    let is_mailbox = matches!(cause, "1.1" | "1.2" | "1.3" | "1.6" | "1.10" | "2.1" | "2.2");
    // The text of a filter's refusal can say anything, so only the code counts at the final dot.
    let is_about_content =
        step == Step::FinalDot && (cause.starts_with("6.") || words.has(&["spam", "virus"]));
    if matches!(reply.code, 421 | 530 | 534 | 535 | 538) {
        Some(Subject::Account)
    } else if cause == "3.4" || (reply.code == 552 && step != Step::Rcpt) {
        Some(Subject::Size)
    } else if matches!(cause, "1.7" | "1.8") || words.has(&ABOUT_SENDER) {
        Some(Subject::Sender)
    } else if step == Step::Rcpt && (is_mailbox || words.has(&NO_SUCH_MAILBOX)) {
        Some(Subject::Mailbox)
    } else if !is_about_content && (cause == "4.5" || words.has(&ABOUT_ACCOUNT)) {
        Some(Subject::Account)
    } else {
        None
    }
}

/// The report for a recipient whom the server has refused for good. `None` if the refusal is
/// temporary, or is about more than this mailbox, so that no one may get the message now.
///
/// `may_be_access` is true if we have not authenticated and no other recipient was accepted.
/// Postfix then gives a bare "Access denied" for every recipient.
pub fn refused_mailbox(reply: &Reply, may_be_access: bool) -> Option<DeliveryReport> {
    let words = Words::of(reply);
    match subject(Step::Rcpt, reply) {
        _ if reply.code < 500 || !reply.is_refusal() => None,
        // A bad sequence of commands, or too many recipients.
        _ if reply.code == 503 || cause(reply) == "5.3" => None,
        Some(Subject::Mailbox) if words.has(&NO_SUCH_MAILBOX) => Some(DeliveryReport::HARD_BOUNCE),
        None if may_be_access
            && cause(reply).starts_with("7.")
            && words.has(&["access denied"]) =>
        {
            None
        }
        Some(Subject::Mailbox) | None => {
            Some(DeliveryReport::of_failure_status(reply.enhanced.as_deref().unwrap_or_default()))
        }
        Some(Subject::Account | Subject::Sender | Subject::Size) => None,
    }
}

/// The report of a call that this reply ended. The reply must not be one that accepts the message.
pub fn report(step: Step, reply: &Reply, adapter: &Smtp, message: &Message) -> CallReport {
    let is_permanent = (500..600).contains(&reply.code);
    let is_rate_limit = Words::of(reply).has(&ABOUT_RATE);
    let (reason, refusal) = match (subject(step, reply), step) {
        // Greylisting and a full mailbox are no failure of the server, and hold up no other mail.
        (Some(Subject::Mailbox) | None, Step::Rcpt) if !is_permanent && reply.is_refusal() => {
            (NoEffect::Throttled, RefusalOf::Recipient)
        }
        _ if is_rate_limit && !is_permanent => (NoEffect::Throttled, RefusalOf::Account),
        (_, Step::Greeting) if !is_permanent => (NoEffect::ConnectionFailed, RefusalOf::Account),
        (_, Step::Greeting) => (NoEffect::AccessRefused, RefusalOf::Account),
        _ if reply.code == 421 => (NoEffect::ConnectionFailed, RefusalOf::Account),
        (Some(Subject::Account), _) => (NoEffect::AccessRefused, RefusalOf::Account),
        (Some(Subject::Sender), _) => {
            (NoEffect::AccessRefused, adapter.group(GroupKind::Sender, message))
        }
        _ if !is_permanent => (NoEffect::NotProcessed, RefusalOf::Account),
        (Some(Subject::Size), _) | (_, Step::FinalDot) => (NoEffect::Refused, RefusalOf::Message),
        (_, Step::Mail) => (NoEffect::AccessRefused, adapter.group(GroupKind::Sender, message)),
        (_, Step::Rcpt) if cause(reply) == "5.3" => (NoEffect::Refused, RefusalOf::Message),
        // The server has seen nothing of the message yet, and has not blamed a mailbox.
        (_, Step::Rcpt | Step::Data) => (NoEffect::AccessRefused, RefusalOf::Account),
    };
    with_refusal_scope(with_codes(Verdict::NoEffect(reason), reply), Some(refusal))
}

pub fn with_codes(verdict: Verdict, reply: &Reply) -> CallReport {
    let code = reply.enhanced.clone().unwrap_or_else(|| reply.code.to_string());
    CallReport { status: Some(reply.code), code: Some(code), ..verdict.into() }
}
