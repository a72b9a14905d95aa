//! Asks the ledger which alerts should be firing now. The alert loop and `didsend check` both use
//! this, so they agree.

use std::{collections::BTreeSet, fmt, time::Duration};

use super::{
    alert::{Alert, AlertKind, AlertScope, escape_markup, group_subject},
    backlogs::{BacklogAlert, backlog_alerts},
};
use crate::{
    config::Config,
    ledger::{FiringAlert, Ledger, LedgerError},
    model::{SubscriberName, Time, VendorName, format_duration},
};

/// What the ledger says about each alert.
pub struct Evaluation {
    /// The alerts that should be firing.
    pub alerts: Vec<Alert>,
    /// The alerts that the ledger remembers as firing.
    pub firing: Vec<FiringAlert>,
    pub unchecked: Vec<UncheckedAlert>,
}

/// An alert whose query failed. Its condition is not known, so it must neither fire nor resolve.
pub struct UncheckedAlert {
    kind: AlertKind,
    /// `None` stands for every alert of the kind.
    subject: Option<String>,
    error: LedgerError,
}

impl UncheckedAlert {
    pub fn covers(&self, kind: AlertKind, subject: &str) -> bool {
        self.kind == kind && self.subject.as_ref().is_none_or(|unchecked| unchecked == subject)
    }
}

impl fmt::Display for UncheckedAlert {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = &self.subject {
            write!(f, "{subject}: ")?;
        }
        write!(f, "{} could not be checked: {}", <&str>::from(self.kind), self.error)
    }
}

impl Evaluation {
    /// Returns a query's value, or notes its alert as unchecked. Every query's result goes through
    /// this, so that one failed query does not hide the other alerts.
    fn value_of<T>(
        &mut self,
        kind: AlertKind,
        subject: Option<&str>,
        result: Result<T, LedgerError>,
    ) -> Option<T> {
        match result {
            Ok(found) => Some(found),
            Err(error) => {
                self.unchecked.push(UncheckedAlert {
                    kind,
                    subject: subject.map(String::from),
                    error,
                });
                None
            }
        }
    }
}

/// The configured vendors, and any other vendor that still has notifications.
pub async fn known_vendors(
    config: &Config,
    ledger: &Ledger,
) -> Result<BTreeSet<VendorName>, LedgerError> {
    let with_notifications = ledger.state_counts().await?.into_iter().map(|count| count.vendor);
    Ok(config.vendors.keys().cloned().chain(with_notifications).collect())
}

/// Checks every alert whose condition is in the ledger. `age_limit` replaces the config's limits on
/// the age of UNKNOWN notifications, overdue steps and undecided prepared messages. This fails only
/// if the list of firing alerts cannot be read.
pub async fn evaluate(
    config: &Config,
    ledger: &Ledger,
    age_limit: Option<Duration>,
) -> Result<Evaluation, LedgerError> {
    let firing = ledger.firing_alerts().await?;
    let evaluation = Evaluation { alerts: Vec::new(), firing, unchecked: Vec::new() };
    let mut evaluator = Evaluator { config, ledger, age_limit, now: ledger.now(), evaluation };
    for vendor in evaluator.vendors().await {
        evaluator.check_notifications(&vendor).await;
    }
    evaluator.check_breakers().await;
    evaluator.check_groups().await;
    evaluator.check_archive().await;
    for subscriber in &config.subscribers {
        evaluator.check_subscriber(&subscriber.subscription.name).await;
    }
    evaluator.check_recovery().await;
    Ok(evaluator.evaluation)
}

pub fn source_down(config: &Config, source: &str, since: Time) -> Alert {
    let problem = format!(
        "didsend has not been able to read from this source for over {}",
        format_duration(config.alerts.failing_after)
    );
    Alert::firing(config, AlertKind::SourceDown, source, &problem, since)
}

struct Evaluator<'a> {
    config: &'a Config,
    ledger: &'a Ledger,
    age_limit: Option<Duration>,
    now: Time,
    evaluation: Evaluation,
}

impl Evaluator<'_> {
    fn raise(&mut self, kind: AlertKind, subject: &str, count: u64, problem: &str) {
        let alert = Alert::firing(self.config, kind, subject, problem, self.now);
        self.evaluation.alerts.push(Alert { count, ..alert });
    }

    /// The vendors to check. If the ledger cannot list them, it makes do with those that it knows.
    async fn vendors(&mut self) -> BTreeSet<VendorName> {
        let all = known_vendors(self.config, self.ledger).await;
        if let Some(all) = self.evaluation.value_of(AlertKind::UnknownVendor, None, all) {
            return all;
        }
        // A vendor that has an alert must still be checked, or its alert would resolve.
        let mut known: BTreeSet<_> = self.config.vendors.keys().cloned().collect();
        for firing in &self.evaluation.firing {
            if firing.alert.parse().is_ok_and(|kind: AlertKind| kind.scope() == AlertScope::Vendor)
            {
                known.extend(firing.about.parse::<VendorName>().ok());
            }
        }
        known
    }

    async fn check_breakers(&mut self) {
        let config = self.config;
        let kind = AlertKind::VendorFailing;
        let controls = self.ledger.vendor_controls().await;
        let Some(controls) = self.evaluation.value_of(kind, None, controls) else { return };
        for (vendor, control) in controls {
            if let Some(breaker) = control.open_breaker
                && config.vendors.contains_key(&vendor)
                && control.paused.is_none()
                && breaker.since + config.alerts.failing_after <= self.now
            {
                let problem = format!(
                    "calls to this vendor have been failing since {}, and its circuit breaker is \
                     open",
                    breaker.since
                );
                self.raise(kind, vendor.as_str(), 1, &problem);
            }
        }
    }

    async fn check_groups(&mut self) {
        let kind = AlertKind::GroupRefused;
        let controls = self.ledger.vendor_controls().await;
        let Some(controls) = self.evaluation.value_of(kind, None, controls) else { return };
        for (vendor, control) in &controls {
            if !self.config.vendors.contains_key(vendor) {
                continue;
            }
            for hold in control.groups.current(self.now) {
                let code =
                    hold.code.as_ref().map(|code| format!(" (code {})", escape_markup(code)));
                let problem = format!(
                    "the vendor has been refusing this {} since {}{}, so its notifications wait or fail over",
                    hold.group.kind,
                    hold.since,
                    code.unwrap_or_default()
                );
                self.raise(kind, &group_subject(vendor.as_str(), &hold.group), 1, &problem);
            }
        }
    }

    async fn check_archive(&mut self) {
        let entries = self.ledger.open_archive_counts().await;
        let entries = self.evaluation.value_of(AlertKind::PoisonArchived, None, entries);
        for (source, count, first) in entries.unwrap_or_default() {
            let problem = format!(
                "didsend could not accept {count} of this source's messages; the first is archive \
                 entry {first}"
            );
            self.raise(AlertKind::PoisonArchived, source.as_str(), count, &problem);
        }
    }

    async fn check_subscriber(&mut self, subscriber: &SubscriberName) {
        let kind = AlertKind::SubscriberFailing;
        let name = subscriber.as_str();
        let waiting = self.ledger.event_backlog(subscriber).await;
        let Some(Some(waiting)) = self.evaluation.value_of(kind, Some(name), waiting) else {
            return;
        };
        let count = waiting.count;
        let oldest = waiting.oldest_sequence;
        let events = if count == 1 { "event is" } else { "events are" };
        let limit = self.config.alerts.failing_after;
        let problem = match waiting.oldest_since {
            Some(since) if since + limit > self.now => return,
            Some(_) => format!(
                "{count} {events} waiting for this subscriber, the oldest for over {}",
                format_duration(limit)
            ),
            // The oldest event's age cannot be read, but no amount of waiting will deliver it.
            None => format!(
                "{count} {events} waiting for this subscriber, and event {oldest} cannot be read"
            ),
        };
        self.raise(kind, name, count, &problem);
    }

    async fn check_recovery(&mut self) {
        let mode = self.ledger.mode().await;
        if let Some(mode) = self.evaluation.value_of(AlertKind::Recovering, None, mode)
            && let Ok(Some(window)) = mode.ensure_writable()
        {
            let problem = format!(
                "the ledger was restored at {}, and each new notification is treated as possibly \
                 sent until the recovery is ended",
                window.until
            );
            self.raise(AlertKind::Recovering, "", 1, &problem);
        }
    }

    /// Checks every alert that counts some of one vendor's notifications.
    async fn check_notifications(&mut self, vendor: &VendorName) {
        let Self { config, ledger, age_limit, now, .. } = *self;
        let name = vendor.as_str();
        for BacklogAlert { kind, backlog, problem } in
            backlog_alerts(config, vendor, age_limit, now)
        {
            let counted = ledger.count_backlog(backlog, vendor, None).await;
            if let Some(Some(counted)) = self.evaluation.value_of(kind, Some(name), counted) {
                let alert = Alert::for_notifications(config, kind, name, &problem, counted, now);
                self.evaluation.alerts.push(alert);
            }
        }
    }
}
