//! The mock's own API, for the `http` kind. It needs no credentials.

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const CALLBACK_TOKEN: &str = "mock-callback-token";
const PAGE: usize = 20;

pub struct Plain;

impl VendorApi for Plain {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[("CALLBACK_TOKEN", CALLBACK_TOKEN)]
    }

    fn is_authentic(&self, _: &Request) -> bool {
        true
    }

    fn is_send(&self, request: &Request) -> bool {
        request.url.path() == "/send"
    }

    /// Takes the fields from a JSON body, a form or the query string.
    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let fields = request.body_json::<Value>().unwrap_or_else(|_| {
            form_urlencoded::parse(&request.body).chain(request.url.query_pairs()).collect()
        });
        let reference = fields["reference"].as_str().unwrap_or(header(request, "idempotency-key"));
        let body = fields["body"].as_str().unwrap_or(text(&fields["text"]));
        Some(LoggedMessage::new(reference, non_empty(&fields["to"])?, body))
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("idempotency-key")
    }

    fn message_id(&self, number: usize) -> String {
        format!("msg-{number}")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(200, json!({ "id": entry.message.id, "status": "accepted" }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let error = |status, code| reply(status, json!({ "error": code }));
        match why {
            Refusal::Invalid => error(422, "invalid_recipient"),
            Refusal::Throttled => error(429, "slow_down"),
            Refusal::Credentials => error(401, "unauthorised"),
            Refusal::KeyReused => error(409, "key_reused"),
            Refusal::KeyInUse => error(409, "key_in_use"),
        }
    }

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        if request.url.path() != "/messages" {
            return None;
        }
        let query = query(request);
        if let Some(reference) = query["reference"].as_str() {
            let messages = log.visible(reference).into_iter().rev().map(listed);
            return Some(reply(200, json!({ "messages": messages.collect::<Value>() })));
        }
        let Some(to) = query["to"].as_str() else {
            return Some(reply(400, json!({ "error": "missing_reference" })));
        };
        let all = log.visible(to);
        let number = number(&query["page"]).unwrap_or(1).max(1);
        let next_page = (number < all.len().div_ceil(PAGE)).then(|| number + 1);
        let to: String = form_urlencoded::byte_serialize(to.as_bytes()).collect();
        let messages: Value = page(&all, PAGE, number - 1).iter().copied().map(listed).collect();
        let next = next_page.map(|page| format!("/messages?to={to}&page={page}"));
        Some(reply(200, json!({ "messages": messages, "next": next, "next_page": next_page })))
    }

    fn callback(&self, entry: &LoggedMessage, stage: Stage) -> Option<Post> {
        let mut body = listed(entry);
        body["status"] = format!("{stage:?}").to_lowercase().into();
        Some(Post::json(body, format!("Bearer {CALLBACK_TOKEN}")))
    }
}

fn listed(entry: &LoggedMessage) -> Value {
    let message = &entry.message;
    let status = entry.status_word("delivered", "bounced");
    json!({ "id": message.id, "reference": message.reference, "to": message.to, "status": status })
}
