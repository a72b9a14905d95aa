//! The APIs that the mock can play. Each checks credentials and signatures with code of its own,
//! and shares none with the gateway's adapters.

mod aliyun_sms;
mod govuk_notify;
mod plain;
mod postmark;
mod resend;
mod twilio;
mod webhook;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use wiremock::{Request, ResponseTemplate};

use crate::{
    Post, Stage,
    shelf::{Entry, Shelf},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The mock's own small API.
    Plain,
    Twilio,
    Postmark,
    Resend,
    GovukNotify,
    AliyunSms,
    Webhook,
}

/// Why a vendor turns a request away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The message is bad, for good.
    Invalid,
    Throttled,
    Credentials,
    /// The key came before with other content.
    KeyReused,
    /// The first request under the key is still running.
    KeyInUse,
}

impl Dialect {
    /// The credentials that it expects and a sender, by the names of their usual variables.
    pub fn settings(self) -> &'static [(&'static str, &'static str)] {
        self.api().settings()
    }

    /// A refusal, in this vendor's words.
    pub fn refusal(self, why: Refusal) -> ResponseTemplate {
        self.api().refusal(why)
    }

    pub(crate) fn api(self) -> &'static dyn Api {
        match self {
            Self::Plain => &plain::Plain,
            Self::Twilio => &twilio::Twilio,
            Self::Postmark => &postmark::Postmark,
            Self::Resend => &resend::Resend,
            Self::GovukNotify => &govuk_notify::GovukNotify,
            Self::AliyunSms => &aliyun_sms::AliyunSms,
            Self::Webhook => &webhook::Webhook,
        }
    }
}

pub(crate) trait Api {
    fn settings(&self) -> &'static [(&'static str, &'static str)];

    fn is_authentic(&self, request: &Request) -> bool;

    fn is_send(&self, request: &Request) -> bool;

    /// `None` if the vendor would call the request invalid.
    fn read(&self, request: &Request) -> Option<Entry>;

    /// The header whose value it sends only once under.
    fn key_header(&self) -> Option<&'static str> {
        None
    }

    /// Whether it really delivers to this recipient, and keeps a record.
    fn keeps(&self, _to: &str) -> bool {
        true
    }

    fn message_id(&self, number: usize) -> String {
        format!("00000000-0000-4000-8000-{number:012}")
    }

    fn accepted(&self, entry: &Entry) -> ResponseTemplate;

    fn refusal(&self, why: Refusal) -> ResponseTemplate;

    /// `None` for a route that it does not have.
    fn look_up(&self, _request: &Request, _shelf: &Shelf) -> Option<ResponseTemplate> {
        None
    }

    /// `None` for a stage that it never reports.
    fn callback(&self, _entry: &Entry, _stage: Stage) -> Option<Post> {
        None
    }
}

pub(crate) fn reply(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

/// Empty if there is none.
pub(crate) fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn query(request: &Request) -> Value {
    request.url.query_pairs().collect()
}

/// Null unless it is JSON, and says so.
fn json_body(request: &Request) -> Value {
    let is_json = header(request, "content-type").starts_with("application/json");
    request.body_json().ok().filter(|_| is_json).unwrap_or_default()
}

/// Empty if it is not text.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn filled(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn number(value: &Value) -> Option<usize> {
    value.as_str()?.parse().ok()
}

fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}

/// The items of a page that counts from 0.
fn page<T>(items: &[T], size: usize, number: usize) -> &[T] {
    items.chunks(size.max(1)).nth(number).unwrap_or_default()
}
