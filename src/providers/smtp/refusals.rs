//! What an SMTP server's refusal is about.
//!
//! The step at which it came does not tell. Postfix, for example, saves a refusal of the client or
//! the sender until RCPT. So the enhanced status code decides, and then the words of the reply.

use super::{adapter::Smtp, wire::Reply};
use crate::{
    model::{
        CallReport, DeliveryReport, GroupKind, Message, NoEffect, Verdict, canonical_address,
        mentions_address,
    },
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
    "your account",
    "credits",
];
const ABOUT_RATE: [&str; 6] =
    ["rate limit", "rate exceeded", "too many", "throttl", "too quickly", "quota exceeded"];
const FULL_MAILBOX: [&str; 4] = ["mailbox", "user quota", "disk quota", "storage"];
const GREYLISTING: [&str; 4] = ["greylist", "graylist", "grey-list", "try again later"];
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
fn detail(reply: &Reply) -> &str {
    reply.enhanced.as_deref().and_then(|code| code.get(2..)).unwrap_or_default()
}

/// Who a reply is about, if it says so itself.
enum Scope {
    Account,
    Sender,
    Mailbox,
    /// The message's bytes, or its number of recipients.
    Size,
    /// A limit on how much we may send. Some servers refuse with a 5xx, although it will pass.
    Rate,
}

fn scope(step: Step, reply: &Reply) -> Option<Scope> {
    let words = Words::of(reply);
    let detail = detail(reply);
    let is_mailbox = matches!(detail, "1.1" | "1.2" | "1.3" | "1.6" | "1.10" | "2.1" | "2.2")
        || words.has(&NO_SUCH_MAILBOX)
        || (words.has(&["quota"]) && words.has(&FULL_MAILBOX));
    // The text of a filter's refusal can say anything, so only the code counts at the final dot.
    let is_about_content =
        step == Step::FinalDot && (detail.starts_with("6.") || words.has(&["spam", "virus"]));
    // In a reply about a recipient, "account" alone means theirs.
    let is_account = detail == "4.5"
        || words.has(&ABOUT_ACCOUNT)
        || (step != Step::Rcpt && words.has(&["account"]));
    if matches!(reply.code, 530 | 534 | 535 | 538) {
        Some(Scope::Account)
    } else if detail == "5.3" || words.has(&["too many recipients"]) {
        Some(Scope::Size)
    } else if words.has(&ABOUT_RATE) && !is_about_content && !(step == Step::Rcpt && is_mailbox) {
        Some(Scope::Rate)
    } else if reply.code == 421 {
        Some(Scope::Account)
    } else if detail == "3.4" || (reply.code == 552 && step != Step::Rcpt) {
        Some(Scope::Size)
    } else if step == Step::Rcpt && reply.code < 500 && words.has(&GREYLISTING) {
        Some(Scope::Mailbox)
    } else if matches!(detail, "1.7" | "1.8") || words.has(&ABOUT_SENDER) {
        Some(Scope::Sender)
    } else if step == Step::Rcpt && is_mailbox {
        Some(Scope::Mailbox)
    } else if is_account && !is_about_content {
        Some(Scope::Account)
    } else {
        None
    }
}

/// The report for a recipient whom the server has refused for good. `None` if the refusal is
/// temporary, or is about more than this mailbox, so that no one may get the message now.
///
/// `may_be_relay_denial` is true if we have not authenticated and no other recipient was accepted.
/// Postfix then gives a bare "Access denied" for every recipient.
pub fn refused_mailbox(reply: &Reply, may_be_relay_denial: bool) -> Option<DeliveryReport> {
    let words = Words::of(reply);
    match scope(Step::Rcpt, reply) {
        _ if reply.code < 500 || !reply.is_refusal() => None,
        // A bad sequence of commands.
        _ if reply.code == 503 => None,
        Some(Scope::Mailbox) if words.has(&NO_SUCH_MAILBOX) => Some(DeliveryReport::HARD_BOUNCE),
        None if may_be_relay_denial
            && detail(reply).starts_with("7.")
            && words.has(&["access denied"]) =>
        {
            None
        }
        Some(Scope::Mailbox) | None => {
            Some(DeliveryReport::of_failure_status(reply.enhanced.as_deref().unwrap_or_default()))
        }
        Some(Scope::Account | Scope::Sender | Scope::Size | Scope::Rate) => None,
    }
}

/// The report of a call that this reply ended. The reply must not be one that accepts the message.
pub fn report(step: Step, reply: &Reply, adapter: &Smtp, message: &Message) -> CallReport {
    let is_permanent = (500..600).contains(&reply.code);
    let (reason, refusal) = match (scope(step, reply), step) {
        // Greylisting and a full mailbox are no failure of the server, and hold up no other mail.
        (Some(Scope::Mailbox | Scope::Size) | None, Step::Rcpt)
            if !is_permanent && reply.is_refusal() =>
        {
            (NoEffect::Throttled, RefusalOf::Recipient)
        }
        (Some(Scope::Rate), _) => (NoEffect::Throttled, RefusalOf::Account),
        (_, Step::Greeting) if !is_permanent => (NoEffect::ConnectionFailed, RefusalOf::Account),
        (_, Step::Greeting) => (NoEffect::AccessRefused, RefusalOf::Account),
        _ if reply.code == 421 => (NoEffect::ConnectionFailed, RefusalOf::Account),
        (Some(Scope::Account), _) => (NoEffect::AccessRefused, RefusalOf::Account),
        (Some(Scope::Sender), _) if adapter.is_unverified_recipient(reply, message) => {
            (NoEffect::AccessRefused, RefusalOf::Recipient)
        }
        (Some(Scope::Sender), _) => {
            (NoEffect::AccessRefused, adapter.group(GroupKind::Sender, message))
        }
        _ if !is_permanent => (NoEffect::NotProcessed, RefusalOf::Account),
        (Some(Scope::Size), _) | (_, Step::FinalDot) => (NoEffect::Refused, RefusalOf::Message),
        (_, Step::Mail) => (NoEffect::AccessRefused, adapter.group(GroupKind::Sender, message)),
        // The server has seen nothing of the message yet, and has not blamed a mailbox.
        (_, Step::Rcpt | Step::Data) => (NoEffect::AccessRefused, RefusalOf::Account),
    };
    with_refusal_scope(with_codes(Verdict::NoEffect(reason), reply), Some(refusal))
}

impl Smtp {
    /// In its sandbox, Amazon SES refuses a recipient in the same words as a sender.
    fn is_unverified_recipient(&self, reply: &Reply, message: &Message) -> bool {
        let is_named = |address: &str| mentions_address(&reply.text, &canonical_address(address));
        reply.text.contains("not verified")
            && message.recipients().any(|(_, to)| is_named(to))
            && !self.sender(message).is_some_and(is_named)
    }
}

pub fn with_codes(verdict: Verdict, reply: &Reply) -> CallReport {
    let code = reply.enhanced.clone().unwrap_or_else(|| reply.code.to_string());
    CallReport { status: Some(reply.code), code: Some(code), ..verdict.into() }
}
