//! The kinds of alert, and what is posted and logged for each.
//!
//! An alert is identified by its kind and its subject. The subject is the name of a vendor, a
//! source or a subscriber; or the text from [`group_subject`]; or empty, if the alert is about the
//! ledger.

use std::sync::{Mutex, PoisonError};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    ledger::AlertBacklog,
    model::{NotificationId, RefusalGroup, Time},
};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "AlertKind")]
pub enum AlertKind {
    AgedUnknown,
    Overdue,
    Stalled,
    Undecided,
    UnknownVendor,
    Contradiction,
    Failed,
    VendorFailing,
    LookupFailing,
    PoisonArchived,
    SourceDown,
    Recovering,
    LedgerDown,
    SubscriberFailing,
    UnreadableRow,
    GroupRefused,
}

/// What sort of subject the alerts of one kind have.
#[derive(Clone, Copy, PartialEq)]
pub enum AlertScope {
    Vendor,
    /// A refusal group at one vendor.
    Group,
    Source,
    Subscriber,
    Ledger,
}

impl AlertScope {
    /// The metric labels of an alert with this subject.
    pub fn labels(self, subject: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Vendor => vec![("vendor", subject.into())],
            // The group is left out, because producers choose the names and there can be many.
            Self::Group => vec![("vendor", split_subject(subject).0.into())],
            Self::Source => vec![("source", subject.into())],
            Self::Subscriber => vec![("subscriber", subject.into())],
            Self::Ledger => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AlertStatus")]
pub enum AlertStatus {
    Firing,
    Resolved,
}

/// An alert, as it is posted to the webhook.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    #[serde(rename = "alert")]
    pub kind: AlertKind,
    pub status: AlertStatus,
    pub vendor: Option<String>,
    pub source: Option<String>,
    pub subscriber: Option<String>,
    pub group: Option<RefusalGroup>,
    pub count: u64,
    pub oldest_id: Option<NotificationId>,
    /// When the alert began to fire. A post that arrives twice has the same time in both copies.
    pub since: Time,
    pub runbook: String,
    pub text: String,
}

/// Holds this gateway's `ledger_down` alert while it fires.
#[derive(Default)]
pub struct LedgerDownAlert(Mutex<Option<Alert>>);

impl LedgerDownAlert {
    pub fn firing(&self) -> Option<Alert> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) fn set(&self, alert: Option<Alert>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = alert;
    }
}

impl AlertKind {
    pub fn scope(self) -> AlertScope {
        match self {
            Self::PoisonArchived | Self::SourceDown => AlertScope::Source,
            Self::GroupRefused => AlertScope::Group,
            Self::SubscriberFailing => AlertScope::Subscriber,
            Self::Recovering | Self::LedgerDown => AlertScope::Ledger,
            _ => AlertScope::Vendor,
        }
    }

    pub fn runbook_file(self) -> String {
        format!("{}.md", <&str>::from(self).replace('_', "-"))
    }

    /// Whether the alert means that some notification is stuck, or that its record is wrong.
    pub fn is_about_stuck_notifications(self) -> bool {
        use AlertKind::*;
        matches!(
            self,
            AgedUnknown
                | Overdue
                | Stalled
                | Undecided
                | UnknownVendor
                | Contradiction
                | UnreadableRow
        )
    }
}

impl Alert {
    /// `problem` is a clause that says what is wrong, such as "its breaker is open".
    pub fn firing(
        config: &Config,
        kind: AlertKind,
        subject: &str,
        problem: &str,
        since: Time,
    ) -> Self {
        let runbook = format!("{}{}", config.alerts.runbooks, kind.runbook_file());
        let subject_if =
            |scope| if kind.scope() == scope { Some(subject.to_owned()) } else { None };
        let (vendor, group) = match kind.scope() {
            AlertScope::Group => {
                let (vendor, group) = split_subject(subject);
                (Some(vendor.into()), group)
            }
            _ => (subject_if(AlertScope::Vendor), None),
        };
        Self {
            kind,
            status: AlertStatus::Firing,
            vendor,
            group,
            source: subject_if(AlertScope::Source),
            subscriber: subject_if(AlertScope::Subscriber),
            count: 1,
            oldest_id: None,
            since,
            text: format!("{}: {problem}. See {runbook}", heading(subject)),
            runbook,
        }
    }

    /// An alert about some of a vendor's notifications. `problem` continues the words "3
    /// notifications have".
    pub fn for_notifications(
        config: &Config,
        kind: AlertKind,
        vendor: &str,
        problem: &str,
        backlog: AlertBacklog,
        since: Time,
    ) -> Self {
        let AlertBacklog { count, oldest_id, .. } = backlog;
        let notifications_have = if count == 1 { "notification has" } else { "notifications have" };
        let problem = format!(
            "{count} {notifications_have} {problem}; the oldest is {}",
            escape_markup(oldest_id.as_str())
        );
        Self {
            count,
            oldest_id: Some(oldest_id),
            ..Self::firing(config, kind, vendor, &problem, since)
        }
    }

    pub fn resolved(config: &Config, kind: AlertKind, subject: &str, since: Time) -> Self {
        let text = format!("{}: the alert {} is resolved", heading(subject), <&str>::from(kind));
        Self {
            status: AlertStatus::Resolved,
            count: 0,
            text,
            ..Self::firing(config, kind, subject, "", since)
        }
    }

    /// What distinguishes this alert from the others of its kind.
    pub fn subject(&self) -> String {
        let name = self.vendor.as_ref().or(self.source.as_ref()).or(self.subscriber.as_ref());
        let name = name.map_or("", String::as_str);
        self.group.as_ref().map_or_else(|| name.into(), |group| group_subject(name, group))
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn log(&self) {
        let Self { vendor, source, subscriber, count, runbook, text, .. } = self;
        let alert = <&str>::from(self.kind);
        match self.status {
            AlertStatus::Firing => {
                let status = "firing";
                tracing::warn!(alert, status, vendor, source, subscriber, count, runbook, "{text}");
            }
            AlertStatus::Resolved => {
                tracing::info!(alert, status = "resolved", vendor, source, subscriber, "{text}");
            }
        }
    }
}

/// The subject of an alert about a refusal group. It can be split again, because neither a vendor's
/// name nor a kind of group contains a space.
pub fn group_subject(vendor: &str, group: &RefusalGroup) -> String {
    format!("{vendor} {} {}", group.kind, group.name)
}

/// Returns the name in a subject, and its refusal group if it has one.
fn split_subject(subject: &str) -> (&str, Option<RefusalGroup>) {
    let (vendor, group) = subject.split_once(' ').unwrap_or((subject, ""));
    let group = group.split_once(' ').and_then(|(kind, name)| {
        Some(RefusalGroup { kind: kind.parse().ok()?, name: name.into() })
    });
    (vendor, group)
}

/// The start of an alert's text, which names its subject.
fn heading(subject: &str) -> String {
    match split_subject(subject) {
        ("", _) => "didsend".into(),
        (vendor, Some(group)) => {
            format!("{vendor}, {} {}", group.kind, escape_group_name(&group.name))
        }
        (_, None) => subject.into(),
    }
}

/// Percent-encodes text from outside. A chat would read an ID such as `<!channel>` or `@here` as
/// markup.
pub fn escape_markup(id: &str) -> String {
    escape_except(id, |_| false)
}

/// Like [`escape_markup`], but keeps a number or a phrase readable.
fn escape_group_name(name: &str) -> String {
    escape_except(name, |character| character.is_alphanumeric() || " +".contains(character))
}

/// An `@` or a `~` that follows a letter or a digit is kept, because it starts no markup there. So
/// an address, or the ID of a replay, can be copied from the alert.
fn escape_except(original: &str, is_kept: impl Fn(char) -> bool) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const MARKUP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    let mut text = String::new();
    let mut is_within_word = false;
    for character in original.chars() {
        if is_kept(character) || (is_within_word && "@~".contains(character)) {
            text.push(character);
        } else {
            text.extend(utf8_percent_encode(character.encode_utf8(&mut [0; 4]), MARKUP));
        }
        is_within_word = character.is_alphanumeric();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_a_replay_or_a_mail_can_be_copied_from_an_alert_and_markup_is_still_escaped() {
        for id in ["order-7~replay-7dc40e4a55a2", "1042.77@shop.example"] {
            assert_eq!(escape_markup(id), id);
        }
        assert_eq!(escape_markup("~a <@b>"), "%7Ea%20%3C%40b%3E");
    }

    #[test]
    fn a_groups_name_stays_readable_and_mentions_nobody_in_a_chat() {
        let names = ["news@shop.example", "SMS to +33", "<!channel> @here"].map(escape_group_name);
        assert_eq!(names, ["news@shop.example", "SMS to +33", "%3C%21channel%3E %40here"]);
    }
}
