//! The counters of what this process has done since it started.

use std::{
    collections::BTreeMap,
    sync::{PoisonError, RwLock},
    time::Duration,
};

use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::{
    intake::IntakeOutcome,
    ledger::ArchivedMessage,
    model::{LookupResult, Record, Tenant, VendorName, VendorRecord, Verdict},
};

pub type Labels = Vec<(&'static str, String)>;

pub fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

/// In seconds. They reach from a fast vendor's reply to a day in a backlog.
const BUCKETS: [f64; 17] = [
    0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 300., 900., 3600., 21600.,
    86400.,
];

/// Histograms of durations, by vendor and tenant.
#[derive(Clone)]
struct Durations(Family<Labels, Histogram>);

impl Default for Durations {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(BUCKETS)))
    }
}

/// Each event is counted in the totals and again for its tenant, so that a tenant's API key can be
/// shown only that tenant's counts.
#[derive(Default)]
pub struct Metrics {
    totals: Counters,
    /// A tenant is added when it is first counted, so this does not depend on the config.
    by_tenant: RwLock<BTreeMap<Tenant, Counters>>,
    /// Counted only in total, because a callback has no tenant until it is matched.
    callbacks: Family<Labels, Counter>,
    reloads: Family<Labels, Counter>,
    pub config_refused: Gauge,
}

/// A clone shares its counts with the original.
#[derive(Clone, Default)]
struct Counters {
    accepted: Counter,
    duplicates: Counter,
    rejected: Counter,
    deferred: Counter,
    archived: Family<Labels, Counter>,
    calls: Family<Labels, Counter>,
    lookups: Family<Labels, Counter>,
    call_durations: Durations,
    times_to_sent: Durations,
}

impl Metrics {
    pub fn count_submission(&self, tenant: &Tenant, outcome: &IntakeOutcome) {
        self.count(tenant, |counters| match outcome {
            IntakeOutcome::New(_) => counters.accepted.inc(),
            IntakeOutcome::Duplicate(..) => counters.duplicates.inc(),
            IntakeOutcome::Rejected(_) => counters.rejected.inc(),
            IntakeOutcome::Deferred(..) => counters.deferred.inc(),
        });
    }

    pub fn count_archived(&self, entry: &ArchivedMessage) {
        let labels = labels([("source", entry.source.as_str()), ("reason", entry.reason.into())]);
        self.count(&entry.tenant, |counters| counters.archived.get_or_create(&labels).inc());
    }

    pub fn count_call(&self, record: &Record, verdict: Verdict) {
        let labels = labels([("vendor", record.vendor.as_str()), ("verdict", verdict.into())]);
        self.count(&record.tenant, |counters| counters.calls.get_or_create(&labels).inc());
    }

    pub fn time_call(&self, record: &Record, duration: Duration) {
        self.observe(record, duration, |counters| &counters.call_durations);
    }

    /// Times a notification that has just become SENT, from when it could first have been sent.
    pub fn time_until_sent(&self, record: &Record) {
        let due =
            record.send_at.map_or(record.created_at, |send_at| send_at.max(record.created_at));
        if let Some(sent_at) = record.sent_at() {
            self.observe(record, sent_at.since(due), |counters| &counters.times_to_sent);
        }
    }

    fn observe(&self, record: &Record, duration: Duration, of: fn(&Counters) -> &Durations) {
        let labels =
            labels([("vendor", record.vendor.as_str()), ("tenant", record.tenant.as_str())]);
        self.count(&record.tenant, |counters| {
            of(counters).0.get_or_create(&labels).observe(duration.as_secs_f64())
        });
    }

    /// Returns how many callbacks with this outcome the vendor has now had.
    pub fn count_callback(&self, vendor: &VendorName, outcome: impl Into<&'static str>) -> u64 {
        let labels = labels([("vendor", vendor.as_str()), ("outcome", outcome.into())]);
        self.callbacks.get_or_create(&labels).inc() + 1
    }

    pub fn count_reload(&self, outcome: &str) {
        self.reloads.get_or_create(&labels([("outcome", outcome)])).inc();
    }

    pub fn count_lookup(&self, record: &Record, result: &LookupResult) {
        let is_only_possible =
            |listed: &VendorRecord| matches!(listed, VendorRecord::PossibleMatch(_));
        let answer = match result {
            Ok(records) if records.iter().all(is_only_possible) => "not_listed",
            Ok(_) => "listed",
            Err(_) => "failed",
        };
        let labels = labels([("vendor", record.vendor.as_str()), ("answer", answer)]);
        self.count(&record.tenant, |counters| counters.lookups.get_or_create(&labels).inc());
    }

    fn count<T>(&self, tenant: &Tenant, increment: impl Fn(&Counters) -> T) {
        increment(&self.totals);
        let by_tenant = self.by_tenant.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(counters) = by_tenant.get(tenant) {
            increment(counters);
            return;
        }
        drop(by_tenant);
        let mut by_tenant = self.by_tenant.write().unwrap_or_else(PoisonError::into_inner);
        increment(by_tenant.entry(tenant.clone()).or_default());
    }

    pub(super) fn register_callbacks(&self, registry: &mut Registry) {
        registry.register("callbacks", "Requests from vendors, by outcome", self.callbacks.clone());
    }

    pub(super) fn register_reloads(&self, registry: &mut Registry) {
        registry.register(
            "config_reloads",
            "Reloads of the config, by outcome",
            self.reloads.clone(),
        );
        registry.register(
            "config_refused",
            "1 if the latest reload was refused",
            self.config_refused.clone(),
        );
    }

    /// Registers one tenant's counters, or else the totals.
    pub(super) fn register(&self, registry: &mut Registry, tenant: Option<&Tenant>) {
        let Counters {
            accepted,
            duplicates,
            rejected,
            deferred,
            archived,
            calls,
            lookups,
            call_durations,
            times_to_sent,
        } = self.counters_of(tenant);
        registry.register("accepted", "New notifications", accepted);
        registry.register("duplicates_skipped", "Submissions of one already held", duplicates);
        registry.register("rejected", "Submissions refused over HTTP", rejected);
        registry.register("deferred", "Submissions answered with 429", deferred);
        registry.register("archived", "Messages from a source that were archived", archived);
        registry.register("calls", "Send calls, by what they proved", calls);
        registry.register("lookups", "Lookups in a vendor's records, by the answer", lookups);
        registry.register(
            "call_duration_seconds",
            "How long each send call took",
            call_durations.0,
        );
        registry.register(
            "time_to_sent_seconds",
            "Time from intake until the vendor is known to have accepted",
            times_to_sent.0,
        );
        self.register_by_tenant(registry, tenant);
    }

    fn register_by_tenant(&self, registry: &mut Registry, only: Option<&Tenant>) {
        let submissions = Family::<Labels, Counter>::default();
        let by_tenant = self.by_tenant.read().unwrap_or_else(PoisonError::into_inner);
        for (tenant, counters) in
            by_tenant.iter().filter(|(tenant, _)| only.is_none_or(|only| only == *tenant))
        {
            for (outcome, counter) in [
                ("accepted", &counters.accepted),
                ("duplicate", &counters.duplicates),
                ("rejected", &counters.rejected),
                ("deferred", &counters.deferred),
            ] {
                let labels = labels([("tenant", tenant.as_str()), ("outcome", outcome)]);
                submissions.get_or_create(&labels).inc_by(counter.get());
            }
        }
        registry.register(
            "tenant_submissions",
            "Each tenant's submissions, by outcome",
            submissions,
        );
    }

    fn counters_of(&self, tenant: Option<&Tenant>) -> Counters {
        let Some(tenant) = tenant else { return self.totals.clone() };
        let by_tenant = self.by_tenant.read().unwrap_or_else(PoisonError::into_inner);
        by_tenant.get(tenant).cloned().unwrap_or_default()
    }
}
