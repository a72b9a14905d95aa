//! Reads the SES event in a post from SNS.

use serde_json::Value;

use crate::{
    formats,
    model::{Callback, DeliveryReport, MAX_RECIPIENTS},
    providers::{adapter::KEY_TAG, common::json},
};

/// `None` if the post is not from SNS. A post that holds no event, such as a subscription's
/// confirmation or SES's test message, gives no callback.
pub fn read_post(post: &Value) -> Option<Vec<Callback>> {
    if post["Type"].as_str()? != "Notification" {
        return Some(Vec::new());
    }
    let event =
        formats::json::parse(post["Message"].as_str()?.as_bytes(), formats::json::VALUE_LIMIT);
    Some(event.ok().and_then(|event| read_event(&event)).unwrap_or_default())
}

fn read_event(event: &Value) -> Option<Vec<Callback>> {
    // A configuration set writes `eventType`, and an identity's notifications `notificationType`.
    let status =
        json::scalar_text(&event["eventType"]).or(json::scalar_text(&event["notificationType"]))?;
    let everyone = &event["mail"]["destination"];
    let mut reports = match status.as_str() {
        "Send" | "DeliveryDelay" | "Open" | "Click" | "Subscription" => Vec::new(),
        "Complaint" => read_complaint(&event["complaint"]),
        "Delivery" => about_each(&event["delivery"]["recipients"], |_| DeliveryReport::DELIVERED),
        "Bounce" => {
            let bounce = &event["bounce"];
            about_each(&bounce["bouncedRecipients"], |recipient| read_bounce(bounce, recipient))
        }
        // SES accepted the call, and then found a virus or could not fill in the template.
        "Reject" | "Rendering Failure" => about_each(everyone, |_| DeliveryReport::UNDELIVERED),
        _ => return None,
    };
    if reports.is_empty() {
        reports.push(DeliveryReport::PENDING);
    }
    let key = json::idempotency_key(&event["mail"]["tags"][KEY_TAG][0]);
    let message_id = json::message_id(&event["mail"]["messageId"]);
    let callback = |report| Callback::new(key, message_id.clone(), status.clone(), report);
    Some(reports.into_iter().map(callback).collect())
}

/// SES lists a recipient either as text, or as an object with `emailAddress`.
fn about_each(list: &Value, read: impl Fn(&Value) -> DeliveryReport) -> Vec<DeliveryReport> {
    let recipients = list.as_array().into_iter().flatten().take(MAX_RECIPIENTS);
    recipients
        .map(|recipient| {
            read(recipient).about(recipient.as_str().or(recipient["emailAddress"].as_str()))
        })
        .collect()
}

/// If the complaint hides who made it, SES lists everyone at that domain. So a complaint that lists
/// several is held against none of them.
fn read_complaint(complaint: &Value) -> Vec<DeliveryReport> {
    let recipients = &complaint["complainedRecipients"];
    let is_one = recipients.as_array().is_some_and(|recipients| recipients.len() == 1);
    about_each(recipients, |_| match complaint["complaintSubType"].as_str() {
        Some("OnAccountSuppressionList") => DeliveryReport::COMPLAINED_EARLIER,
        _ if is_one && complaint["complaintFeedbackType"] != "not-spam" => {
            DeliveryReport::COMPLAINT
        }
        _ => DeliveryReport::PENDING,
    })
}

fn read_bounce(bounce: &Value, recipient: &Value) -> DeliveryReport {
    let subtype = bounce["bounceSubType"].as_str().unwrap_or_default();
    match bounce["bounceType"].as_str() {
        Some("Permanent") if subtype == "UnsubscribedRecipient" => {
            DeliveryReport::OPTED_OUT_EARLIER
        }
        Some("Permanent") => DeliveryReport::HARD_BOUNCE,
        // SES reports an out-of-office reply in this way, with no delivery status.
        Some("Transient") if subtype == "General" && recipient["status"].is_null() => {
            DeliveryReport::PENDING
        }
        Some("Transient") => DeliveryReport::SOFT_BOUNCE,
        _ => DeliveryReport::UNDELIVERED,
    }
}
