//! Postmark: no idempotency key, a search by metadata within one stream, and bounces only in the
//! details.

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use super::*;

const TOKEN: &str = "mock-postmark-server-token";
const PASSWORD: &str = "mock-postmark-callback-password";

pub struct Postmark;

impl VendorApi for Postmark {
    fn settings(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("POSTMARK_SERVER_TOKEN", TOKEN),
            ("POSTMARK_CALLBACK_PASSWORD", PASSWORD),
            ("POSTMARK_FROM", "shop@shop.example"),
        ]
    }

    fn is_authentic(&self, request: &Request) -> bool {
        header(request, "x-postmark-server-token") == TOKEN
    }

    fn is_send(&self, request: &Request) -> bool {
        request.method == "POST" && ["/email", "/email/withTemplate"].contains(&request.url.path())
    }

    fn read(&self, request: &Request) -> Option<LoggedMessage> {
        let mail = json_body(request);
        if header(request, "accept") != "application/json" {
            return None;
        }
        non_empty(&mail["From"])?;
        let body = match request.url.path() {
            "/email" => non_empty(&mail["TextBody"]).or(non_empty(&mail["HtmlBody"]))?.into(),
            _ => mail
                .get("TemplateId")
                .or(mail.get("TemplateAlias"))
                .and(mail.get("TemplateModel"))?
                .to_string(),
        };
        let entry = LoggedMessage::new(
            text(&mail["Metadata"]["didsend"]),
            first_recipient(non_empty(&mail["To"])?),
            &body,
        );
        Some(LoggedMessage { extra: stream(&mail["MessageStream"]).into(), ..entry })
    }

    /// During a delay in its service, Postmark leaves out `ErrorCode`. The mock leaves it out of
    /// every tenth reply.
    fn accepted(&self, LoggedMessage { message, at, .. }: &LoggedMessage) -> ResponseTemplate {
        let mut body = json!({ "To": message.to, "SubmittedAt": at.to_string(), "MessageID": message.id, "Message": "OK" });
        if !message.id.ends_with('0') {
            body["ErrorCode"] = 0.into();
        }
        reply(200, body)
    }

    fn refusal(&self, why: Refusal) -> ResponseTemplate {
        let (status, code) = match why {
            Refusal::Throttled => (429, 429),
            Refusal::Credentials => (401, 10),
            _ => (422, 300),
        };
        reply(status, json!({ "ErrorCode": code, "Message": format!("{why:?}") }))
    }

    fn look_up(&self, request: &Request, log: &MessageLog) -> Option<ResponseTemplate> {
        if let Some(rest) = request.url.path().strip_prefix("/messages/outbound")?.strip_prefix('/')
        {
            let Some(&entry) = log.visible(rest.strip_suffix("/details")?).first() else {
                return Some(reply(422, json!({ "ErrorCode": 701, "Message": "Not found" })));
            };
            let mut details = listed(entry);
            details["MessageEvents"] = json!([{ "Recipient": entry.message.to, "Type": entry.status_word("Delivered", "Bounced") }]);
            return Some(reply(200, details));
        }
        let query = query(request);
        let Some((count, offset)) = number(&query["count"]).zip(number(&query["offset"])) else {
            return Some(self.refusal(Refusal::Invalid));
        };
        let mut all = log.visible(text(&query["metadata_didsend"]));
        all.retain(|entry| entry.extra == stream(&query["messagestream"]));
        let messages: Value = all.iter().skip(offset).take(count).copied().map(listed).collect();
        Some(reply(200, json!({ "TotalCount": all.len(), "Messages": messages })))
    }

    fn callback(&self, entry: &LoggedMessage, stage: Stage) -> Option<Post> {
        let mut body = match stage {
            Stage::Queued => return None,
            Stage::Sent => {
                json!({ "RecordType": "Bounce", "Type": "Transient", "Email": entry.message.to })
            }
            Stage::Delivered => json!({ "RecordType": "Delivery", "Recipient": entry.message.to }),
            Stage::Complained => {
                json!({ "RecordType": "SpamComplaint", "Type": "SpamComplaint", "Email": entry.message.to })
            }
            Stage::OptedOut => json!({
                "RecordType": "SubscriptionChange", "Recipient": entry.message.to, "Origin": "Recipient",
                "SuppressSending": true, "SuppressionReason": "ManualSuppression",
            }),
            Stage::Bounced => {
                json!({ "RecordType": "Bounce", "Type": "HardBounce", "Email": entry.message.to })
            }
        };
        body["MessageID"] = json!(entry.message.id);
        body["Metadata"] = json!({ "didsend": entry.message.reference });
        Some(Post::json(body, basic("didsend", PASSWORD)))
    }
}

/// A list is joined with commas, and a display name may hold commas too.
fn first_recipient(list: &str) -> &str {
    let at = list.find('@').unwrap_or(0);
    list[at..].find(", ").map_or(list, |end| &list[..at + end])
}

fn stream(value: &Value) -> &str {
    non_empty(value).unwrap_or("outbound")
}

fn listed(LoggedMessage { message, at, extra, .. }: &LoggedMessage) -> Value {
    json!({
        "MessageID": message.id, "MessageStream": extra, "Recipients": [message.to], "Status": "Sent",
        "ReceivedAt": at.to_string(), "Metadata": { "didsend": message.reference },
    })
}
