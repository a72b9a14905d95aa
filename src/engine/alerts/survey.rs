//! What needs a person, as of now. The alert loop and `didsend check` ask the same question.

use std::{collections::BTreeSet, time::Duration};

use super::{Alert, Kind};
use crate::{
    config::Config,
    ledger::{Ledger, LedgerError},
    model::{Time, VendorName, spell_duration},
};

const MINUTE: Duration = Duration::from_secs(60);

/// The configured vendors, and any other that still has rows.
pub async fn vendors(
    config: &Config,
    ledger: &Ledger,
) -> Result<BTreeSet<VendorName>, LedgerError> {
    let with_rows = ledger.tallies().await?.into_iter().map(|tally| tally.vendor);
    Ok(config.vendors.keys().cloned().chain(with_rows).collect())
}

/// All that the ledger can tell. `patience` overrides the config's, for doubts, overdue steps and
/// silent producers.
pub async fn survey(
    config: &Config,
    ledger: &Ledger,
    patience: Option<Duration>,
) -> Result<Vec<Alert>, LedgerError> {
    let (now, mut alerts) = (ledger.now(), Vec::new());
    for vendor in vendors(config, ledger).await? {
        alerts.extend(rows_of(&vendor, config, ledger, patience).await?);
    }
    for (vendor, gate) in ledger.gates().await? {
        let is_called = config.vendors.contains_key(&vendor) && gate.paused.is_none();
        if let Some(outage) =
            gate.outage.filter(|it| is_called && it.since + config.alerts.failing_after <= now)
        {
            let trouble = format!(
                "its calls have been failing since {}, and its breaker is open",
                outage.since
            );
            alerts.push(Alert::firing(config, Kind::VendorFailing, vendor.as_str(), &trouble, now));
        }
    }
    for (source, count, first) in ledger.open_entries().await? {
        let trouble = format!(
            "{count} of its messages could not be taken; the first is archive entry {first}"
        );
        alerts.push(Alert {
            count,
            ..Alert::firing(config, Kind::PoisonArchived, source.as_str(), &trouble, now)
        });
    }
    if let Ok(Some(gap)) = ledger.standing().await?.gap_if_live() {
        let trouble = format!(
            "the ledger was restored at {}, and each new ID is in doubt until the recovery is ended",
            gap.until
        );
        alerts.push(Alert::firing(config, Kind::Recovering, "", &trouble, now));
    }
    Ok(alerts)
}

pub fn source_down(config: &Config, source: &str, since: Time) -> Alert {
    let trouble = format!(
        "nothing has been taken from it for over {}",
        spell_duration(config.alerts.failing_after)
    );
    Alert::firing(config, Kind::SourceDown, source, &trouble, since)
}

async fn rows_of(
    vendor: &VendorName,
    config: &Config,
    ledger: &Ledger,
    patience: Option<Duration>,
) -> Result<Vec<Alert>, LedgerError> {
    let (now, limits) = (ledger.now(), &config.alerts);
    let own = config.vendors.get(vendor).and_then(|vendor| vendor.unknown_older_than);
    let aged = patience.or(own).unwrap_or(limits.unknown_older_than);
    let late = patience.unwrap_or(limits.overdue_after);
    // During a rolling deploy, a gateway that knows the vendor takes its rows well within this.
    let (lateness, late, waited) = match config.vendors.contains_key(vendor) {
        true => (Kind::Overdue, late, "been overdue for over {}"),
        false => (
            Kind::UnknownVendor,
            late.min(aged).min(MINUTE),
            "waited over {} for a vendor that is not in the config",
        ),
    };
    let silent = patience.unwrap_or(limits.undecided_after);
    let (long, recent, blind) = (limits.stalled_after, limits.failed_within, limits.failing_after);
    let found = [
        (
            Kind::AgedUnknown,
            "been UNKNOWN for over {}",
            aged,
            ledger.unknown_since(vendor, None, now - aged).await?,
        ),
        (lateness, waited, late, ledger.overdue(vendor, now - late).await?),
        (
            Kind::Stalled,
            "been retried for over {} without getting through",
            long,
            ledger.stalled(vendor, now - long).await?,
        ),
        (
            Kind::Undecided,
            "been prepared, and neither committed nor rolled back",
            silent,
            ledger.undecided(vendor, now - silent).await?,
        ),
        (
            Kind::Contradiction,
            "evidence that contradicts the record",
            Duration::ZERO,
            ledger.contradicted(vendor).await?,
        ),
        (
            Kind::Failed,
            "failed or expired in the last {}",
            recent,
            ledger.failed(vendor, now - recent).await?,
        ),
        (
            Kind::LookupFailing,
            "had no useful answer from the lookup for over {}",
            blind,
            ledger.blind(vendor, now - blind).await?,
        ),
    ];
    let alerts = found.into_iter().filter_map(|(kind, trouble, limit, rows)| {
        let trouble = trouble.replace("{}", &spell_duration(limit));
        Some(Alert::for_rows(config, kind, vendor.as_str(), &trouble, rows?, now))
    });
    Ok(alerts.collect())
}
