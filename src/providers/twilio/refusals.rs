//! What Twilio's error codes are about. Twilio may change its codes, so the status still decides
//! whether a call was refused. A code that is not listed here is judged by its status alone.

use crate::{
    model::{GroupKind, Message},
    providers::{
        common::{
            phone::country_prefix,
            refusal::{RefusalOf, sender_name},
            text::is_digits,
        },
        http::Endpoint,
    },
};

pub fn refusal(endpoint: &Endpoint, code: &str, message: &Message) -> Option<RefusalOf> {
    Some(match code.parse::<u32>().ok()? {
        // The credentials, the account's status, TLS and the account's daily limit.
        10001 | 20003 | 20005 | 20006 | 20008 | 20010..=20012 | 20403 | 30002 | 63038 => {
            RefusalOf::Account
        }
        // The callback URL, which comes from `public_url`.
        11243 | 21609 => RefusalOf::Account,
        // A short code or a sender ID may be good for one country and not for the next.
        21606 | 21659 if !sends_from_a_long_number(endpoint, message) => RefusalOf::Recipient,
        // The sender is invalid, is not ours, cannot send, or has a full queue.
        21210
        | 21212
        | 21601
        | 21603
        | 21606
        | 21607
        | 21611
        | 21616
        | 21657
        | 21659..=21661
        | 63002
        | 63007
        | 63018 => group(endpoint, GroupKind::Sender, message),
        // The Messaging Service is missing, unusable or empty, or lacks this sender.
        21701 | 21702 | 21704 | 21705 | 21709 | 21711 => {
            group(endpoint, GroupKind::Sender, message)
        }
        // Geo permissions, MMS, and a channel such as WhatsApp that is not set up.
        21408 | 21622 | 63001 | 63008 => group(endpoint, GroupKind::Channel, message),
        21655 | 63040 | 63041 => group(endpoint, GroupKind::Template, message),
        // "Not found" does not say what is missing. It is not the account, since that gives a
        // 401.
        20404 if message.vendor_template.is_some() => group(endpoint, GroupKind::Template, message),
        20404 => group(endpoint, GroupKind::Sender, message),
        // A trial account's unverified recipient, a sender with no MMS, and a Messaging Service
        // with no sender for this destination.
        21608 | 21621 | 21703 => RefusalOf::Recipient,
        _ => return None,
    })
}

pub fn group(endpoint: &Endpoint, kind: GroupKind, message: &Message) -> RefusalOf {
    match kind {
        GroupKind::Sender => {
            let configured = endpoint.default_from.as_deref().map(sender_name);
            RefusalOf::setting(kind, supplied_sender(endpoint, message), configured, message)
        }
        GroupKind::Template => RefusalOf::template(message),
        GroupKind::Channel => RefusalOf::group(kind, channel(endpoint, message), message),
        GroupKind::Stream => RefusalOf::Recipient,
    }
}

/// The sender that the notification names: a number, a Messaging Service, or a number within a
/// Messaging Service.
fn supplied_sender(endpoint: &Endpoint, message: &Message) -> Option<String> {
    let service = endpoint.option(message, "MessagingServiceSid");
    match (message.from.as_deref().map(sender_name), service.and_then(|sid| sid.as_str())) {
        (Some(from), Some(service)) => Some(format!("{from} in {service}")),
        (from, service) => from.or(service.map(str::to_owned)),
    }
}

fn sends_from_a_long_number(endpoint: &Endpoint, message: &Message) -> bool {
    let sender = sender_name(endpoint.sender(message).unwrap_or_default());
    is_digits(sender.trim_start_matches('+'), 7..=20)
}

/// The name of the message's channel group, such as `SMS to +33`.
fn channel(endpoint: &Endpoint, message: &Message) -> Option<String> {
    let has_media = endpoint.option(message, "MediaUrl").is_some();
    let (channel, number) = match message.to.first().split_once(':') {
        Some((channel, number)) => (channel.to_ascii_lowercase(), number),
        None if has_media => ("MMS".into(), message.to.first()),
        None => ("SMS".into(), message.to.first()),
    };
    Some(format!("{channel} to {}", country_prefix(number)?))
}
