//! Standard Webhooks to a URL of the user's. Our key is the `webhook-id`, by which a receiver
//! tells a repeat.

use serde_json::json;

use super::{Adapter, Endpoint, Reply, Request, Uncarried, endpoint::with_header, json};
use crate::{
    formats::{signature, signature::Secret},
    model::{CallReport, Compose, FixedRequest, Message, NoEffect, Record, Verdict},
};

pub struct Webhook {
    pub endpoint: Endpoint,
    pub secrets: Vec<Secret>,
}

impl Compose for Webhook {
    fn compose(&self, record: &Record, message: &Message) -> Option<FixedRequest> {
        let data = json::present(json!({
            "id": record.id,
            "tenant": record.tenant,
            "to": message.to,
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
        Some(json::fixed(json::present(event)))
    }
}

impl Adapter for Webhook {
    /// Every field is carried, and options apart from the rest.
    fn check(&self, _: &Message) -> Result<(), Uncarried> {
        Ok(())
    }

    fn send_request(&self, record: &Record, _: &Message, fixed: FixedRequest) -> Option<Request> {
        let request = self.endpoint.post_json(&[], &fixed.body);
        let headers =
            signature::sign(&self.secrets, &record.key.to_string(), request.body()?.as_bytes()?);
        headers.iter().try_fold(request, |request, (name, value)| with_header(request, name, value))
    }

    /// By the standard, any 2xx is success, and 410 says that the receiver wants no more.
    /// Many receivers answer 400 to a wrong signature, so only 413 and 422 refuse the message.
    fn read_send(&self, reply: &Reply, _: &Message) -> CallReport {
        let verdict = match reply.status {
            200..300 => Verdict::Sent,
            400 | 410 => Verdict::NoEffect(NoEffect::AccessRefused),
            status => Verdict::of_status(status),
        };
        reply.report(verdict, None, None)
    }

    fn knows_its_fields(&self) -> bool {
        false
    }
}
