//! Mailgun: multipart forms, a paged list of each recipient's events, and webhooks whose signature
//! does not cover the event.

use mail_parser::{MessageParser, MimeHeaders};
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "mock-mailgun-api-key";
const SIGNING_KEY: &str = "mock-mailgun-signing-key";
const DOMAIN: &str = "mg.shop.example";
/// Fewer than the caller may ask for, so that tests meet several pages.
const MESSAGES_PER_PAGE: usize = 25;

pub struct Mailgun;

impl VendorApi for Mailgun {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("MAILGUN_API_KEY", KEY),
            ("MAILGUN_SIGNING_KEY", SIGNING_KEY),
            ("MAILGUN_DOMAIN", DOMAIN),
            ("MAILGUN_FROM", "shop@shop.example"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        header(request, "authorization") == basic("api", KEY)
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST"
            && request.url.path().trim_end_matches(".mime") == format!("/v3/{DOMAIN}/messages")
    }

    /// A multipart form is MIME, so a mail parser can read it.
    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let head = format!("Content-Type: {}\r\n\r\n", header(request, "content-type"));
        let mime = [head.as_bytes(), &request.body].concat();
        let form = MessageParser::default().parse(&mime)?;
        let field = |name: &str| {
            let mut parts = form.parts.iter();
            parts
                .find(|part| {
                    part.content_disposition().and_then(|head| head.attribute("name")) == Some(name)
                })?
                .text_contents()
        };
        let body = if request.url.path().ends_with(".mime") {
            field("message")?
        } else {
            field("from")?;
            field("subject").and(field("text").or(field("html"))).or(field("template"))?
        };
        Some(LoggedMessage::new(
            field("v:didsend").unwrap_or_default(),
            address(field("to")?),
            body,
        ))
    }

    fn message_id(&self, number: usize) -> String {
        format!("20310131090000.{number}@{DOMAIN}")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(
            200,
            json!({ "id": format!("<{}>", entry.message.id), "message": "Queued. Thank you." }),
        )
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        match why {
            Refusal::Throttled => {
                reply(429, json!({ "message": "account-requests-per-sec limit exceeded" }))
            }
            Refusal::Credentials => ResponseTemplate::new(401).set_body_string("Forbidden"),
            _ => reply(400, json!({ "message": "to parameter is not a valid address." })),
        }
    }

    /// The link to the next page holds the filter and that page's number.
    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        let rest = request.url.path().strip_prefix(&format!("/v3/{DOMAIN}/events"))?;
        let query = query(request);
        let (name, number) = match rest.strip_prefix('/').and_then(|token| token.split_once('-')) {
            Some((name, number)) => {
                (String::from_utf8(hex::decode(name).ok()?).ok()?, number.parse().ok()?)
            }
            None => {
                (non_empty(&query["recipient"]).or(non_empty(&query["message-id"]))?.to_owned(), 0)
            }
        };
        let mut all = log.visible(&name);
        all.reverse();
        let events = page(&all, MESSAGES_PER_PAGE, number).iter().flat_map(|entry| {
            let last = if entry.bounced { Stage::Bounced } else { Stage::Delivered };
            [event(entry, Stage::Queued), event(entry, last)]
        });
        let next = format!(
            "https://api.mailgun.example/v3/{DOMAIN}/events/{}-{}",
            hex::encode(&name),
            number + 1
        );
        Some(reply(200, json!({ "items": events.collect::<Value>(), "paging": { "next": next } })))
    }

    fn callback(&self, entry: &LoggedMessage, stage: Stage) -> Option<Post> {
        let timestamp = jiff::Timestamp::now().as_second().to_string();
        let token = format!("{:032x}", fastrand::u128(..));
        let signature =
            hex::encode(hmac_sha256(SIGNING_KEY.as_bytes(), &format!("{timestamp}{token}")));
        let signature = json!({ "timestamp": timestamp, "token": token, "signature": signature });
        let body = json!({ "signature": signature, "event-data": event(entry, stage) }).to_string();
        Some(Post {
            query: String::new(),
            headers: vec![("content-type", "application/json".into())],
            body,
        })
    }
}

fn event(LoggedMessage { message, at, .. }: &LoggedMessage, stage: Stage) -> Value {
    let mut event = match stage {
        Stage::Queued => json!({ "event": "accepted" }),
        Stage::Sent => {
            json!({ "event": "failed", "severity": "temporary", "reason": "greylisted" })
        }
        Stage::Delivered => json!({ "event": "delivered" }),
        Stage::Complained => json!({ "event": "complained" }),
        Stage::OptedOut => json!({ "event": "unsubscribed" }),
        Stage::Bounced => json!({ "event": "failed", "severity": "permanent", "reason": "bounce" }),
    };
    event["timestamp"] = json!(at.as_second());
    event["recipient"] = json!(message.to);
    event["user-variables"] = json!({ "didsend": message.reference });
    event["message"] = json!({ "headers": { "message-id": message.id } });
    event
}
