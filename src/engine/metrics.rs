//! Prometheus metrics. Counters are this process's; gauges are read from the ledger when scraped.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use strum::IntoEnumIterator;

use super::{
    Gateway, Heard,
    alerts::{self, Scope},
    sources::Status,
};
use crate::{
    config::Config,
    intake::Outcome,
    ledger::{Archived, LedgerError},
    model::{Listed, Listing, Record, State, Tenant, VendorName, Verdict},
};

type Labels = Vec<(&'static str, String)>;

/// Each count is kept twice, so that a tenant's key can be shown its own.
pub struct Metrics {
    all: Counters,
    by_tenant: BTreeMap<Tenant, Counters>,
    /// A callback is no tenant's until it is matched.
    callbacks: Family<Labels, Counter>,
}

#[derive(Clone, Default)]
struct Counters {
    accepted: Counter,
    duplicates: Counter,
    rejected: Counter,
    deferred: Counter,
    archived: Family<Labels, Counter>,
    calls: Family<Labels, Counter>,
    lookups: Family<Labels, Counter>,
}

impl Metrics {
    pub fn new(config: &Config) -> Self {
        let by_tenant = config.tenants.keys().map(|tenant| (tenant.clone(), Counters::default()));
        Self {
            all: Counters::default(),
            by_tenant: by_tenant.collect(),
            callbacks: Family::default(),
        }
    }

    fn count(&self, tenant: &Tenant, increase: impl Fn(&Counters) -> u64) {
        for counters in [&self.all].into_iter().chain(self.by_tenant.get(tenant)) {
            increase(counters);
        }
    }

    pub fn count_submission(&self, tenant: &Tenant, outcome: &Outcome) {
        self.count(tenant, |counters| match outcome {
            Outcome::New(_) => counters.accepted.inc(),
            Outcome::Duplicate(..) => counters.duplicates.inc(),
            Outcome::Rejected(_) => counters.rejected.inc(),
            Outcome::Deferred(..) => counters.deferred.inc(),
        });
    }

    pub fn count_archived(&self, entry: &Archived) {
        let labels = labels([("source", entry.source.as_str()), ("reason", entry.reason.into())]);
        self.count(&entry.tenant, |counters| counters.archived.get_or_create(&labels).inc());
    }

    pub fn count_call(&self, record: &Record, verdict: Verdict) {
        let labels = labels([("vendor", record.vendor.as_str()), ("verdict", verdict.into())]);
        self.count(&record.tenant, |counters| counters.calls.get_or_create(&labels).inc());
    }

    /// Returns how many like it there have been.
    pub fn count_callback(&self, vendor: &VendorName, heard: Heard) -> u64 {
        let labels = labels([("vendor", vendor.as_str()), ("outcome", heard.into())]);
        self.callbacks.get_or_create(&labels).inc() + 1
    }

    pub fn count_lookup(&self, record: &Record, listing: &Listing) {
        let answer = match listing {
            Ok(records) if records.iter().all(|it| matches!(it, Listed::Likely(_))) => "not_listed",
            Ok(_) => "listed",
            Err(_) => "failed",
        };
        let labels = labels([("vendor", record.vendor.as_str()), ("answer", answer)]);
        self.count(&record.tenant, |counters| counters.lookups.get_or_create(&labels).inc());
    }
}

impl Gateway {
    /// In the OpenMetrics text format: everything, or only what is one tenant's.
    pub async fn render_metrics(&self, tenant: Option<&Tenant>) -> Result<String, LedgerError> {
        let mut registry = Registry::with_prefix("didsend");
        self.register_notifications(&mut registry, tenant).await?;
        if tenant.is_none() {
            self.register_cluster(&mut registry).await?;
            registry.register(
                "callbacks",
                "Requests from vendors, by outcome",
                self.metrics.callbacks.clone(),
            );
        }
        self.register_sources(&mut registry, tenant);
        let own = tenant.and_then(|tenant| self.metrics.by_tenant.get(tenant));
        let it = own.unwrap_or(&self.metrics.all).clone();
        registry.register("accepted", "New notifications", it.accepted);
        registry.register("duplicates_skipped", "Submissions of one already held", it.duplicates);
        registry.register("rejected", "Submissions refused over HTTP", it.rejected);
        registry.register("deferred", "Submissions answered with 429", it.deferred);
        registry.register("archived", "Messages from a source that were archived", it.archived);
        registry.register("calls", "Send calls, by what they proved", it.calls);
        registry.register("lookups", "Looks at a vendor's records, by the answer", it.lookups);
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        Ok(text)
    }

    async fn register_notifications(
        &self,
        registry: &mut Registry,
        tenant: Option<&Tenant>,
    ) -> Result<(), LedgerError> {
        let states = gauge(registry, "notifications", "Notifications in each state");
        let unknown =
            gauge(registry, "unknown", "Notifications that may or may not have been sent");
        let oldest_age =
            gauge(registry, "unknown_oldest_age_seconds", "Age of the oldest unacknowledged doubt");
        let is_shown = |owner: &Tenant| tenant.is_none_or(|tenant| tenant == owner);
        let routes = self.config.tenants.iter().filter(|(owner, _)| is_shown(owner));
        let routes = routes.flat_map(|(_, settings)| &settings.routes);
        let routes = routes
            .flat_map(|route| self.config.policies.routes.get(route))
            .flat_map(|it| it.vendors.clone());
        let mut totals: BTreeMap<_, BTreeMap<_, u64>> =
            routes.map(|it| (it, BTreeMap::new())).collect();
        for tally in self.ledger.tallies().await?.into_iter().filter(|it| is_shown(&it.tenant)) {
            *totals.entry(tally.vendor).or_default().entry(tally.state).or_default() += tally.total;
        }
        let now = self.ledger.now();
        for (vendor, totals) in totals {
            let (name, total) = (vendor.as_str(), |state| totals.get(&state).copied().unwrap_or(0));
            for state in State::iter() {
                states(labels([("vendor", name), ("state", state.into())]), total(state));
            }
            unknown(labels([("vendor", name)]), total(State::Unknown));
            let oldest = self.ledger.unknown_since(&vendor, tenant, now).await?;
            let age = oldest.map_or(Duration::ZERO, |oldest| now.since(oldest.oldest_since));
            oldest_age(labels([("vendor", name)]), age.as_secs());
        }
        Ok(())
    }

    async fn register_cluster(&self, registry: &mut Registry) -> Result<(), LedgerError> {
        let firing = gauge(registry, "alert_firing", "1 while the alert fires");
        let alerts = self.ledger.firing().await?;
        let vendors = alerts::vendors(&self.config, &self.ledger).await?;
        for kind in alerts::Kind::iter() {
            let (label, mut names): (_, BTreeSet<_>) = match kind.scope() {
                Scope::Vendor => (Some("vendor"), vendors.iter().map(|it| it.as_str()).collect()),
                Scope::Source => {
                    (Some("source"), self.sources.keys().map(|it| it.as_str()).collect())
                }
                Scope::Ledger => (None, [""].into()),
            };
            let kind = <&str>::from(kind);
            let fired: Vec<_> =
                alerts.iter().filter(|it| it.alert == kind).map(|it| it.about.as_str()).collect();
            names.extend(&fired);
            for name in names {
                let about = label.map(|label| (label, name.to_owned()));
                firing(
                    about.into_iter().chain(labels([("alert", kind)])).collect(),
                    fired.contains(&name).into(),
                );
            }
        }
        let open = gauge(registry, "breaker_open", "1 while the vendor's breaker is open");
        let paused = gauge(registry, "vendor_paused", "1 while a person has paused the vendor");
        let mut gates = self.ledger.gates().await?;
        for vendor in self.config.vendors.keys() {
            let (gate, labels) =
                (gates.remove(vendor).unwrap_or_default(), labels([("vendor", vendor.as_str())]));
            open(labels.clone(), gate.outage.is_some().into());
            paused(labels, gate.paused.is_some().into());
        }
        let waiting = gauge(registry, "events_waiting", "Events that a subscriber has yet to take");
        let idle = self.config.subscribers.iter().map(|it| (it.subscription.name.clone(), 0));
        for (subscriber, count) in idle.chain(self.ledger.waiting_events().await?) {
            waiting(labels([("subscriber", subscriber.as_str())]), count);
        }
        Ok(())
    }

    fn register_sources(&self, registry: &mut Registry, tenant: Option<&Tenant>) {
        let up = gauge(registry, "source_up", "1 while this gateway is taking from the source");
        let interruptions = Family::<Labels, Counter>::default();
        for source in self.config.sources.iter().filter(|it| tenant.is_none_or(|t| *t == it.tenant))
        {
            let health = self.sources.get(&source.name).map(|it| it.get()).unwrap_or_default();
            let labels = labels([("source", source.name.as_str())]);
            interruptions.get_or_create(&labels).inc_by(health.interruptions);
            up(labels, (health.status == Status::Up).into());
        }
        registry.register("source_interruptions", "Times that it stopped being up", interruptions);
    }
}

/// Registers a gauge, and returns the way to set it.
fn gauge(registry: &mut Registry, name: &str, help: &str) -> impl Fn(Labels, u64) + use<> {
    let family = Family::<Labels, Gauge>::default();
    registry.register(name, help, family.clone());
    move |labels, value| {
        family.get_or_create(&labels).set(i64::try_from(value).unwrap_or(i64::MAX));
    }
}

fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}
