//! SendGrid: a 202 with the ID in a header, logs that show custom arguments only in their details,
//! and a webhook signed with ECDSA.

use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair},
};
use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "SG.mock-sendgrid-api-key";
/// This pair was made for the mock, and protects nothing.
const SIGNING_KEY: &str = "MIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEHBG0wawIBAQQgV9Qtv1ke4A7C/BUlHPeBniROVNayCXzVi4kjbTCdAqihRANCAASvPeYZHAFzeoW57wLUjDGtiLRqRynFv5tEaJ708BV+CU2MZh1Oa90TsDoC6Y4jcmsYfkTFbhsL/NfW6bzQqmln";
const PUBLIC_KEY: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAErz3mGRwBc3qFue8C1IwxrYi0akcpxb+bRGie9PAVfglNjGYdTmvdE7A6AumOI3JrGH5ExW4bC/zX1um80KppZw==";
/// What follows the ID of the send in each recipient's ID.
const ID_SUFFIX: &str = ".recvd-5f54b5d587-1-0.0";

pub struct Sendgrid;

impl VendorApi for Sendgrid {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("SENDGRID_API_KEY", KEY),
            ("SENDGRID_WEBHOOK_KEY", PUBLIC_KEY),
            ("SENDGRID_FROM", "shop@shop.example"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        header(request, "authorization") == format!("Bearer {KEY}")
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && request.url.path() == "/v3/mail/send"
    }

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let mail = json_body(request);
        non_empty(&mail["from"]["email"])?;
        let body = non_empty(&mail["subject"])
            .and(non_empty(&mail["content"][0]["value"]))
            .or(non_empty(&mail["template_id"]))?;
        let personalization = &mail["personalizations"][0];
        let to = non_empty(&personalization["to"][0]["email"])?;
        let entry = LoggedMessage::new(text(&personalization["custom_args"]["didsend"]), to, body);
        Some(LoggedMessage { extra: text(&mail["subject"]).into(), ..entry })
    }

    fn message_id(&self, number: usize) -> String {
        format!("Mock{number:018}")
    }

    fn accepted(&self, entry: &LoggedMessage) -> ResponseTemplate {
        ResponseTemplate::new(202).insert_header("x-message-id", &*entry.message.id)
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, field, message) = match why {
            Refusal::Throttled => (429, None, "too many requests"),
            Refusal::Credentials => (401, None, "The provided authorization grant is invalid"),
            _ => (400, Some("personalizations.0.to.0.email"), "Does not contain a valid address."),
        };
        reply(status, json!({ "errors": [{ "field": field, "message": message }] }))
    }

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        let rest = request.url.path().strip_prefix("/v3/logs")?;
        if let Some(id) = rest.strip_prefix('/') {
            let Some(&entry) = log.visible(id.trim_end_matches(ID_SUFFIX)).first() else {
                return Some(reply(404, json!({ "errors": [{ "message": "not found" }] })));
            };
            let mut details = listed(entry);
            details["custom_args"] = json!({ "didsend": entry.message.reference });
            details["events"] = json!([]);
            return Some(reply(200, details));
        }
        let search = json_body(request);
        let query = text(&search["query"]);
        let to = query
            .strip_prefix("to_email = ")
            .and_then(|rest| rest.get(1..)?.split(rest.get(..1)?).next());
        let times: Vec<jiff::Timestamp> = query
            .split("TIMESTAMP \"")
            .skip(1)
            .filter_map(|rest| rest.split('"').next()?.parse().ok())
            .collect();
        let (Some(to), &[from, until]) = (to, times.as_slice()) else {
            return Some(self.refusal(Refusal::Invalid));
        };
        let limit = search["limit"].as_u64().and_then(|limit| limit.try_into().ok()).unwrap_or(10);
        let matches =
            log.visible(to).into_iter().filter(|entry| (from..=until).contains(&entry.at));
        Some(reply(200, json!({ "messages": matches.take(limit).map(listed).collect::<Value>() })))
    }

    fn callback(
        &self,
        LoggedMessage { message, .. }: &LoggedMessage,
        stage: Stage,
    ) -> Option<Post> {
        let (event, kind) = match stage {
            Stage::Queued => ("processed", None),
            Stage::Sent => ("deferred", None),
            Stage::Delivered => ("delivered", None),
            Stage::Complained => ("spamreport", None),
            Stage::OptedOut => ("unsubscribe", None),
            Stage::Bounced => ("bounce", Some("bounce")),
        };
        let id = format!("{}{ID_SUFFIX}", message.id);
        let events = json!([{ "event": event, "type": kind, "email": message.to, "sg_message_id": id, "didsend": message.reference }]);
        let body = format!("{events}\r\n");
        let now = jiff::Timestamp::now().as_second().to_string();
        let key = EcdsaKeyPair::from_pkcs8(
            &ECDSA_P256_SHA256_ASN1_SIGNING,
            &STANDARD.decode(SIGNING_KEY).ok()?,
        )
        .ok()?;
        let signature = key.sign(&SystemRandom::new(), format!("{now}{body}").as_bytes()).ok()?;
        let headers = vec![
            ("content-type", "application/json".into()),
            ("x-twilio-email-event-webhook-timestamp", now),
            ("x-twilio-email-event-webhook-signature", STANDARD.encode(signature)),
        ];
        Some(Post { query: String::new(), headers, body })
    }
}

fn listed(entry: &LoggedMessage) -> Value {
    json!({
        "sg_message_id": format!("{}{ID_SUFFIX}", entry.message.id), "to_email": entry.message.to,
        "from_email": "shop@shop.example", "subject": entry.extra,
        "status": entry.status_word("delivered", "bounced"), "sg_message_id_created_at": entry.at.to_string(),
    })
}
