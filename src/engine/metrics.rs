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
use tokio::time::timeout;

use super::{
    Gateway, Heard,
    alerts::{self, Kind, Scope},
    sources::Status,
};
use crate::{
    config::Config,
    intake::Outcome,
    ledger::{Archived, LedgerError},
    model::{Listed, Listing, Record, State, Tenant, VendorName, Verdict},
};

type Labels = Vec<(&'static str, String)>;

/// How long a scrape waits for the ledger. Prometheus gives up on a scrape after 10 s.
const READ_PATIENCE: Duration = Duration::from_secs(3);
const READ_PATIENCE_WHILE_DOWN: Duration = Duration::from_secs(1);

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
    /// In the OpenMetrics text format: everything, or only what is one tenant's. A figure that the
    /// ledger does not give in time is left out, because a zero would say that all is well.
    pub async fn render_metrics(&self, tenant: Option<&Tenant>) -> String {
        let mut registry = Registry::with_prefix("didsend");
        let notifications = self.register_notifications(&mut registry, tenant);
        if tenant.is_some() {
            self.in_time(notifications).await;
        } else {
            let were_read = tokio::join!(
                self.in_time(notifications),
                self.in_time(self.register_alerts(&mut registry)),
                self.in_time(self.register_gates(&mut registry)),
                self.in_time(self.register_events(&mut registry)),
            );
            let readable =
                gauge(&mut registry, "ledger_readable", "1 if this scrape read every gauge");
            readable(Labels::new(), (were_read == (true, true, true, true)).into());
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
        text
    }

    /// Returns whether the reading succeeded.
    async fn in_time(&self, reading: impl Future<Output = Result<(), LedgerError>>) -> bool {
        let is_down = self.ledger_alert.firing().is_some();
        let patience = if is_down { READ_PATIENCE_WHILE_DOWN } else { READ_PATIENCE };
        let error = match timeout(patience, reading).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the ledger gave no answer in {patience:?}"),
        };
        if !is_down {
            tracing::warn!(error, "some metrics are left out");
        }
        false
    }

    /// Like the three functions after it, this registers its gauges at once, and returns the
    /// reading that fills them. So the readings can run side by side, and fail separately.
    fn register_notifications<'a>(
        &'a self,
        registry: &mut Registry,
        tenant: Option<&'a Tenant>,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let states = gauge(registry, "notifications", "Notifications in each state");
        let unknown =
            gauge(registry, "unknown", "Notifications that may or may not have been sent");
        let oldest_age =
            gauge(registry, "unknown_oldest_age_seconds", "Age of the oldest unacknowledged doubt");
        async move {
            let is_shown = |owner: &Tenant| tenant.is_none_or(|tenant| tenant == owner);
            let routes = self.config.tenants.iter().filter(|(owner, _)| is_shown(owner));
            let routes = routes.flat_map(|(_, settings)| &settings.routes);
            let routes = routes
                .flat_map(|route| self.config.policies.routes.get(route))
                .flat_map(|it| it.vendors.clone());
            let mut totals: BTreeMap<_, BTreeMap<_, u64>> =
                routes.map(|it| (it, BTreeMap::new())).collect();
            for tally in self.ledger.tallies().await?.into_iter().filter(|it| is_shown(&it.tenant))
            {
                *totals.entry(tally.vendor).or_default().entry(tally.state).or_default() +=
                    tally.total;
            }
            let (now, mut outcome) = (self.ledger.now(), Ok(()));
            for (vendor, totals) in totals {
                let (name, total) =
                    (vendor.as_str(), |state| totals.get(&state).copied().unwrap_or(0));
                for state in State::iter() {
                    states(labels([("vendor", name), ("state", state.into())]), total(state));
                }
                unknown(labels([("vendor", name)]), total(State::Unknown));
                let oldest = match self.ledger.unknown_since(&vendor, tenant, now).await {
                    Ok(oldest) => oldest,
                    Err(error) => {
                        outcome = Err(error);
                        continue;
                    }
                };
                let age = oldest.map_or(Duration::ZERO, |oldest| now.since(oldest.oldest_since));
                oldest_age(labels([("vendor", name)]), age.as_secs());
            }
            outcome
        }
    }

    fn register_alerts<'a>(
        &'a self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let firing = gauge(registry, "alert_firing", "1 while the alert fires");
        let set = move |kind: Kind, about: &str, is_firing: bool| {
            let mut labels = kind.scope().labels(about);
            labels.push(("alert", <&str>::from(kind).into()));
            firing(labels, is_firing.into());
        };
        set(Kind::LedgerDown, "", self.ledger_alert.firing().is_some());
        async move {
            let Gateway { config, ledger, sources, .. } = self;
            let stored = ledger.firing().await?;
            let mut vendors: BTreeSet<_> = config.vendors.keys().cloned().collect();
            let outcome = alerts::vendors(config, ledger).await.map(|all| vendors.extend(all));
            for kind in Kind::iter().filter(|kind| *kind != Kind::LedgerDown) {
                let names: Vec<&str> = match kind.scope() {
                    Scope::Vendor | Scope::Group => vendors.iter().map(|it| it.as_str()).collect(),
                    Scope::Source => sources.keys().map(|it| it.as_str()).collect(),
                    Scope::Subscriber => {
                        config.subscribers.iter().map(|it| it.subscription.name.as_str()).collect()
                    }
                    Scope::Ledger => vec![""],
                };
                for name in names {
                    set(kind, name, false);
                }
                for fired in stored.iter().filter(|it| it.alert.parse() == Ok(kind)) {
                    set(kind, &fired.about, true);
                }
            }
            outcome
        }
    }

    fn register_gates<'a>(
        &'a self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let open = gauge(registry, "breaker_open", "1 while the vendor's breaker is open");
        let paused = gauge(registry, "vendor_paused", "1 while a person has paused the vendor");
        async move {
            let mut gates = self.ledger.gates().await?;
            for vendor in self.config.vendors.keys() {
                let (gate, labels) = (
                    gates.remove(vendor).unwrap_or_default(),
                    labels([("vendor", vendor.as_str())]),
                );
                open(labels.clone(), gate.outage.is_some().into());
                paused(labels, gate.paused.is_some().into());
            }
            Ok(())
        }
    }

    fn register_events<'a>(
        &'a self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let waiting = gauge(registry, "events_waiting", "Events that a subscriber has yet to take");
        async move {
            let idle = self.config.subscribers.iter().map(|it| (it.subscription.name.clone(), 0));
            for (subscriber, count) in idle.chain(self.ledger.waiting_events().await?) {
                waiting(labels([("subscriber", subscriber.as_str())]), count);
            }
            Ok(())
        }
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
