//! What a vendor's refusal is about, which decides who has to wait.

use super::recipient::is_same_recipient;
use crate::model::{
    CallReport, GroupKind, Message, NoEffect, RefusalGroup, RefusalScope, Verdict, mail_address,
};

/// The longest name of a refusal group, in bytes. The name is stored, and shown in alerts.
const NAME_LIMIT: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum RefusalOf {
    /// No change at the vendor or in the config would help, so the notification fails.
    Message,
    /// The refusal may be temporary, and we cannot tell which other notifications it covers. Only
    /// this notification waits.
    Recipient,
    /// Every notification in the group waits, and the others flow.
    Group(RefusalGroup),
    /// The refusal is about our account or config, so every notification waits.
    Account,
}

impl RefusalOf {
    /// A refusal of the group with this name. If the name is missing, unreadable, or would reveal
    /// the recipient, the notification waits alone instead.
    pub fn group(kind: GroupKind, name: Option<String>, message: &Message) -> Self {
        let Some(name) = name else { return Self::Recipient };
        let is_readable =
            !name.trim().is_empty() && name.len() <= NAME_LIMIT && !name.contains(char::is_control);
        if is_readable && !message.recipients().any(|(_, to)| is_same_recipient(&name, to)) {
            Self::Group(RefusalGroup { kind, name })
        } else {
            Self::Recipient
        }
    }

    /// A refusal of a setting that has a default in the config, and that a notification may
    /// override. If the default was refused, that is about our account.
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

    /// A refusal of a `from` that the vendor cannot parse. If the sender came from the config, the
    /// config can be corrected. If it came from the notification, only that notification fails,
    /// since the same sender may work when it is written properly.
    pub fn malformed_sender(message: &Message) -> Self {
        if message.from.is_some() { Self::Message } else { Self::Account }
    }

    /// The group's name, if this is a refusal of a group of that kind.
    pub fn group_name(self, kind: GroupKind) -> Option<String> {
        match self {
            Self::Group(group) if group.kind == kind => Some(group.name),
            _ => None,
        }
    }
}

/// Corrects the report of a refusal with what the vendor's error code is about. A success or a
/// doubt is left alone, whatever code came with it.
pub fn with_refusal_scope(report: CallReport, refusal: Option<RefusalOf>) -> CallReport {
    let temporary_reason = match report.verdict {
        Verdict::NoEffect(NoEffect::Throttled) => NoEffect::Throttled,
        Verdict::NoEffect(NoEffect::Refused | NoEffect::AccessRefused) => NoEffect::AccessRefused,
        _ => return report,
    };
    let (reason, scope) = match refusal {
        None => return report,
        Some(RefusalOf::Message) => (NoEffect::Refused, RefusalScope::Account),
        Some(RefusalOf::Recipient) => (temporary_reason, RefusalScope::Recipient),
        Some(RefusalOf::Group(group)) => (temporary_reason, RefusalScope::Group(group)),
        Some(RefusalOf::Account) => (temporary_reason, RefusalScope::Account),
    };
    CallReport { verdict: Verdict::NoEffect(reason), scope, ..report }
}

/// Gives each sender one spelling: an address in lower case without its display name, or a number
/// without its punctuation.
pub fn sender_name(from: &str) -> String {
    let from = from.trim();
    if let Some(address) = mail_address(from) {
        return address.to_lowercase();
    }
    // Some vendors take a sender whose display name has punctuation outside quotes.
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
