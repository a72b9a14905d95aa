//! Resend: an idempotency key with two kinds of 409, no search, and callbacks signed by Svix.

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "re_mock_resend_api_key";
const SECRET: &str = "whsec_bW9jayByZXNlbmQgc2lnbmluZyBzZWNyZXQu";

pub struct Resend;

impl VendorApi for Resend {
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

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let mail = json_body(request);
        let content = non_empty(&mail["text"]).or(non_empty(&mail["html"]));
        let body = match non_empty(&mail["template"]["id"]) {
            // A message may have a template or content, but not both.
            Some(_) if content.is_some() => return None,
            Some(template) => template,
            None => non_empty(&mail["from"]).and(non_empty(&mail["subject"])).and(content)?,
        };
        let tag =
            mail["tags"].as_array().into_iter().flatten().find(|tag| tag["name"] == "didsend");
        let to = non_empty(&mail["to"]).or(non_empty(&mail["to"][0]))?;
        Some(LoggedMessage::new(tag.map_or("", |tag| text(&tag["value"])), to, body))
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("idempotency-key")
    }

    fn refuses_a_key_in_use(&self) -> bool {
        true
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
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

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        let entry = *log.visible(request.url.path().strip_prefix("/emails/")?).first()?;
        let message = &entry.message;
        let event = entry.status_word("delivered", "bounced");
        Some(reply(
            200,
            json!({ "object": "email", "id": message.id, "to": [message.to], "last_event": event }),
        ))
    }

    fn callback(
        &self,
        LoggedMessage { message, at, .. }: &LoggedMessage,
        stage: Stage,
    ) -> Option<Post> {
        let event = match stage {
            Stage::Queued => "email.scheduled",
            Stage::Sent => "email.sent",
            Stage::Delivered => "email.delivered",
            Stage::Complained => "email.complained",
            Stage::OptedOut => return None,
            Stage::Bounced => "email.bounced",
        };
        let mut data = json!({ "email_id": message.id, "to": [message.to], "tags": { "didsend": message.reference } });
        if stage == Stage::Bounced {
            data["bounce"] = json!({ "type": "Permanent", "subType": "General" });
        }
        let body = json!({ "type": event, "created_at": at.to_string(), "data": data }).to_string();
        let id = format!("msg_{}{stage:?}", message.id);
        let now = jiff::Timestamp::now().as_second();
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
