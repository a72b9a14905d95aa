//! Resend's requests, replies and webhooks.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    model::{
        CallReport, Callback, DeliveryReport, Doubt, GroupKind, LookupFault, Message,
        RecipientKind, Record, RenderRequest, RenderedRequest, VendorRecord, Verdict,
    },
    providers::{
        adapter::{Adapter, KEY_TAG, UnsupportedField},
        callback::CallbackRequest,
        common::{
            field::Field,
            json::{self, Object},
            mail,
            refusal::{RefusalOf, sender_name, with_refusal_scope},
        },
        http::{Endpoint, HttpAdapter, with_header},
        lookup::{LookupCursor, LookupPage, LookupQuery},
        transport::{HttpReply, Request},
    },
};

/// A notification's options may not set these members of the request.
const RESERVED_OPTIONS: [&str; 11] = [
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
}

impl Resend {
    fn body(&self, message: &Message) -> Result<Object, UnsupportedField> {
        use Field::*;
        mail::check(message)?;
        let sender = self.endpoint.sender(message);
        if message.vendor_template.is_some() {
            // The template may have a sender and a subject of its own.
            let carried =
                [Cc, Bcc, From, ReplyTo, Subject, Headers, Attachments, VendorTemplate, Data];
            self.endpoint.check_only_fields(
                message,
                &carried,
                "the content from `vendor_template`",
            )?;
        } else {
            mail::check_content(message)?;
            sender.ok_or_else(|| self.endpoint.no_sender())?;
        }
        if let Some((name, _)) =
            message.data.iter().find(|(_, value)| !value.is_string() && !value.is_number())
        {
            return Err(UnsupportedField::new(format!("data.{name}"), "must be text or a number"));
        }
        let template = message.vendor_template.as_ref();
        let body = json::without_empty_members(json!({
            "from": sender,
            "to": mail::recipient_list(message, RecipientKind::To),
            "cc": mail::recipient_list(message, RecipientKind::Cc),
            "bcc": mail::recipient_list(message, RecipientKind::Bcc),
            "reply_to": message.reply_to,
            "subject": message.subject,
            "text": message.body,
            "html": message.html,
            "headers": message.headers,
            "attachments": message.attachments,
            "template": template.map(|id| json::without_empty_members(json!({ "id": id, "variables": message.data }))),
        }));
        let mut body = self.endpoint.with_options(body, message, &RESERVED_OPTIONS)?;
        body.retain(|name, _| !name.eq_ignore_ascii_case("tags"));
        body.insert("tags".into(), self.tags(message)?.into());
        Ok(body)
    }

    /// The producer's own tags. Our key is added to them later.
    fn tags(&self, message: &Message) -> Result<Vec<Value>, UnsupportedField> {
        let Some(given) = self.endpoint.option(message, "tags") else { return Ok(Vec::new()) };
        let is_own = |tag: &Value| {
            tag["name"].as_str().is_some_and(|name| !name.eq_ignore_ascii_case(KEY_TAG))
        };
        given.as_array().filter(|tags| tags.iter().all(is_own)).cloned().ok_or_else(|| {
            let reason = format!(
                "must be a list of objects with `name` and `value`, none named `{KEY_TAG}`"
            );
            UnsupportedField::new(self.endpoint.option_field("tags"), reason)
        })
    }

    /// What an error is about. Resend names most errors `validation_error`, so their text has to
    /// tell them apart.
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
            // The domain is not verified, or is `resend.dev`, which reaches only our own address.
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
}

impl RenderRequest for Resend {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let mut body = self.body(message).ok()?;
        body.get_mut("tags")?.as_array_mut()?.push(json!({ "name": KEY_TAG, "value": record.key }));
        Some(json::rendered_request(body))
    }

    fn group_name(&self, kind: GroupKind, message: &Message) -> Option<String> {
        self.group(kind, message).group_name(kind)
    }
}

impl Adapter for Resend {
    fn check(&self, message: &Message) -> Result<(), UnsupportedField> {
        self.body(message).map(drop)
    }

    fn read_callback(&self, request: &CallbackRequest) -> Option<Vec<Callback>> {
        let event = request.fields();
        let status = json::scalar_text(&event["type"])?;
        let Some(delivery) = status.strip_prefix("email.").and_then(accepted_status) else {
            return Some(Vec::new());
        };
        let delivery = match event["data"]["bounce"]["type"].as_str() {
            Some("Permanent") if status == "email.bounced" => DeliveryReport::HARD_BOUNCE,
            Some("Transient") if status == "email.bounced" => DeliveryReport::SOFT_BOUNCE,
            _ => delivery,
        };
        // Resend posts one event for each recipient. One that lists several does not say which of
        // them it is about.
        let delivery = match event["data"]["to"].as_array().map(Vec::as_slice) {
            Some([only]) => delivery.about(only.as_str()),
            _ => delivery,
        };
        let key = json::idempotency_key(&event["data"]["tags"][KEY_TAG]);
        let message_id = json::message_id(&event["data"]["email_id"]);
        Some(vec![Callback::new(key, message_id, status, delivery)])
    }
}

impl HttpAdapter for Resend {
    fn send_request(
        &self,
        record: &Record,
        _: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let request = self.endpoint.post_json(&["emails"], &rendered.body);
        with_header(request, "idempotency-key", &record.key.to_string())
    }

    /// Resend has two 409s, and both are doubt. One says that our key was used with other content.
    /// The other says that the first request is still running, which a later repeat resolves.
    fn read_send(&self, reply: &HttpReply, message: &Message) -> CallReport {
        let body = reply.json();
        let id = json::message_id(&body["id"]);
        let code = json::scalar_text(&body["name"]);
        let verdict = match (reply.status, code.as_deref()) {
            (409, Some("invalid_idempotent_request")) => Verdict::Doubt(Doubt::KeyTaken),
            _ => reply.usual_verdict(&id),
        };
        with_refusal_scope(
            reply.report(verdict, id, code),
            self.refusal(reply.status, &body, message),
        )
    }

    /// Resend cannot be searched, so it can be asked only about a message whose ID we know.
    fn lookup_request(&self, query: &LookupQuery, _: &LookupCursor) -> Option<Request> {
        Some(self.endpoint.request(Method::GET, &["emails", query.message_id?], &[]))
    }

    fn read_lookup(
        &self,
        query: &LookupQuery,
        _: &LookupCursor,
        reply: &HttpReply,
    ) -> Result<LookupPage, LookupFault> {
        let body = reply.lookup_body()?;
        let message_id = json::message_id(&body["id"]);
        if message_id.as_deref() != query.message_id {
            return Err(LookupFault::Unreadable);
        }
        let event = body["last_event"].as_str().ok_or(LookupFault::Unreadable)?;
        let delivery = accepted_status(event).ok_or(LookupFault::UnknownStatusWord)?;
        Ok(LookupPage::last([Ok(VendorRecord::Accepted { message_id, delivery })]))
    }
}

/// Reads a status word. `None` if it is not the status of an accepted message.
fn accepted_status(event: &str) -> Option<DeliveryReport> {
    match event {
        "queued" | "scheduled" | "sent" | "delivery_delayed" => Some(DeliveryReport::PENDING),
        "delivered" | "opened" | "clicked" => Some(DeliveryReport::DELIVERED),
        "complained" => Some(DeliveryReport::COMPLAINT),
        "bounced" | "failed" | "suppressed" | "canceled" => Some(DeliveryReport::UNDELIVERED),
        _ => None,
    }
}
