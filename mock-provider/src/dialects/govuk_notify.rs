//! GOV.UK Notify: a fresh JWT for each request, templates only, and a search by reference.

use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "mock-11111111-1111-4111-8111-111111111111-22222222-2222-4222-8222-222222222222";
const TOKEN: &str = "mock-notify-callback-token";

pub struct GovukNotify;

impl VendorApi for GovukNotify {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[("NOTIFY_API_KEY", KEY), ("NOTIFY_CALLBACK_TOKEN", TOKEN)]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        let service = &KEY[5..41];
        let secret = &KEY[42..];
        let check = |token: &str| {
            let (signed, signature) = token.rsplit_once('.')?;
            let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).ok()?;
            mac.chain_update(signed).verify_slice(&URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
            let claims: Value =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?)
                    .ok()?;
            Some(
                claims["iss"] == service
                    && claims["iat"].as_i64()?.abs_diff(jiff::Timestamp::now().as_second()) <= 30,
            )
        };
        header(request, "authorization").strip_prefix("Bearer ").and_then(check).unwrap_or(false)
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST"
            && ["/v2/notifications/sms", "/v2/notifications/email"].contains(&request.url.path())
    }

    /// Notify refuses a request with any field that it does not know.
    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let own: &[_] = if request.url.path().ends_with("sms") {
            &["phone_number", "sms_sender_id"]
        } else {
            &[
                "email_address",
                "email_reply_to_id",
                "one_click_unsubscribe_url",
                "sanitise_content_for",
            ]
        };
        let body = json_body(request);
        let is_known = |name: &String| {
            own.contains(&&**name)
                || ["template_id", "personalisation", "reference"].contains(&&**name)
        };
        if !body.as_object()?.keys().all(is_known) {
            return None;
        }
        let template = non_empty(&body["template_id"])?;
        Some(LoggedMessage::new(text(&body["reference"]), non_empty(&body[own[0]])?, template))
    }

    fn delivers_to(&self, to: &str) -> bool {
        let is_simulated = ["7700900000", "7700900111", "7700900222"]
            .iter()
            .any(|ending| to.replace(' ', "").ends_with(ending));
        !is_simulated && !to.starts_with("simulate-delivered")
    }

    fn accepted(&self, LoggedMessage { message, .. }: &LoggedMessage) -> ResponseTemplate {
        reply(
            201,
            json!({ "id": message.id, "reference": message.reference, "template": { "id": message.body } }),
        )
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, error) = match why {
            Refusal::Throttled => (429, "RateLimitError"),
            Refusal::Credentials => (403, "AuthError"),
            _ => (400, "BadRequestError"),
        };
        reply(
            status,
            json!({ "status_code": status, "errors": [{ "error": error, "message": error }] }),
        )
    }

    /// `links.next` is present on every page that has records, even on the last one.
    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        if request.url.path() != "/v2/notifications" {
            return None;
        }
        let query = query(request);
        let mut all = log.visible(text(&query["reference"]));
        all.retain(|entry| {
            non_empty(&query["older_than"]).is_none_or(|id| *entry.message.id < *id)
        });
        let mut links = json!({ "current": request.url.as_str() });
        if let Some(last) = all.last() {
            links["next"] = format!("{}&older_than={}", request.url, last.message.id).into();
        }
        let listed = all.iter().map(|entry| {
            let message = &entry.message;
            let status = entry.status_word("delivered", "permanent-failure");
            let (email, phone) = if message.to.contains('@') { (Some(&message.to), None) } else { (None, Some(&message.to)) };
            json!({ "id": message.id, "reference": message.reference, "email_address": email, "phone_number": phone, "status": status })
        });
        Some(reply(200, json!({ "notifications": listed.collect::<Value>(), "links": links })))
    }

    fn callback(
        &self,
        LoggedMessage { message, .. }: &LoggedMessage,
        stage: Stage,
    ) -> Option<Post> {
        let status = match stage {
            Stage::Queued | Stage::Sent | Stage::Complained | Stage::OptedOut => return None,
            Stage::Delivered => "delivered",
            Stage::Bounced => "permanent-failure",
        };
        let body = json!({ "id": message.id, "reference": message.reference, "to": message.to, "status": status });
        Some(Post::json(body, format!("Bearer {TOKEN}")))
    }
}
