//! What needs a person, as of now. The alert loop and `didsend check` ask the same question.

use std::{collections::BTreeSet, time::Duration};

use serde::Serialize;

use crate::{
    config::Config,
    ledger::{Backlog, Ledger, LedgerError},
    model::{NotificationId, Time, VendorName, spell_duration},
};

const MINUTE: Duration = Duration::from_secs(60);

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    AgedUnknown,
    Overdue,
    Stalled,
    Undecided,
    UnknownVendor,
    Contradiction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Firing,
    Resolved,
}

/// As the webhook posts it.
#[derive(Debug, Serialize)]
pub struct Alert {
    pub alert: Kind,
    pub status: Status,
    pub vendor: VendorName,
    pub count: u64,
    pub oldest_id: Option<NotificationId>,
    /// When it began to fire. A post that arrives twice has the same one.
    pub since: Time,
    pub runbook: String,
    pub text: String,
}

/// The configured vendors, and any other that still has rows.
pub async fn vendors(
    config: &Config,
    ledger: &Ledger,
) -> Result<BTreeSet<VendorName>, LedgerError> {
    let with_rows = ledger.tallies().await?.into_iter().map(|tally| tally.vendor);
    Ok(config.vendors.keys().cloned().chain(with_rows).collect())
}

/// `patience` overrides the config's, for doubts, overdue steps and silent producers.
pub async fn survey(
    config: &Config,
    ledger: &Ledger,
    patience: Option<Duration>,
) -> Result<Vec<Alert>, LedgerError> {
    let (now, mut alerts) = (ledger.now(), Vec::new());
    for vendor in vendors(config, ledger).await? {
        let own = config.vendors.get(&vendor).and_then(|vendor| vendor.unknown_older_than);
        let aged = patience.or(own).unwrap_or(config.alerts.unknown_older_than);
        let late = patience.unwrap_or(config.alerts.overdue_after);
        // During a rolling deploy, a gateway that knows the vendor takes its rows well within this.
        let (lateness, late) = match config.vendors.contains_key(&vendor) {
            true => (Kind::Overdue, late),
            false => (Kind::UnknownVendor, late.min(aged).min(MINUTE)),
        };
        let silent = patience.unwrap_or(config.alerts.undecided_after);
        let long = config.alerts.stalled_after;
        let found = [
            (Kind::AgedUnknown, aged, ledger.unknown_since(&vendor, None, now - aged).await?),
            (lateness, late, ledger.overdue(&vendor, now - late).await?),
            (Kind::Stalled, long, ledger.stalled(&vendor, now - long).await?),
            (Kind::Undecided, silent, ledger.undecided(&vendor, now - silent).await?),
            (Kind::Contradiction, Duration::ZERO, ledger.contradicted(&vendor).await?),
        ];
        for (kind, limit, backlog) in found {
            alerts.extend(
                backlog.map(|backlog| Alert::firing(config, kind, &vendor, limit, backlog, now)),
            );
        }
    }
    Ok(alerts)
}

impl Alert {
    fn firing(
        config: &Config,
        kind: Kind,
        vendor: &VendorName,
        limit: Duration,
        rows: Backlog,
        now: Time,
    ) -> Self {
        let Backlog { count, oldest_id, .. } = rows;
        let (runbook, limit) = (runbook(config, kind), spell_duration(limit));
        let subject = if count == 1 { "notification has" } else { "notifications have" };
        let trouble = match kind {
            Kind::AgedUnknown => format!("been UNKNOWN for over {limit}"),
            Kind::Overdue => format!("been overdue for over {limit}"),
            Kind::Stalled => format!("been retried for over {limit} without getting through"),
            Kind::Undecided => "been prepared, and neither committed nor rolled back".into(),
            Kind::UnknownVendor => {
                format!("waited over {limit} for a vendor that is not in the config")
            }
            Kind::Contradiction => "evidence that contradicts the record".into(),
        };
        let id = inert(oldest_id.as_str());
        let text =
            format!("{vendor}: {count} {subject} {trouble}; the oldest is {id}. See {runbook}");
        let (vendor, oldest_id) = (vendor.clone(), Some(oldest_id));
        Self {
            alert: kind,
            status: Status::Firing,
            vendor,
            count,
            oldest_id,
            since: now,
            runbook,
            text,
        }
    }

    pub fn resolved(config: &Config, kind: Kind, vendor: VendorName, since: Time) -> Self {
        let (runbook, text) =
            (runbook(config, kind), format!("{vendor}: {} is resolved", <&str>::from(kind)));
        Self {
            alert: kind,
            status: Status::Resolved,
            vendor,
            count: 0,
            oldest_id: None,
            since,
            runbook,
            text,
        }
    }
}

fn runbook(config: &Config, kind: Kind) -> String {
    format!("{}{}.md", config.alerts.runbooks, <&str>::from(kind).replace('_', "-"))
}

/// A chat would read an ID such as `<!channel>` or `@here` as markup.
fn inert(id: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const MARKUP: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
    utf8_percent_encode(id, MARKUP).to_string()
}
