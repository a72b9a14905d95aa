//! GOV.UK Notify: a fresh JWT for each request, templates only, and a search by reference.

use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "mock-11111111-1111-4111-8111-111111111111-22222222-2222-4222-8222-222222222222";
const TOKEN: &str = "mock-notify-callback-token";

pub struct GovukNotify;

impl Api for GovukNotify {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[("NOTIFY_API_KEY", KEY), ("NOTIFY_CALLBACK_TOKEN", TOKEN)]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        let (service, secret) = (&KEY[5..41], &KEY[42..]);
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

    /// It refuses any field that it does not know.
    fn read(&self, request: &Request) -> Option<Entry> {
        let own: &[_] = match request.url.path().ends_with("sms") {
            true => &["phone_number", "sms_sender_id"],
            false => &[
                "email_address",
                "email_reply_to_id",
                "one_click_unsubscribe_url",
                "sanitise_content_for",
            ],
        };
        let body = json_body(request);
        let is_known = |name: &String| {
            own.contains(&&**name)
                || ["template_id", "personalisation", "reference"].contains(&&**name)
        };
        let template = filled(&body["template_id"])
            .filter(|_| body.as_object().is_some_and(|it| it.keys().all(is_known)))?;
        Some(Entry::new(text(&body["reference"]), filled(&body[own[0]])?, template))
    }

    fn keeps(&self, to: &str) -> bool {
        let is_simulated = ["7700900000", "7700900111", "7700900222"]
            .iter()
            .any(|it| to.replace(' ', "").ends_with(it));
        !is_simulated && !to.starts_with("simulate-delivered")
    }

    fn accepted(&self, Entry { message, .. }: &Entry) -> ResponseTemplate {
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

    /// `links.next` is on every page that is not empty, the last included.
    fn look_up(&self, request: &Request, shelf: &Shelf) -> Option<ResponseTemplate> {
        let query = Some(query(request)).filter(|_| request.url.path() == "/v2/notifications")?;
        let mut all = shelf.under(text(&query["reference"]));
        all.retain(|entry| filled(&query["older_than"]).is_none_or(|id| *entry.message.id < *id));
        let mut links = json!({ "current": request.url.as_str() });
        if let Some(last) = all.last() {
            links["next"] = format!("{}&older_than={}", request.url, last.message.id).into();
        }
        let listed = all.iter().map(|entry| {
            let (message, status) = (&entry.message, entry.fate("delivered", "permanent-failure"));
            let (email, phone) = if message.to.contains('@') { (Some(&message.to), None) } else { (None, Some(&message.to)) };
            json!({ "id": message.id, "reference": message.reference, "email_address": email, "phone_number": phone, "status": status })
        });
        Some(reply(200, json!({ "notifications": listed.collect::<Value>(), "links": links })))
    }

    fn callback(&self, Entry { message, .. }: &Entry, stage: Stage) -> Option<Post> {
        let status = match stage {
            Stage::Queued | Stage::Sent => return None,
            Stage::Delivered => "delivered",
            Stage::Bounced => "permanent-failure",
        };
        let body = json!({ "id": message.id, "reference": message.reference, "to": message.to, "status": status });
        Some(Post::json(body, format!("Bearer {TOKEN}")))
    }
}
