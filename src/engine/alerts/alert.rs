//! The kinds of alert, and what is posted for one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    config::Config,
    ledger::Backlog,
    model::{NotificationId, Time},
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
}

/// What one alert of a kind is about.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Vendor,
    Source,
    Subscriber,
    Ledger,
}

impl Scope {
    /// The metric labels of the alert that is about `about`.
    pub fn labels(self, about: &str) -> Vec<(&'static str, String)> {
        match self {
            Self::Vendor => vec![("vendor", about.into())],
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
            Self::SubscriberFailing => Scope::Subscriber,
            Self::Recovering | Self::LedgerDown => Scope::Ledger,
            _ => Scope::Vendor,
        }
    }

    /// Whether it means that some notification is stuck, or that its record is wrong.
    pub fn is_about_stuck_rows(self) -> bool {
        use Kind::*;
        matches!(self, AgedUnknown | Overdue | Stalled | Undecided | UnknownVendor | Contradiction)
    }
}

impl Alert {
    /// `about` is the name of its vendor, source or subscriber, and `trouble` a clause.
    pub fn firing(config: &Config, kind: Kind, about: &str, trouble: &str, since: Time) -> Self {
        let runbook =
            format!("{}{}.md", config.alerts.runbooks, <&str>::from(kind).replace('_', "-"));
        let named = |scope| (kind.scope() == scope).then(|| about.to_owned());
        Self {
            alert: kind,
            status: Status::Firing,
            vendor: named(Scope::Vendor),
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

    pub fn about(&self) -> &str {
        let name = self.vendor.as_ref().or(self.source.as_ref()).or(self.subscriber.as_ref());
        name.map_or("", String::as_str)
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

fn heading(about: &str) -> &str {
    if about.is_empty() { "didsend" } else { about }
}

/// A chat would read an ID such as `<!channel>` or `@here` as markup.
fn inert(id: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const MARKUP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    utf8_percent_encode(id, MARKUP).to_string()
}
