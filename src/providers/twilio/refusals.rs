//! What Twilio's error codes are about. Twilio may change its codes, so the status still decides
//! whether a call was refused, and a code that is not listed here goes by its status alone.

use super::Twilio;
use crate::{
    model::{GroupKind, Message},
    providers::{
        endpoint::is_digits,
        phone::country_prefix,
        refusal::{RefusalOf, sender_name},
    },
};

impl Twilio {
    pub(super) fn refusal(&self, code: &str, message: &Message) -> Option<RefusalOf> {
        Some(match code.parse::<u32>().ok()? {
            // The credentials, the account's standing, TLS and the account's daily limit.
            10001 | 20003 | 20005 | 20006 | 20008 | 20010..=20012 | 20403 | 30002 | 63038 => {
                RefusalOf::Account
            }
            // The callback URL, which comes from `public_url`.
            11243 | 21609 => RefusalOf::Account,
            // A short code or a sender ID may be good for one country and not for the next.
            21606 | 21659 if !self.sends_from_a_long_number(message) => RefusalOf::Recipient,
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
            | 63018 => self.group(GroupKind::Sender, message),
            // The Messaging Service is missing, unusable or empty, or lacks this sender.
            21701 | 21702 | 21704 | 21705 | 21709 | 21711 => self.group(GroupKind::Sender, message),
            // Geo permissions, MMS, and a channel such as WhatsApp that is not set up.
            21408 | 21622 | 63001 | 63008 => self.group(GroupKind::Channel, message),
            21655 | 63040 | 63041 => self.group(GroupKind::Template, message),
            // "Not found" does not say what. If it were the account, we would get a 401.
            20404 if message.vendor_template.is_some() => self.group(GroupKind::Template, message),
            20404 => self.group(GroupKind::Sender, message),
            // A trial account's unverified recipient, a sender with no MMS, and a Messaging Service
            // with no sender for this destination.
            21608 | 21621 | 21703 => RefusalOf::Recipient,
            _ => return None,
        })
    }

    pub(super) fn group(&self, kind: GroupKind, message: &Message) -> RefusalOf {
        match kind {
            GroupKind::Sender => {
                let configured = self.endpoint.default_from.as_deref().map(sender_name);
                RefusalOf::setting(kind, self.supplied_sender(message), configured, message)
            }
            GroupKind::Template => RefusalOf::template(message),
            GroupKind::Channel => RefusalOf::group(kind, self.channel(message), message),
            GroupKind::Stream => RefusalOf::Recipient,
        }
    }

    /// A notification may name a number, a Messaging Service, or a number within one.
    fn supplied_sender(&self, message: &Message) -> Option<String> {
        let service = self.endpoint.option(message, "MessagingServiceSid");
        match (message.from.as_deref().map(sender_name), service.and_then(|sid| sid.as_str())) {
            (Some(from), Some(service)) => Some(format!("{from} in {service}")),
            (from, service) => from.or(service.map(str::to_owned)),
        }
    }

    fn sends_from_a_long_number(&self, message: &Message) -> bool {
        let sender = sender_name(self.endpoint.sender(message).unwrap_or_default());
        is_digits(sender.trim_start_matches('+'), 7..=20)
    }

    /// Such as `SMS to +33`.
    fn channel(&self, message: &Message) -> Option<String> {
        let has_media = self.endpoint.option(message, "MediaUrl").is_some();
        let (channel, number) = match message.to.split_once(':') {
            Some((channel, number)) => (channel.to_ascii_lowercase(), number),
            None if has_media => ("MMS".into(), message.to.as_str()),
            None => ("SMS".into(), message.to.as_str()),
        };
        Some(format!("{channel} to {}", country_prefix(number)?))
    }
}
