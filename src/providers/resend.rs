//! Resend. It sends once per idempotency key, and returns our key as a tag in its webhooks.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    Adapter, Cursor, Endpoint, Field, Incoming, KEY_TAG, Page, Question, Reply, Request, Uncarried,
    endpoint::with_header,
    json::{self, Object},
    mail,
    refusal::{RefusalOf, scoped, sender_name},
};
use crate::model::{
    CallReport, Callback, Compose, Delivery, Doubt, FixedRequest, GroupKind, Listed, LookupFault,
    Message, Record, Verdict,
};

pub const BASE_URL: &str = "https://api.resend.com";
pub const KEY_WINDOW: Duration = Duration::from_secs(86_400);
const RESERVED: [&str; 11] = [
    "from",
    "to",
    "cc",
    "bcc",
    "subject",
    "text",
    "html",
    "reply_to",
    "headers",
    "attachments",
    "template",
];

pub struct Resend {
    pub endpoint: Endpoint,
    pub api_key: String,
}

impl Resend {
    fn body(&self, message: &Message) -> Result<Object, Uncarried> {
        use Field::*;
        mail::check(message)?;
        let sender = self.endpoint.sender(message);
        if message.vendor_template.is_some() {
            // The template may have a sender and a subject of its own.
            let carried = [From, ReplyTo, Subject, Headers, Attachments, VendorTemplate, Data];
            self.endpoint.carries(message, &carried, "the content from `vendor_template`")?;
        } else {
            mail::check_content(message)?;
            sender.ok_or_else(|| self.endpoint.no_sender())?;
        }
        if let Some((name, _)) =
            message.data.iter().find(|(_, it)| !it.is_string() && !it.is_number())
        {
            return Err(Uncarried::new(format!("data.{name}"), "must be text or a number"));
        }
        let template = message.vendor_template.as_ref();
        let body = json::present(json!({
            "from": sender,
            "to": [message.to],
            "reply_to": message.reply_to,
            "subject": message.subject,
            "text": message.body,
            "html": message.html,
            "headers": message.headers,
            "attachments": message.attachments,
            "template": template.map(|id| json::present(json!({ "id": id, "variables": message.data }))),
        }));
        let mut body = self.endpoint.with_options(body, message, &RESERVED)?;
        body.retain(|name, _| !name.eq_ignore_ascii_case("tags"));
        body.insert("tags".into(), self.tags(message)?.into());
        Ok(body)
    }

    /// The producer's own.
    fn tags(&self, message: &Message) -> Result<Vec<Value>, Uncarried> {
        let Some(given) = self.endpoint.option(message, "tags") else { return Ok(Vec::new()) };
        let is_own =
            |tag: &Value| tag["name"].as_str().is_some_and(|it| !it.eq_ignore_ascii_case(KEY_TAG));
        given.as_array().filter(|tags| tags.iter().all(is_own)).cloned().ok_or_else(|| {
            let why = format!(
                "must be a list of objects with `name` and `value`, none named `{KEY_TAG}`"
            );
            Uncarried::new(self.endpoint.option_field("tags"), why)
        })
    }

    /// Resend calls most errors `validation_error`, so their text has to tell them apart.
    fn refusal(&self, status: u16, error: &Value, message: &Message) -> Option<RefusalOf> {
        let name = error["name"].as_str().unwrap_or_default();
        let text = error["message"].as_str().unwrap_or_default();
        let is_about_key = name.ends_with("_api_key")
            || text.starts_with("API key is")
            || text.starts_with("The associated domain with your API key");
        let is_about_template = name == "not_found" || text.starts_with("Template not found");
        if status == 403 && text.contains("not authorized to send emails from") {
            Some(self.group(GroupKind::Sender, message))
        } else if is_about_key {
            Some(RefusalOf::Account)
        } else if status == 403 && name == "validation_error" {
            // The domain is not verified, or is `resend.dev`, which reaches only the account's owner.
            Some(self.group(GroupKind::Sender, message))
        } else if name == "invalid_from_address" || text.starts_with("Invalid `from` field") {
            Some(RefusalOf::malformed_sender(message))
        } else if is_about_template && message.vendor_template.is_some() {
            Some(self.group(GroupKind::Template, message))
        } else {
            None
        }
    }

    /// Resend verifies domains and not addresses, so a sender is named by its domain.
    fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        let domain = |from: &str| {
            let address = sender_name(from);
            address.rsplit('@').next().unwrap_or_default().to_lowercase()
        };
        match kind {
            // With no `from` in the request, the sender is the template's own.
            GroupKind::Sender if self.endpoint.sender(message).is_none() => {
                RefusalOf::template(message)
            }
            GroupKind::Sender => self.endpoint.sender_group(message, domain),
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Stream | GroupKind::Channel => RefusalOf::Recipient,
        }
    }

    fn authorised(&self, request: Request) -> Option<Request> {
        with_header(request, "authorization", &format!("Bearer {}", self.api_key))
    }
}

impl Compose for Resend {
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest> {
        let mut body = self.body(message).ok()?;
        body.get_mut("tags")?.as_array_mut()?.push(json!({ "name": KEY_TAG, "value": record.key }));
        Some(json::fixed(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).name_as(kind)
    }
}

impl Adapter for Resend {
    fn check(&self, message: &Message) -> Result<(), Uncarried> {
        self.body(message).map(drop)
    }

    fn send_request(&self, record: &Record, _: &Message, fixed: FixedRequest) -> Option<Request> {
        let request = self.authorised(self.endpoint.post_json(&["emails"], &fixed.body))?;
        with_header(request, "idempotency-key", &record.key.to_string())
    }

    /// Its other 409 says that the first request is still running, which a later repeat settles.
    fn read_send(&self, reply: &Reply, message: &Message) -> CallReport {
        let body = reply.json();
        let (id, code) = (json::message_id(&body["id"]), json::word(&body["name"]));
        let verdict = match (reply.status, code.as_deref()) {
            (409, Some("invalid_idempotent_request")) => Verdict::Doubt(Doubt::KeyTaken),
            _ => reply.usual_verdict(&id),
        };
        scoped(reply.report(verdict, id, code), self.refusal(reply.status, &body, message))
    }

    /// It cannot be searched, so it is only ever asked about a message that it has named.
    fn lookup_request(&self, question: &Question, _: &Cursor) -> Option<Request> {
        self.authorised(self.endpoint.request(Method::GET, &["emails", question.message_id?], &[]))
    }

    fn read_lookup(
        &self,
        question: &Question,
        _: &Cursor,
        reply: &Reply,
    ) -> Result<Page, LookupFault> {
        let body = reply.answer()?;
        let message_id = json::message_id(&body["id"]);
        let event =
            body["last_event"].as_str().filter(|_| message_id.as_deref() == question.message_id);
        let delivery =
            fate(event.ok_or(LookupFault::Unreadable)?).ok_or(LookupFault::UnknownStatusWord)?;
        Ok(Page::last([Ok(Listed::Accepted { message_id, delivery })]))
    }

    fn read_callback(&self, incoming: &Incoming) -> Option<Vec<Callback>> {
        let event = incoming.fields();
        let (status, data) = (json::word(&event["type"])?, &event["data"]);
        let (key, message_id) =
            (json::key(&data["tags"][KEY_TAG]), json::message_id(&data["email_id"]));
        let delivery = status.strip_prefix("email.").and_then(fate);
        Some(
            delivery
                .map(|delivery| Callback { key, message_id, status, delivery })
                .into_iter()
                .collect(),
        )
    }
}

/// `None` for an event that no outgoing message has.
fn fate(event: &str) -> Option<Option<Delivery>> {
    match event {
        "queued" | "scheduled" | "sent" | "delivery_delayed" => Some(None),
        "delivered" | "opened" | "clicked" | "complained" => Some(Some(Delivery::Delivered)),
        "bounced" | "failed" | "suppressed" | "canceled" => Some(Some(Delivery::Undelivered)),
        _ => None,
    }
}
