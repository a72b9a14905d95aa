//! A mail server: no key, no lookup and no callback. `crate::smtp` speaks the protocol, and posts
//! each message here with its envelope in the query.

use mail_parser::MessageParser;
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

pub const USERNAME: &str = "mock-smtp-user";
pub const PASSWORD: &str = "mock-smtp-password";

pub struct Smtp;

impl VendorApi for Smtp {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("SMTP_USERNAME", USERNAME),
            ("SMTP_PASSWORD", PASSWORD),
            ("SMTP_FROM", "shop@shop.example"),
        ]
    }

    /// The SMTP server has checked the credentials already.
    fn is_authentic(&self, _: &Request) -> bool {
        true
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && request.url.path() == "/smtp"
    }

    /// The reference is the part of the `Message-ID` before its `@`.
    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let (_, to) = request.url.query_pairs().find(|(name, _)| name == "to")?;
        let mail = MessageParser::default().parse(&request.body)?;
        mail.from().and(mail.date())?;
        let reference = mail.message_id()?.split('@').next()?;
        Some(LoggedMessage::new(reference, &to, mail.body_text(0).unwrap_or_default().trim_end()))
    }

    fn message_id(&self, number: usize) -> String {
        format!("4F{number:08X}")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(200, json!({ "smtp": format!("250 2.0.0 Ok: queued as {}", entry.message.id) }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, line) = match why {
            Refusal::Throttled => (429, "451 4.7.1 Rate limit exceeded"),
            Refusal::Credentials => (401, "530 5.7.0 Authentication required"),
            _ => (422, "554 5.6.0 Message rejected"),
        };
        reply(status, json!({ "smtp": line }))
    }
}

/// The reply to the final dot, given the body of the mock's HTTP answer. `None` means hanging up.
/// A mail server may not refuse a message that it then sends, so a fault that delivers and answers
/// 5xx becomes a lost reply.
pub fn reply_for(answer: &str) -> Option<String> {
    let answer: Value = serde_json::from_str(answer).ok()?;
    if answer["error"] == "unavailable" {
        return Some("451 4.3.0 Try again later".into());
    }
    non_empty(&answer["smtp"]).map(String::from)
}
