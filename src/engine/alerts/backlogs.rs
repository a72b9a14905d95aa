//! The alerts that count some of a vendor's notifications, and which notifications each counts.

use std::time::Duration;

use super::alert::AlertKind;
use crate::{
    config::Config,
    ledger::Backlog,
    model::{Time, VendorName, format_duration},
};

/// How long a notification may wait for a vendor that is not in our config. During a rolling
/// deploy, a gateway that knows the vendor takes the notification well within this.
const MAX_UNKNOWN_VENDOR_WAIT: Duration = Duration::from_secs(60);

pub struct BacklogAlert {
    pub kind: AlertKind,
    pub backlog: Backlog,
    /// Continues the words "3 notifications have".
    pub problem: String,
}

/// `age_limit` replaces the config's limits on the age of UNKNOWN notifications, overdue steps and
/// undecided prepared messages.
pub fn backlog_alerts(
    config: &Config,
    vendor: &VendorName,
    age_limit: Option<Duration>,
    now: Time,
) -> [BacklogAlert; 8] {
    let settings = &config.alerts;
    let alert =
        |kind, backlog, problem: &str| BacklogAlert { kind, backlog, problem: problem.into() };
    let vendor_limit = config.vendors.get(vendor).and_then(|vendor| vendor.unknown_older_than);
    let unknown_limit = age_limit.or(vendor_limit).unwrap_or(settings.unknown_older_than);
    let overdue_limit = age_limit.unwrap_or(settings.overdue_after);
    let undecided_limit = age_limit.unwrap_or(settings.undecided_after);
    let overdue = if config.vendors.contains_key(vendor) {
        let problem = format!("been overdue for over {}", format_duration(overdue_limit));
        alert(AlertKind::Overdue, Backlog::Overdue(now - overdue_limit), &problem)
    } else {
        let limit = overdue_limit.min(unknown_limit).min(MAX_UNKNOWN_VENDOR_WAIT);
        let problem = format!(
            "waited over {} for a vendor that is not in the config",
            format_duration(limit)
        );
        alert(AlertKind::UnknownVendor, Backlog::Overdue(now - limit), &problem)
    };
    [
        alert(
            AlertKind::AgedUnknown,
            Backlog::Unknown(now - unknown_limit),
            &format!("been UNKNOWN for over {}", format_duration(unknown_limit)),
        ),
        overdue,
        alert(
            AlertKind::Stalled,
            Backlog::Stalled(now - settings.stalled_after),
            &format!(
                "been retried for over {} without getting through",
                format_duration(settings.stalled_after)
            ),
        ),
        alert(
            AlertKind::Undecided,
            Backlog::Undecided(now - undecided_limit),
            "been prepared, and neither committed nor rolled back",
        ),
        alert(
            AlertKind::Contradiction,
            Backlog::Contradicted,
            "evidence that contradicts the recorded outcome",
        ),
        alert(AlertKind::UnreadableRow, Backlog::Unreadable, "been set aside as unreadable"),
        alert(
            AlertKind::Failed,
            Backlog::Failed(now - settings.failed_within),
            &format!("failed or expired in the last {}", format_duration(settings.failed_within)),
        ),
        alert(
            AlertKind::LookupFailing,
            Backlog::LookupFailing(now - settings.failing_after),
            &format!(
                "had no useful answer from the vendor's lookup for over {}",
                format_duration(settings.failing_after)
            ),
        ),
    ]
}
