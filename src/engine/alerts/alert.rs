//! The kinds of alert, and what is posted for one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    ledger::Backlog,
    model::{Group, NotificationId, Time},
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
pub enum Kind {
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

/// What one alert of a kind is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Vendor,
    /// One of the groups that a vendor refuses.
    Group,
    Source,
    Subscriber,
    Ledger,
}

impl Scope {
    /// The metric labels of the alert that is about `about`.
    pub fn labels(self, about: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Vendor => vec![("vendor", about.into())],
            // A group's name is the producer's text, and there can be many.
            Self::Group => vec![("vendor", split_group(about).0.into())],
            Self::Source => vec![("source", about.into())],
            Self::Subscriber => vec![("subscriber", about.into())],
            Self::Ledger => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "AlertStatus")]
pub enum Status {
    Firing,
    Resolved,
}

/// As the webhook posts it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub alert: Kind,
    pub status: Status,
    pub vendor: Option<String>,
    pub source: Option<String>,
    pub subscriber: Option<String>,
    pub group: Option<Group>,
    pub count: u64,
    pub oldest_id: Option<NotificationId>,
    /// When it began to fire. A post that arrives twice has the same one.
    pub since: Time,
    pub runbook: String,
    pub text: String,
}

impl Kind {
    pub fn scope(self) -> Scope {
        match self {
            Self::PoisonArchived | Self::SourceDown => Scope::Source,
            Self::GroupRefused => Scope::Group,
            Self::SubscriberFailing => Scope::Subscriber,
            Self::Recovering | Self::LedgerDown => Scope::Ledger,
            _ => Scope::Vendor,
        }
    }

    /// Whether it means that some notification is stuck, or that its record is wrong.
    pub fn is_about_stuck_rows(self) -> bool {
        use Kind::*;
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
    /// `about` is the name of its vendor, source or subscriber, or comes from [`about_group`].
    /// `trouble` is a clause.
    pub fn firing(config: &Config, kind: Kind, about: &str, trouble: &str, since: Time) -> Self {
        let runbook =
            format!("{}{}.md", config.alerts.runbooks, <&str>::from(kind).replace('_', "-"));
        let named = |scope| (kind.scope() == scope).then(|| about.to_owned());
        let (vendor, group) = match kind.scope() {
            Scope::Group => (Some(split_group(about).0.into()), split_group(about).1),
            _ => (named(Scope::Vendor), None),
        };
        Self {
            alert: kind,
            status: Status::Firing,
            vendor,
            group,
            source: named(Scope::Source),
            subscriber: named(Scope::Subscriber),
            count: 1,
            oldest_id: None,
            since,
            text: format!("{}: {trouble}. See {runbook}", heading(about)),
            runbook,
        }
    }

    /// `trouble` follows "3 notifications have".
    pub fn for_rows(
        config: &Config,
        kind: Kind,
        vendor: &str,
        trouble: &str,
        rows: Backlog,
        since: Time,
    ) -> Self {
        let Backlog { count, oldest_id, .. } = rows;
        let subject = if count == 1 { "notification has" } else { "notifications have" };
        let trouble =
            format!("{count} {subject} {trouble}; the oldest is {}", inert(oldest_id.as_str()));
        Self {
            count,
            oldest_id: Some(oldest_id),
            ..Self::firing(config, kind, vendor, &trouble, since)
        }
    }

    pub fn resolved(config: &Config, kind: Kind, about: &str, since: Time) -> Self {
        let text = format!("{}: {} is resolved", heading(about), <&str>::from(kind));
        Self {
            status: Status::Resolved,
            count: 0,
            text,
            ..Self::firing(config, kind, about, "", since)
        }
    }

    /// What tells it from the other alerts of its kind.
    pub fn about(&self) -> String {
        let name = self.vendor.as_ref().or(self.source.as_ref()).or(self.subscriber.as_ref());
        let name = name.map_or("", String::as_str);
        self.group.as_ref().map_or_else(|| name.into(), |group| about_group(name, group))
    }

    pub fn to_json(&self) -> String {
        serde_json::json!(self).to_string()
    }

    pub fn log(&self) {
        let Self { vendor, source, subscriber, count, runbook, text, .. } = self;
        let alert = <&str>::from(self.alert);
        match self.status {
            Status::Firing => {
                let status = "firing";
                tracing::warn!(alert, status, vendor, source, subscriber, count, runbook, "{text}");
            }
            Status::Resolved => {
                tracing::info!(alert, status = "resolved", vendor, source, subscriber, "{text}");
            }
        }
    }
}

/// No vendor's name holds a space, and no kind of group does.
pub fn about_group(vendor: &str, group: &Group) -> String {
    format!("{vendor} {} {}", group.kind, group.name)
}

fn split_group(about: &str) -> (&str, Option<Group>) {
    let (vendor, group) = about.split_once(' ').unwrap_or((about, ""));
    let group = group
        .split_once(' ')
        .and_then(|(kind, name)| Some(Group { kind: kind.parse().ok()?, name: name.into() }));
    (vendor, group)
}

fn heading(about: &str) -> String {
    match split_group(about) {
        ("", _) => "didsend".into(),
        (vendor, Some(group)) => format!("{vendor}, {} {}", group.kind, inert_name(&group.name)),
        (_, None) => about.into(),
    }
}

/// A chat would read an ID such as `<!channel>` or `@here` as markup.
pub fn inert(id: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const MARKUP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    utf8_percent_encode(id, MARKUP).to_string()
}

/// As [`inert`], but it keeps what makes an address, a number or a phrase readable. An `@` that
/// follows a letter or a digit mentions nobody.
fn inert_name(name: &str) -> String {
    let mut text = String::new();
    for c in name.chars() {
        let is_in_address = c == '@' && text.ends_with(char::is_alphanumeric);
        if is_in_address || c.is_alphanumeric() || " +".contains(c) {
            text.push(c);
        } else {
            text += &inert(c.encode_utf8(&mut [0; 4]));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_name_stays_readable_and_mentions_nobody_in_a_chat() {
        let names = ["news@shop.example", "SMS to +33", "<!channel> @here"].map(inert_name);
        assert_eq!(names, ["news@shop.example", "SMS to +33", "%3C%21channel%3E %40here"]);
    }
}
