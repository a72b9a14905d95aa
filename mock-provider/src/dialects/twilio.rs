//! Twilio: forms, no idempotency key, a list with no reference, and callbacks signed with their
//! URL.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const ACCOUNT: &str = "AC00000000000000000000000000000000";
const TOKEN: &str = "mock-twilio-auth-token";
const API_KEY: &str = "SK00000000000000000000000000000000";
const API_SECRET: &str = "mock-twilio-api-secret";

pub struct Twilio;

impl VendorApi for Twilio {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("TWILIO_ACCOUNT_SID", ACCOUNT),
            ("TWILIO_AUTH_TOKEN", TOKEN),
            ("TWILIO_FROM", "+15550000000"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        let offered = header(request, "authorization");
        offered == basic(ACCOUNT, TOKEN) || offered == basic(API_KEY, API_SECRET)
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && resource(request) == Some(".json")
    }

    /// Twilio has no field for a reference. The mock's record needs one, so it is taken from the
    /// callback URL.
    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let is_form = header(request, "content-type") == "application/x-www-form-urlencoded";
        if !is_form {
            return None;
        }
        let form: Value = form_urlencoded::parse(&request.body).collect();
        non_empty(&form["From"]).or(non_empty(&form["MessagingServiceSid"]))?;
        let body = non_empty(&form["Body"]).or(non_empty(&form["ContentSid"]))?;
        let callback = text(&form["StatusCallback"]);
        // The fragment holds connection overrides, which Twilio neither posts to nor signs.
        let callback = callback.split('#').next()?;
        let validity = number(&form["ValidityPeriod"]);
        if !form["ValidityPeriod"].is_null() && !matches!(validity, Some(1..=36_000)) {
            return None;
        }
        let reference = callback.rsplit_once('=').map_or("", |(_, reference)| reference);
        Some(LoggedMessage {
            extra: callback.into(),
            ..LoggedMessage::new(reference, non_empty(&form["To"])?, body)
        })
    }

    fn message_id(&self, number: usize) -> String {
        format!("SM{number:032x}")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        reply(201, listed(entry, "queued"))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, code) = match why {
            Refusal::Throttled => (429, 20429),
            Refusal::Credentials => (401, 20003),
            _ => (400, 21211),
        };
        reply(status, json!({ "code": code, "message": format!("{why:?}"), "status": status }))
    }

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        let current =
            |entry: &&LoggedMessage| listed(entry, entry.status_word("delivered", "undelivered"));
        if let Some(sid) = resource(request)?.strip_prefix('/') {
            return Some(reply(200, current(log.visible(sid.strip_suffix(".json")?).first()?)));
        }
        let query = query(request);
        let size = number(&query["PageSize"]).unwrap_or(50).clamp(1, 1000);
        let number = number(&query["Page"]).unwrap_or(0);
        let all = log.visible(text(&query["To"]));
        let next = (number.saturating_add(1) < all.len().div_ceil(size)).then(|| {
            let to: String =
                form_urlencoded::byte_serialize(text(&query["To"]).as_bytes()).collect();
            format!(
                "{}?To={to}&PageSize={size}&Page={}&PageToken=PA",
                request.url.path(),
                number + 1
            )
        });
        let messages: Value = page(&all, size, number).iter().map(current).collect();
        Some(reply(200, json!({ "messages": messages, "page": number, "next_page_uri": next })))
    }

    fn callback(&self, entry: &LoggedMessage, stage: Stage) -> Option<Post> {
        let status = match stage {
            Stage::Queued => "queued",
            Stage::Sent => "sent",
            Stage::Delivered => "delivered",
            Stage::Bounced => "undelivered",
            Stage::OptedOut => "received",
            Stage::Complained => return None,
        };
        let (url, query) = entry.extra.split_at(entry.extra.find('?')?);
        let is_inbound = stage == Stage::OptedOut;
        let query = if entry.message.reference.is_empty() || is_inbound { "" } else { query };
        let (id, to) = (entry.message.id.as_str(), entry.message.to.as_str());
        let mut sorted = if is_inbound {
            vec![("Body", "Stop"), ("From", to), ("MessageSid", "SMinbound"), ("SmsStatus", status)]
        } else {
            vec![("MessageSid", id), ("MessageStatus", status), ("To", to)]
        };
        sorted.push(("AccountSid", ACCOUNT));
        if stage == Stage::Bounced {
            sorted.push(("ErrorCode", "30005"));
        }
        sorted.sort_unstable();
        let signed =
            sorted.iter().fold(format!("{url}{query}"), |text, (name, value)| text + name + value);
        let mac = Hmac::<sha1::Sha1>::new_from_slice(TOKEN.as_bytes()).ok()?.chain_update(signed);
        let headers = vec![
            ("content-type", "application/x-www-form-urlencoded".into()),
            ("x-twilio-signature", STANDARD.encode(mac.finalize().into_bytes())),
        ];
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(sorted.iter().rev())
            .finish();
        Some(Post { query: query.into(), headers, body })
    }
}

fn resource(request: &Request) -> Option<&str> {
    request.url.path().strip_prefix(&format!("/2010-04-01/Accounts/{ACCOUNT}/Messages"))
}

fn listed(LoggedMessage { message, at, .. }: &LoggedMessage, status: &str) -> Value {
    json!({
        "sid": message.id, "account_sid": ACCOUNT, "to": message.to, "body": message.body,
        "status": status, "direction": "outbound-api", "date_sent": null, "error_code": null,
        "date_created": at.strftime("%a, %d %b %Y %H:%M:%S +0000").to_string(),
    })
}
