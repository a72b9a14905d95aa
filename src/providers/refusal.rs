//! What a vendor's refusal is about, which decides who has to wait.

use super::recipient::is_same_recipient;
use crate::model::{
    CallReport, Group, GroupKind, Message, NoEffect, RefusalScope, Verdict, mail_address,
};

/// In bytes. A group's name is stored, and shown in alerts.
const NAME_LIMIT: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum RefusalOf {
    /// No change at the vendor or in the config would help, so the notification fails.
    Message,
    /// The refusal may pass, and we cannot tell which other notifications it covers. This one
    /// waits alone.
    Recipient,
    Group(Group),
    Account,
}

impl RefusalOf {
    /// The group with this name. A notification waits alone if the name is unfit to be shown.
    pub fn group(kind: GroupKind, name: Option<String>, message: &Message) -> Self {
        let Some(name) = name else { return Self::Recipient };
        let is_readable =
            !name.trim().is_empty() && name.len() <= NAME_LIMIT && !name.contains(char::is_control);
        if is_readable && !is_same_recipient(&name, &message.to) {
            Self::Group(Group { kind, name })
        } else {
            Self::Recipient
        }
    }

    /// For a setting that the config has a default for, and that a notification may override.
    pub fn setting(
        kind: GroupKind,
        supplied: Option<String>,
        configured: Option<String>,
        message: &Message,
    ) -> Self {
        if supplied.is_none() || supplied == configured {
            Self::Account
        } else {
            Self::group(kind, supplied, message)
        }
    }

    pub fn template(message: &Message) -> Self {
        Self::group(GroupKind::Template, message.vendor_template.clone(), message)
    }

    /// For a `from` that the vendor cannot parse. The config can be corrected, but a notification
    /// cannot, and the same sender may work when it is written properly.
    pub fn malformed_sender(message: &Message) -> Self {
        if message.from.is_some() { Self::Message } else { Self::Account }
    }

    /// The group's name, if this is a group of that kind.
    pub fn name_as(self, kind: GroupKind) -> Option<String> {
        match self {
            Self::Group(group) if group.kind == kind => Some(group.name),
            _ => None,
        }
    }
}

/// Corrects a refusal with what the vendor's error code says. A success or a doubt is left alone,
/// whatever code came with it.
pub fn scoped(report: CallReport, refusal: Option<RefusalOf>) -> CallReport {
    let passing = match report.verdict {
        Verdict::NoEffect(NoEffect::Throttled) => NoEffect::Throttled,
        Verdict::NoEffect(NoEffect::Refused | NoEffect::AccessRefused) => NoEffect::AccessRefused,
        _ => return report,
    };
    let (why, scope) = match refusal {
        None => return report,
        Some(RefusalOf::Message) => (NoEffect::Refused, RefusalScope::Account),
        Some(RefusalOf::Recipient) => (passing, RefusalScope::Recipient),
        Some(RefusalOf::Group(group)) => (passing, RefusalScope::Group(group)),
        Some(RefusalOf::Account) => (passing, RefusalScope::Account),
    };
    CallReport { verdict: Verdict::NoEffect(why), scope, ..report }
}

/// One name for each sender: an address without its display name or capitals, or a number
/// without its punctuation.
pub fn sender_name(from: &str) -> String {
    let from = from.trim();
    // Unlike a recipient's, a sender's display name may hold any punctuation.
    let bracketed = from.strip_suffix('>').and_then(|rest| rest.rsplit_once('<'));
    if let Some(address) = mail_address(bracketed.map_or(from, |(_, address)| address.trim())) {
        return address.to_lowercase();
    }
    let compact = from.replace([' ', '-', '.', '(', ')'], "");
    let number = compact.rsplit(':').next().unwrap_or_default().trim_start_matches('+');
    if !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()) {
        compact
    } else {
        from.to_owned()
    }
}
