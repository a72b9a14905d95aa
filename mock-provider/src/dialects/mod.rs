//! The vendor APIs that the mock can imitate, one in each file. Each checks credentials and
//! signatures with its own code, and shares none with the gateway's adapters.

mod aliyun_sms;
mod govuk_notify;
mod infobip;
mod mailgun;
mod plain;
mod postmark;
mod resend;
mod sendgrid;
mod ses;
pub(crate) mod smtp;
mod telnyx;
mod twilio;
mod webhook;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;
use wiremock::{Request, ResponseTemplate};

pub use self::ses::sign_as_sns;
use crate::{
    Post, Stage,
    message_log::{LoggedMessage, MessageLog},
};

/// Which vendor's API the mock imitates.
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
    Smtp,
    Ses,
    Sendgrid,
    Mailgun,
    Infobip,
    Telnyx,
}

/// Why a vendor refuses a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The message is invalid, and no retry will change that.
    Invalid,
    Throttled,
    Credentials,
    /// The idempotency key was used before, with other content.
    KeyReused,
    /// An earlier request with the same idempotency key has not been answered yet.
    KeyInUse,
}

impl Dialect {
    /// The credentials that the mock expects, and a sender. Each comes with the name of the
    /// environment variable that the config from `didsend init` reads.
    pub fn settings(self) -> &'static [(&'static str, &'static str)] {
        self.api().settings()
    }

    /// Builds a refusal in this vendor's format.
    pub fn refusal(self, why: Refusal) -> ResponseTemplate {
        self.api().refusal(why)
    }

    pub(crate) fn api(self) -> &'static dyn VendorApi {
        match self {
            Self::Plain => &plain::Plain,
            Self::Twilio => &twilio::Twilio,
            Self::Postmark => &postmark::Postmark,
            Self::Resend => &resend::Resend,
            Self::GovukNotify => &govuk_notify::GovukNotify,
            Self::AliyunSms => &aliyun_sms::AliyunSms,
            Self::Webhook => &webhook::Webhook,
            Self::Smtp => &smtp::Smtp,
            Self::Ses => &ses::Ses,
            Self::Sendgrid => &sendgrid::Sendgrid,
            Self::Mailgun => &mailgun::Mailgun,
            Self::Infobip => &infobip::Infobip,
            Self::Telnyx => &telnyx::Telnyx,
        }
    }
}

/// The routes, formats and credentials of one vendor's API.
pub(crate) trait VendorApi {
    fn settings(&self) -> &'static [(&'static str, &'static str)];

    fn is_authentic(&self, request: &Request) -> bool;

    fn is_send(&self, request: &Request) -> bool;

    /// Reads a send request. Returns `None` if the vendor would refuse it as invalid.
    fn read(&self, request: &Request) -> Option<LoggedMessage>;

    /// The header that carries the idempotency key, if the vendor has one.
    fn key_header(&self) -> Option<&'static str> {
        None
    }

    /// Whether the vendor refuses a request while an earlier one with the same key is unanswered.
    fn refuses_a_key_in_use(&self) -> bool {
        false
    }

    /// False for a test recipient, for whom the vendor reports success but sends and lists nothing.
    fn delivers_to(&self, _to: &str) -> bool {
        true
    }

    fn message_id(&self, number: usize) -> String {
        format!("00000000-0000-4000-8000-{number:012}")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate;

    fn refusal(&self, why: Refusal) -> ResponseTemplate;

    /// Answers a lookup. Returns `None` if the vendor has no such route.
    fn look_up(&self, _request: &Request, _log: &MessageLog) -> Option<ResponseTemplate> {
        None
    }

    /// Answers a request that needs no credentials, such as one for a certificate.
    fn answer_anyone(&self, _request: &Request) -> Option<ResponseTemplate> {
        None
    }

    /// Builds a callback. Returns `None` if the vendor never reports that stage.
    fn callback(&self, _entry: &LoggedMessage, _stage: Stage) -> Option<Post> {
        None
    }
}

pub(crate) fn reply(status: u16, body: Value) -> ResponseTemplate {
    ResponseTemplate::new(status).set_body_json(body)
}

/// Returns a header's value, or an empty string if the request lacks that header.
pub(crate) fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn query(request: &Request) -> Value {
    request.url.query_pairs().collect()
}

/// Returns null unless the body is JSON and the content type says so.
fn json_body(request: &Request) -> Value {
    let is_json = header(request, "content-type").starts_with("application/json");
    if is_json { request.body_json().unwrap_or_default() } else { Value::Null }
}

/// Returns an empty string for any value that is not a string.
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn non_empty(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

fn number(value: &Value) -> Option<usize> {
    value.as_str()?.parse().ok()
}

/// The address in `Ada <ada@example.com>`.
fn address(mailbox: &str) -> &str {
    mailbox.rsplit('<').next().unwrap_or_default().trim_end_matches('>')
}

fn hmac_sha256(key: &[u8], data: &str) -> Vec<u8> {
    aws_lc_rs::hmac::sign(
        &aws_lc_rs::hmac::Key::new(aws_lc_rs::hmac::HMAC_SHA256, key),
        data.as_bytes(),
    )
    .as_ref()
    .to_vec()
}

fn basic(username: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{username}:{password}")))
}

/// Returns the items of one page. The first page has the number 0.
fn page<T>(items: &[T], size: usize, number: usize) -> &[T] {
    items.chunks(size.max(1)).nth(number).unwrap_or_default()
}
