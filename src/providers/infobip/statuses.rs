//! What a message's status at Infobip means. A reply, a log and a delivery report all have one.

use serde_json::Value;

use crate::{
    model::{DeliveryReport, GroupKind},
    providers::common::json,
};

pub enum Status {
    Accepted(DeliveryReport),
    Rejected(Rejection),
}

/// What a status in the group `REJECTED` is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Rejection {
    Message,
    Account,
    Group(GroupKind),
    /// Too many messages to one number.
    Flooding,
    /// A cause that we do not know, or that may pass.
    Other,
    /// It does not show that nothing was sent. Infobip rejects a second request under the same ID,
    /// for example, if the account has deduplication.
    Unclear,
}

/// The status's name, such as `DELIVERED_TO_HANDSET`.
pub fn name(message: &Value) -> Option<String> {
    json::scalar_text(&message["status"]["name"])
}

/// `None` if the status is missing, or is in a group that we do not know.
pub fn read(message: &Value) -> Option<Status> {
    let name = name(message).unwrap_or_default();
    Some(Status::Accepted(match message["status"]["groupName"].as_str()? {
        "ACCEPTED" | "PENDING" => DeliveryReport::PENDING,
        "DELIVERED" => DeliveryReport::DELIVERED,
        // The operator never said what became of it.
        "EXPIRED" if name == "EXPIRED_DLR_UNKNOWN" => DeliveryReport::PENDING,
        "EXPIRED" => DeliveryReport::SOFT_BOUNCE,
        // Infobip calls many errors permanent, but only this one says that the number is not in use.
        "UNDELIVERABLE" if message["error"]["name"] == "EC_UNKNOWN_SUBSCRIBER" => {
            DeliveryReport::HARD_BOUNCE
        }
        "UNDELIVERABLE" if message["error"]["permanent"] == false => DeliveryReport::SOFT_BOUNCE,
        "UNDELIVERABLE" => DeliveryReport::UNDELIVERED,
        "REJECTED" => return Some(Status::Rejected(rejection(&name))),
        _ => return None,
    }))
}

fn rejection(name: &str) -> Rejection {
    match name.trim_start_matches("REJECTED_") {
        "DESTINATION"
        | "INVALID_DESTINATION"
        | "PREFIX_MISSING"
        | "DND"
        | "MESSAGE_TOO_LONG"
        | "INVALID_UDH" => Rejection::Message,
        "NOT_ENOUGH_CREDITS" | "PREPAID_PACKAGE_EXPIRED" => Rejection::Account,
        "SOURCE" | "SENDER" => Rejection::Group(GroupKind::Sender),
        "NETWORK" | "ROUTE_NOT_AVAILABLE" => Rejection::Group(GroupKind::Channel),
        "FLOODING_FILTER" => Rejection::Flooding,
        "SYSTEM_ERROR" => Rejection::Unclear,
        other if other.contains("DUPLICATE") => Rejection::Unclear,
        _ => Rejection::Other,
    }
}
