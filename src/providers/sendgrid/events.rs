//! SendGrid's Event Webhook: its signature, and what each event says.

use aws_lc_rs::signature::ParsedPublicKey;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::{
    model::{Callback, DeliveryReport},
    providers::{
        adapter::KEY_TAG,
        callback::{CallbackRequest, OfflineVerifier},
        common::json,
    },
};

/// SendGrid signs its timestamp and the body with ECDSA. An old timestamp is accepted, because
/// SendGrid retries for a day, and an event that comes twice changes nothing.
pub struct SendgridSignature {
    pub keys: Vec<ParsedPublicKey>,
}

impl OfflineVerifier for SendgridSignature {
    fn is_genuine(&self, request: &CallbackRequest) -> bool {
        let header = |name| request.header(&format!("x-twilio-email-event-webhook-{name}"));
        let (Some(timestamp), Some(signature)) = (header("timestamp"), header("signature")) else {
            return false;
        };
        let Ok(signature) = STANDARD.decode(signature) else { return false };
        let signed = [timestamp.as_bytes(), request.body].concat();
        self.keys.iter().any(|key| key.verify_sig(&signed, &signature).is_ok())
    }
}

/// `None` for an event that is not about a message, such as a change to the account.
pub fn read_event(event: &Value) -> Option<Callback> {
    let status = json::scalar_text(&event["event"])?;
    let delivery = match (status.as_str(), event["type"].as_str()) {
        ("bounce", Some("blocked" | "expired")) => DeliveryReport::SOFT_BOUNCE,
        _ => accepted_status(&status, &event["reason"])?,
    };
    Some(Callback::new(
        json::idempotency_key(&event[KEY_TAG]),
        message_id(&event["sg_message_id"]),
        status,
        delivery.about(event["email"].as_str()),
    ))
}

/// Reads an event's name or a logged status. SendGrid drops a message only after it has answered
/// 202, so a drop is a message that was accepted and not delivered.
pub fn accepted_status(status: &str, reason: &Value) -> Option<DeliveryReport> {
    Some(match status {
        "processed" | "deferred" => DeliveryReport::PENDING,
        "delivered" | "open" | "click" => DeliveryReport::DELIVERED,
        "spamreport" => DeliveryReport::COMPLAINT,
        "unsubscribe" | "group_unsubscribe" => DeliveryReport::OPT_OUT,
        "bounce" | "bounced" => DeliveryReport::HARD_BOUNCE,
        "blocked" => DeliveryReport::SOFT_BOUNCE,
        "dropped" if *reason == "Bounced Address" || *reason == "Invalid" => {
            DeliveryReport::HARD_BOUNCE
        }
        "dropped" if *reason == "Unsubscribed Address" => DeliveryReport::OPTED_OUT_EARLIER,
        "dropped" if *reason == "Spam Reporting Address" => DeliveryReport::COMPLAINED_EARLIER,
        "dropped" => DeliveryReport::UNDELIVERED,
        _ => return None,
    })
}

/// The `X-Message-Id` that the send was answered with. Each recipient's `sg_message_id` starts with
/// it. `None` if the ID has another form, since a wrong guess would look like a second message.
pub fn message_id(sg_message_id: &Value) -> Option<String> {
    let text = sg_message_id.as_str()?;
    let end =
        [".recvd", ".filter", ".stfilter"].iter().filter_map(|marker| text.find(marker)).min()?;
    json::message_id(&text[..end].into())
}
