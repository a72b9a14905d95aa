//! Infobip: the sender chooses the message's ID, a rejection comes within a 200, and a delivery
//! report has no signature.

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const KEY: &str = "mock-infobip-api-key";

pub struct Infobip;

impl VendorApi for Infobip {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("INFOBIP_API_KEY", KEY),
            ("INFOBIP_CALLBACK_SECRET", "mock-infobip-callback-secret"),
            ("INFOBIP_FROM", "MockShop"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        header(request, "authorization") == format!("App {KEY}")
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && request.url.path() == "/sms/3/messages"
    }

    /// Infobip writes numbers with no `+`. The mock's record has one, as for every other vendor.
    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let message = &json_body(request)["messages"][0];
        let destination = &message["destinations"][0];
        let id = text(&destination["messageId"]);
        let to = format!("+{}", non_empty(&destination["to"])?);
        let mut entry = LoggedMessage::new(id, &to, non_empty(&message["content"]["text"])?);
        entry.message.id = id.into();
        entry.extra = text(&message["webhooks"]["callbackData"]).into();
        Some(entry)
    }

    fn accepted(&self, LoggedMessage { message, .. }: &LoggedMessage) -> ResponseTemplate {
        let sent = json!({ "messageId": message.id, "destination": &message.to[1..], "status": status(Stage::Queued) });
        reply(200, json!({ "messages": [sent] }))
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let error =
            |status| reply(status, json!({ "errorCode": format!("E{status}"), "violations": [] }));
        match why {
            Refusal::Throttled => error(429),
            Refusal::Credentials => error(401),
            _ => {
                let status = json!({ "groupId": 5, "groupName": "REJECTED", "id": 52, "name": "REJECTED_DESTINATION" });
                reply(200, json!({ "messages": [{ "messageId": "rejected", "status": status }] }))
            }
        }
    }

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        if request.url.path() != "/sms/3/logs" {
            return None;
        }
        let logs = log.visible(text(&query(request)["messageId"])).into_iter().map(|entry| {
            let mut log =
                report(entry, if entry.bounced { Stage::Bounced } else { Stage::Delivered });
            log["destination"] = json!(&entry.message.to[1..]);
            log
        });
        Some(reply(200, json!({ "results": logs.collect::<Value>() })))
    }

    fn callback(&self, entry: &LoggedMessage, stage: Stage) -> Option<Post> {
        let mut report = report(entry, stage);
        report["to"] = json!(&entry.message.to[1..]);
        report["callbackData"] = json!(entry.extra);
        let headers = vec![("content-type", "application/json".into())];
        Some(Post {
            query: String::new(),
            headers,
            body: json!({ "results": [report] }).to_string(),
        })
    }
}

fn report(entry: &LoggedMessage, stage: Stage) -> Value {
    let is_bounce = stage == Stage::Bounced;
    let error = json!({ "name": if is_bounce { "EC_UNKNOWN_SUBSCRIBER" } else { "NO_ERROR" }, "permanent": is_bounce });
    json!({ "messageId": entry.message.id, "status": status(stage), "error": error })
}

fn status(stage: Stage) -> Value {
    let (group, name) = match stage {
        Stage::Queued => ("PENDING", "PENDING_ACCEPTED"),
        Stage::Sent => ("PENDING", "PENDING_ENROUTE"),
        Stage::Delivered | Stage::Complained | Stage::OptedOut => {
            ("DELIVERED", "DELIVERED_TO_HANDSET")
        }
        Stage::Bounced => ("UNDELIVERABLE", "UNDELIVERABLE_NOT_DELIVERED"),
    };
    json!({ "groupName": group, "name": name })
}
