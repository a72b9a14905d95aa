//! Telnyx: an idempotency key whose misuse is a 422, no search, and webhooks signed with Ed25519.

use aws_lc_rs::signature::Ed25519KeyPair;
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "KEYmock-telnyx-api-key";
const SIGNING_SEED: &[u8; 32] = b"the mock of telnyx signs with it";
const PUBLIC_KEY: &str = "1p80rI96zTJyz5g0lwMGrJ1Gz5pL3VA0MC4Z5gJ2xRg=";

pub struct Telnyx;

impl VendorApi for Telnyx {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("TELNYX_API_KEY", KEY),
            ("TELNYX_PUBLIC_KEY", PUBLIC_KEY),
            ("TELNYX_FROM", "+15550000000"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        header(request, "authorization") == format!("Bearer {KEY}")
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && request.url.path() == "/v2/messages"
    }

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let message = json_body(request);
        non_empty(&message["from"]).or(non_empty(&message["messaging_profile_id"]))?;
        let reference = header(request, "idempotency-key");
        let entry =
            LoggedMessage::new(reference, non_empty(&message["to"])?, non_empty(&message["text"])?);
        // The reference is taken out, so that a test can build a webhook that lacks it.
        Some(LoggedMessage {
            extra: text(&message["webhook_url"]).replace(reference, "{}"),
            ..entry
        })
    }

    fn key_header(&self) -> Option<&'static str> {
        Some("idempotency-key")
    }

    fn refuses_a_key_in_use(&self) -> bool {
        true
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(200, json!({ "data": message(entry, "queued") }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, code) = match why {
            Refusal::Invalid => (400, "40310"),
            Refusal::Throttled => (429, "10011"),
            Refusal::Credentials => (401, "10009"),
            Refusal::KeyReused => (422, "10027"),
            Refusal::KeyInUse => (409, "10036"),
        };
        reply(status, json!({ "errors": [{ "code": code, "title": format!("{why:?}") }] }))
    }

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        let entry = *log.visible(request.url.path().strip_prefix("/v2/messages/")?).first()?;
        Some(reply(
            200,
            json!({ "data": message(entry, entry.status_word("delivered", "delivery_failed")) }),
        ))
    }

    fn callback(&self, entry: &LoggedMessage, stage: Stage) -> Option<Post> {
        let (event, status) = match stage {
            Stage::Queued | Stage::Complained => return None,
            Stage::OptedOut => ("message.received", "webhook_delivered"),
            Stage::Sent => ("message.sent", "sent"),
            Stage::Delivered => ("message.finalized", "delivered"),
            Stage::Bounced => ("message.finalized", "delivery_failed"),
        };
        let payload = match stage {
            Stage::OptedOut => {
                json!({ "direction": "inbound", "from": { "phone_number": entry.message.to }, "text": "stop", "autoresponse_type": "STOP" })
            }
            _ => message(entry, status),
        };
        let body =
            json!({ "data": { "record_type": "event", "event_type": event, "payload": payload } })
                .to_string();
        let now = jiff::Timestamp::now().as_second().to_string();
        let signature = Ed25519KeyPair::from_seed_unchecked(SIGNING_SEED)
            .ok()?
            .sign(format!("{now}|{body}").as_bytes());
        let headers = vec![
            ("content-type", "application/json".into()),
            ("telnyx-timestamp", now),
            ("telnyx-signature-ed25519", STANDARD.encode(signature)),
        ];
        Some(Post { query: String::new(), headers, body })
    }
}

fn message(LoggedMessage { message, extra, .. }: &LoggedMessage, status: &str) -> Value {
    let errors = if status == "delivery_failed" { json!([{ "code": "40012" }]) } else { json!([]) };
    json!({
        "record_type": "message", "direction": "outbound", "id": message.id, "errors": errors,
        "to": [{ "phone_number": message.to, "status": status }],
        "webhook_url": extra.replace("{}", &message.reference),
    })
}
