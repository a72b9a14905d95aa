//! Resend: a key with two kinds of 409, no search, and callbacks signed by Svix.

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "re_mock_resend_api_key";
const SECRET: &str = "whsec_bW9jayByZXNlbmQgc2lnbmluZyBzZWNyZXQu";

pub struct Resend;

impl Api for Resend {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("RESEND_API_KEY", KEY),
            ("RESEND_SIGNING_SECRET", SECRET),
            ("RESEND_FROM", "shop@shop.example"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        header(request, "authorization") == format!("Bearer {KEY}")
            && !header(request, "user-agent").is_empty()
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && request.url.path() == "/emails"
    }

    fn read(&self, request: &Request) -> Option<Entry> {
        let mail = json_body(request);
        let content = filled(&mail["text"]).or(filled(&mail["html"]));
        let body = match filled(&mail["template"]["id"]) {
            Some(template) => Some(template).filter(|_| content.is_none())?,
            None => filled(&mail["from"]).and(filled(&mail["subject"])).and(content)?,
        };
        let tag =
            mail["tags"].as_array().into_iter().flatten().find(|tag| tag["name"] == "didsend");
        let to = filled(&mail["to"]).or(filled(&mail["to"][0]))?;
        Some(Entry::new(tag.map_or("", |tag| text(&tag["value"])), to, body))
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("idempotency-key")
    }

    fn accepted(&self, entry: &Entry) -> ResponseTemplate {
        reply(200, json!({ "id": entry.message.id }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let error = |status, name| {
            reply(status, json!({ "statusCode": status, "name": name, "message": name }))
        };
        match why {
            Refusal::Invalid => error(422, "validation_error"),
            Refusal::Throttled => {
                error(429, "rate_limit_exceeded").insert_header("retry-after", "1")
            }
            Refusal::Credentials => error(403, "invalid_api_key"),
            Refusal::KeyReused => error(409, "invalid_idempotent_request"),
            Refusal::KeyInUse => error(409, "concurrent_idempotent_requests"),
        }
    }

    fn look_up(&self, request: &Request, shelf: &Shelf) -> Option<ResponseTemplate> {
        let entry = *shelf.under(request.url.path().strip_prefix("/emails/")?).first()?;
        let (message, event) = (&entry.message, entry.fate("delivered", "bounced"));
        Some(reply(
            200,
            json!({ "object": "email", "id": message.id, "to": [message.to], "last_event": event }),
        ))
    }

    fn callback(&self, Entry { message, at, .. }: &Entry, stage: Stage) -> Option<Post> {
        let event = match stage {
            Stage::Queued => "email.scheduled",
            Stage::Sent => "email.sent",
            Stage::Delivered => "email.delivered",
            Stage::Bounced => "email.bounced",
        };
        let data = json!({ "email_id": message.id, "to": [message.to], "tags": { "didsend": message.reference } });
        let body = json!({ "type": event, "created_at": at.to_string(), "data": data }).to_string();
        let (id, now) =
            (format!("msg_{}{stage:?}", message.id), jiff::Timestamp::now().as_second());
        let signature =
            standardwebhooks::Webhook::new(SECRET).ok()?.sign(&id, now, body.as_bytes()).ok()?;
        let headers = vec![
            ("content-type", "application/json".into()),
            ("svix-id", id),
            ("svix-timestamp", now.to_string()),
            ("svix-signature", signature),
        ];
        Some(Post { query: String::new(), headers, body })
    }
}
