//! The webhook that we post, and what the receiver's status means.

use serde_json::json;

use crate::{
    formats::signature::{self, SigningKey},
    model::{CallReport, Message, NoEffect, Record, RenderRequest, RenderedRequest, Verdict},
    providers::{
        adapter::{Adapter, UnsupportedField},
        common::json,
        http::{Endpoint, HttpAdapter, with_header},
        transport::{HttpReply, Request},
    },
};

pub struct Webhook {
    pub endpoint: Endpoint,
    pub signing_keys: Vec<SigningKey>,
}

impl RenderRequest for Webhook {
    fn render(&self, record: &Record, message: &Message) -> Option<RenderedRequest> {
        let data = json::without_empty_members(json!({
            "id": record.id,
            "tenant": record.tenant,
            "to": message.to,
            "cc": message.cc,
            "bcc": message.bcc,
            "from": self.endpoint.sender(message),
            "reply_to": message.reply_to,
            "subject": message.subject,
            "body": message.body,
            "html": message.html,
            "vendor_template": message.vendor_template,
            "data": message.data,
            "headers": message.headers,
            "attachments": message.attachments,
            "options": message.options.get(&self.endpoint.name),
        }));
        let event =
            json!({ "type": "notification.send", "timestamp": record.created_at, "data": data });
        Some(json::rendered_request(json::without_empty_members(event)))
    }
}

impl Adapter for Webhook {
    /// A webhook carries every field. Options go in a member of their own, so they override
    /// nothing.
    fn check(&self, _: &Message) -> Result<(), UnsupportedField> {
        Ok(())
    }

    fn knows_recipient_fields(&self) -> bool {
        false
    }
}

impl HttpAdapter for Webhook {
    fn send_request(
        &self,
        record: &Record,
        _: &Message,
        rendered: RenderedRequest,
    ) -> Option<Request> {
        let request = self.endpoint.post_json(&[], &rendered.body);
        let headers = signature::sign(
            &self.signing_keys,
            &record.key.to_string(),
            request.body()?.as_bytes()?,
        );
        headers.iter().try_fold(request, |request, (name, value)| with_header(request, name, value))
    }

    /// By the standard, any 2xx is success, and 410 says that the receiver wants no more.
    /// Many receivers answer 400 to a wrong signature, so only 413 and 422 refuse the message.
    fn read_send(&self, reply: &HttpReply, _: &Message) -> CallReport {
        let verdict = match reply.status {
            200..300 => Verdict::Sent,
            400 | 410 => Verdict::NoEffect(NoEffect::AccessRefused),
            status => Verdict::of_status(status),
        };
        reply.report(verdict, None, None)
    }
}
