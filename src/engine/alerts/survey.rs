//! What needs a person, as of now. The alert loop and `didsend check` ask the same question.

use std::{collections::BTreeSet, fmt, time::Duration};

use super::{
    Alert, Kind, Scope,
    alert::{about_group, inert},
};
use crate::{
    config::Config,
    ledger::{Firing, Ledger, LedgerError},
    model::{SubscriberName, Time, VendorName, spell_duration},
};

const MINUTE: Duration = Duration::from_secs(60);

/// What the ledger says about each alert.
pub struct Survey {
    /// The alerts that should be firing.
    pub alerts: Vec<Alert>,
    /// The alerts that the ledger remembers as firing.
    pub firing: Vec<Firing>,
    pub unchecked: Vec<Unchecked>,
}

/// An alert whose query failed. Nothing is known of it, so it must neither fire nor resolve.
pub struct Unchecked {
    kind: Kind,
    /// `None` stands for every alert of the kind.
    about: Option<String>,
    error: LedgerError,
}

impl Unchecked {
    pub fn covers(&self, kind: Kind, about: &str) -> bool {
        self.kind == kind && self.about.as_ref().is_none_or(|own| own == about)
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(about) = &self.about {
            write!(f, "{about}: ")?;
        }
        write!(f, "{} could not be checked: {}", <&str>::from(self.kind), self.error)
    }
}

impl Survey {
    /// Every query's result goes through this, so that a failure costs only its own alert.
    fn checked<T>(
        &mut self,
        kind: Kind,
        about: Option<&str>,
        result: Result<T, LedgerError>,
    ) -> Option<T> {
        match result {
            Ok(found) => Some(found),
            Err(error) => {
                self.unchecked.push(Unchecked { kind, about: about.map(String::from), error });
                None
            }
        }
    }
}

/// The configured vendors, and any other that still has rows.
pub async fn vendors(
    config: &Config,
    ledger: &Ledger,
) -> Result<BTreeSet<VendorName>, LedgerError> {
    let with_rows = ledger.tallies().await?.into_iter().map(|tally| tally.vendor);
    Ok(config.vendors.keys().cloned().chain(with_rows).collect())
}

/// All that the ledger can tell. `patience` overrides the config's, for doubts, overdue steps and
/// silent producers. It fails only if the list of firing alerts cannot be read.
pub async fn survey(
    config: &Config,
    ledger: &Ledger,
    patience: Option<Duration>,
) -> Result<Survey, LedgerError> {
    let firing = ledger.firing().await?;
    let survey = Survey { alerts: Vec::new(), firing, unchecked: Vec::new() };
    let mut surveyor = Surveyor { config, ledger, patience, now: ledger.now(), survey };
    for vendor in surveyor.vendors().await {
        surveyor.check_rows(&vendor).await;
    }
    surveyor.check_breakers().await;
    surveyor.check_groups().await;
    surveyor.check_archive().await;
    for subscriber in &config.subscribers {
        surveyor.check_subscriber(&subscriber.subscription.name).await;
    }
    surveyor.check_recovery().await;
    Ok(surveyor.survey)
}

pub fn source_down(config: &Config, source: &str, since: Time) -> Alert {
    let trouble = format!(
        "nothing has been taken from it for over {}",
        spell_duration(config.alerts.failing_after)
    );
    Alert::firing(config, Kind::SourceDown, source, &trouble, since)
}

struct Surveyor<'a> {
    config: &'a Config,
    ledger: &'a Ledger,
    patience: Option<Duration>,
    now: Time,
    survey: Survey,
}

impl Surveyor<'_> {
    fn raise(&mut self, kind: Kind, about: &str, count: u64, trouble: &str) {
        let alert = Alert::firing(self.config, kind, about, trouble, self.now);
        self.survey.alerts.push(Alert { count, ..alert });
    }

    async fn vendors(&mut self) -> BTreeSet<VendorName> {
        let all = vendors(self.config, self.ledger).await;
        if let Some(all) = self.survey.checked(Kind::UnknownVendor, None, all) {
            return all;
        }
        // A vendor that has an alert must still be checked, or its alert would resolve.
        let mut known: BTreeSet<_> = self.config.vendors.keys().cloned().collect();
        for firing in &self.survey.firing {
            if firing.alert.parse().is_ok_and(|kind: Kind| kind.scope() == Scope::Vendor) {
                known.extend(firing.about.parse::<VendorName>().ok());
            }
        }
        known
    }

    async fn check_breakers(&mut self) {
        let (config, kind) = (self.config, Kind::VendorFailing);
        let gates = self.ledger.gates().await;
        let Some(gates) = self.survey.checked(kind, None, gates) else { return };
        for (vendor, gate) in gates.into_iter().filter(|(it, _)| config.vendors.contains_key(it)) {
            if let Some(outage) = gate.outage
                && gate.paused.is_none()
                && outage.since + config.alerts.failing_after <= self.now
            {
                let trouble = format!(
                    "its calls have been failing since {}, and its breaker is open",
                    outage.since
                );
                self.raise(kind, vendor.as_str(), 1, &trouble);
            }
        }
    }

    async fn check_groups(&mut self) {
        let (kind, gates) = (Kind::GroupRefused, self.ledger.gates().await);
        let Some(gates) = self.survey.checked(kind, None, gates) else { return };
        for (vendor, gate) in gates.iter().filter(|(it, _)| self.config.vendors.contains_key(it)) {
            for hold in gate.groups.current(self.now) {
                let code = hold.code.as_ref().map(|code| format!(" (code {})", inert(code)));
                let trouble = format!(
                    "the vendor has been refusing this {} since {}{}, so its notifications wait or fail over",
                    hold.group.kind,
                    hold.since,
                    code.unwrap_or_default()
                );
                self.raise(kind, &about_group(vendor.as_str(), &hold.group), 1, &trouble);
            }
        }
    }

    async fn check_archive(&mut self) {
        let entries = self.ledger.open_entries().await;
        let entries = self.survey.checked(Kind::PoisonArchived, None, entries);
        for (source, count, first) in entries.unwrap_or_default() {
            let trouble = format!(
                "{count} of its messages could not be taken; the first is archive entry {first}"
            );
            self.raise(Kind::PoisonArchived, source.as_str(), count, &trouble);
        }
    }

    async fn check_subscriber(&mut self, subscriber: &SubscriberName) {
        let (kind, name) = (Kind::SubscriberFailing, subscriber.as_str());
        let waiting = self.ledger.event_backlog(subscriber).await;
        let Some(Some(waiting)) = self.survey.checked(kind, Some(name), waiting) else { return };
        let (count, oldest) = (waiting.count, waiting.oldest_sequence);
        let events = if count == 1 { "event is" } else { "events are" };
        let limit = self.config.alerts.failing_after;
        let trouble = match waiting.oldest_since {
            Some(since) if since + limit > self.now => return,
            Some(_) => format!(
                "{count} {events} waiting for this subscriber, the oldest for over {}",
                spell_duration(limit)
            ),
            // Its age is unknown, but no amount of waiting will deliver it.
            None => format!(
                "{count} {events} waiting for this subscriber, and event {oldest} cannot be read"
            ),
        };
        self.raise(kind, name, count, &trouble);
    }

    async fn check_recovery(&mut self) {
        let standing = self.ledger.standing().await;
        if let Some(standing) = self.survey.checked(Kind::Recovering, None, standing)
            && let Ok(Some(gap)) = standing.gap_if_live()
        {
            let trouble = format!(
                "the ledger was restored at {}, and each new ID is in doubt until the recovery is ended",
                gap.until
            );
            self.raise(Kind::Recovering, "", 1, &trouble);
        }
    }

    async fn check_rows(&mut self, vendor: &VendorName) {
        let Self { config, ledger, patience, now, .. } = *self;
        let limits = &config.alerts;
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
        let (long, recent, blind) =
            (limits.stalled_after, limits.failed_within, limits.failing_after);
        let found = [
            (
                Kind::AgedUnknown,
                "been UNKNOWN for over {}",
                aged,
                ledger.unknown_since(vendor, None, now - aged).await,
            ),
            (lateness, waited, late, ledger.overdue(vendor, now - late).await),
            (
                Kind::Stalled,
                "been retried for over {} without getting through",
                long,
                ledger.stalled(vendor, now - long).await,
            ),
            (
                Kind::Undecided,
                "been prepared, and neither committed nor rolled back",
                silent,
                ledger.undecided(vendor, now - silent).await,
            ),
            (
                Kind::Contradiction,
                "evidence that contradicts the record",
                Duration::ZERO,
                ledger.contradicted(vendor).await,
            ),
            (
                Kind::UnreadableRow,
                "been set aside as unreadable",
                Duration::ZERO,
                ledger.unreadable(vendor).await,
            ),
            (
                Kind::Failed,
                "failed or expired in the last {}",
                recent,
                ledger.failed(vendor, now - recent).await,
            ),
            (
                Kind::LookupFailing,
                "had no useful answer from the lookup for over {}",
                blind,
                ledger.blind(vendor, now - blind).await,
            ),
        ];
        for (kind, trouble, limit, rows) in found {
            if let Some(Some(rows)) = self.survey.checked(kind, Some(vendor.as_str()), rows) {
                let trouble = trouble.replace("{}", &spell_duration(limit));
                let alert = Alert::for_rows(config, kind, vendor.as_str(), &trouble, rows, now);
                self.survey.alerts.push(alert);
            }
        }
    }
}
