//! Answers a scrape: reads the gauges from the ledger, and renders them with the counters.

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

use super::counters::{Labels, labels};
use crate::{
    config::Config,
    engine::{
        alerts::{self, AlertKind, AlertScope},
        gateway::Gateway,
    },
    ledger::{Backlog, LedgerError, StateCount},
    model::{State, Tenant, VendorName},
    sources::SourceStatus,
};

/// How long a scrape waits for the ledger. Prometheus gives up on a scrape after 10 s.
const READ_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT_WHILE_DOWN: Duration = Duration::from_secs(1);

/// Renders every metric, or only one tenant's, in the OpenMetrics text format. A gauge that cannot
/// be read from the ledger in time is left out, because a zero would say that all is well.
pub async fn render_metrics(gateway: &Gateway, config: &Config, tenant: Option<&Tenant>) -> String {
    let scrape = Scrape { gateway, config, tenant };
    let mut registry = Registry::with_prefix("didsend");
    let notifications = scrape.register_notifications(&mut registry);
    let backlogs = scrape.register_tenant_backlogs(&mut registry);
    if tenant.is_some() {
        tokio::join!(scrape.read_in_time(notifications), scrape.read_in_time(backlogs));
    } else {
        let were_read = tokio::join!(
            scrape.read_in_time(notifications),
            scrape.read_in_time(backlogs),
            scrape.read_in_time(scrape.register_alerts(&mut registry)),
            scrape.read_in_time(scrape.register_vendor_controls(&mut registry)),
            scrape.read_in_time(scrape.register_events(&mut registry)),
        );
        let set_readable =
            gauge(&mut registry, "ledger_readable", "1 if this scrape read every gauge");
        set_readable(Labels::new(), (were_read == (true, true, true, true, true)).into());
        gateway.metrics.register_callbacks(&mut registry);
        gateway.metrics.register_reloads(&mut registry);
    }
    scrape.register_sources(&mut registry);
    gateway.metrics.register(&mut registry, tenant);
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

/// Each method that needs the ledger registers its gauges at once, and returns a future that fills
/// them. So the reads can run concurrently, and one can fail without the others.
#[derive(Clone, Copy)]
struct Scrape<'a> {
    gateway: &'a Gateway,
    config: &'a Config,
    /// The only tenant whose figures are shown, if there is one.
    tenant: Option<&'a Tenant>,
}

impl<'a> Scrape<'a> {
    /// Returns whether the read succeeded.
    async fn read_in_time(self, read: impl Future<Output = Result<(), LedgerError>>) -> bool {
        let is_down = self.gateway.ledger_down_alert.firing().is_some();
        let limit = if is_down { READ_TIMEOUT_WHILE_DOWN } else { READ_TIMEOUT };
        let error = match timeout(limit, read).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("the ledger gave no answer in {limit:?}"),
        };
        if !is_down {
            tracing::warn!(error, "some metrics are left out");
        }
        false
    }

    fn shows(self, tenant: &Tenant) -> bool {
        self.tenant.is_none_or(|shown| shown == tenant)
    }

    fn register_notifications(
        self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let set_count = gauge(registry, "notifications", "Notifications in each state");
        let set_unknown =
            gauge(registry, "unknown", "Notifications that may or may not have been sent");
        let set_oldest_age =
            gauge(registry, "unknown_oldest_age_seconds", "Age of the oldest unacknowledged doubt");
        async move {
            let ledger = &self.gateway.ledger;
            let counts_by_vendor = self.count_notifications().await?;
            let now = ledger.now();
            let mut result = Ok(());
            for (vendor, counts) in counts_by_vendor {
                let name = vendor.as_str();
                let count_of = |state| counts.get(&state).copied().unwrap_or(0);
                for state in State::iter() {
                    set_count(labels([("vendor", name), ("state", state.into())]), count_of(state));
                }
                set_unknown(labels([("vendor", name)]), count_of(State::Unknown));
                match ledger.count_backlog(Backlog::Unknown(now), &vendor, self.tenant).await {
                    Ok(backlog) => {
                        let age = backlog.map(|backlog| now.since(backlog.oldest_since));
                        set_oldest_age(
                            labels([("vendor", name)]),
                            age.unwrap_or_default().as_secs(),
                        );
                    }
                    Err(error) => result = Err(error),
                }
            }
            result
        }
    }

    /// Counts the notifications of each vendor in each state. A vendor that a shown tenant may use
    /// is included even if it has none, so that its gauges read zero.
    async fn count_notifications(
        self,
    ) -> Result<BTreeMap<VendorName, BTreeMap<State, u64>>, LedgerError> {
        let mut counts = BTreeMap::<VendorName, BTreeMap<State, u64>>::new();
        for (tenant, settings) in &self.config.tenants {
            if !self.shows(tenant) {
                continue;
            }
            let routes = &self.config.policies.routes;
            for route in settings.routes.iter().filter_map(|name| routes.get(name)) {
                for vendor in &route.vendors {
                    counts.entry(vendor.clone()).or_default();
                }
            }
        }
        for count in self.gateway.ledger.state_counts().await? {
            if self.shows(&count.tenant) {
                *counts.entry(count.vendor).or_default().entry(count.state).or_default() +=
                    count.total;
            }
        }
        Ok(counts)
    }

    fn register_tenant_backlogs(
        self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let set_count =
            gauge(registry, "tenant_notifications", "Each tenant's notifications in each state");
        let set_oldest_age = gauge(
            registry,
            "waiting_oldest_age_seconds",
            "How long the oldest notification has waited for a call that gets through",
        );
        async move {
            let ledger = &self.gateway.ledger;
            let mut counts = BTreeMap::<Tenant, BTreeMap<State, u64>>::new();
            let mut tenants_by_vendor = BTreeMap::<VendorName, BTreeSet<Tenant>>::new();
            counts
                .extend(self.config.tenants.keys().map(|tenant| (tenant.clone(), BTreeMap::new())));
            for StateCount { tenant, vendor, state, total } in ledger.state_counts().await? {
                *counts.entry(tenant.clone()).or_default().entry(state).or_default() += total;
                tenants_by_vendor.entry(vendor).or_default().insert(tenant);
            }
            for (tenant, counts) in counts.iter().filter(|(tenant, _)| self.shows(tenant)) {
                for state in State::iter() {
                    let count = counts.get(&state).copied().unwrap_or(0);
                    set_count(
                        labels([("tenant", tenant.as_str()), ("state", state.into())]),
                        count,
                    );
                }
            }
            for (vendor, tenants) in tenants_by_vendor {
                let waiting_since = ledger.waiting_since(&vendor).await?;
                for tenant in tenants.iter().filter(|tenant| self.shows(tenant)) {
                    let age = waiting_since.get(tenant).map(|since| ledger.now().since(*since));
                    let labels = labels([("vendor", vendor.as_str()), ("tenant", tenant.as_str())]);
                    set_oldest_age(labels, age.unwrap_or_default().as_secs());
                }
            }
            Ok(())
        }
    }

    fn register_alerts(
        self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let Self { gateway, config, .. } = self;
        let set_gauge = gauge(registry, "alert_firing", "1 while the alert fires");
        let set_firing = move |kind: AlertKind, subject: &str, is_firing: bool| {
            let mut labels = kind.scope().labels(subject);
            labels.push(("alert", <&str>::from(kind).into()));
            set_gauge(labels, is_firing.into());
        };
        // This alert is kept in memory, so it is reported even if the ledger cannot be read.
        set_firing(AlertKind::LedgerDown, "", gateway.ledger_down_alert.firing().is_some());
        async move {
            let firing = gateway.ledger.firing_alerts().await?;
            let mut vendors: BTreeSet<_> = config.vendors.keys().cloned().collect();
            let mut result = Ok(());
            match alerts::known_vendors(config, &gateway.ledger).await {
                Ok(known) => vendors.extend(known),
                Err(error) => result = Err(error),
            }
            for kind in AlertKind::iter().filter(|kind| *kind != AlertKind::LedgerDown) {
                for subject in self.subjects(kind.scope(), &vendors) {
                    set_firing(kind, subject, false);
                }
                for alert in firing.iter().filter(|alert| alert.alert.parse() == Ok(kind)) {
                    set_firing(kind, &alert.about, true);
                }
            }
            result
        }
    }

    /// Everything that an alert of this scope could be about.
    fn subjects<'s>(
        &'s self,
        scope: AlertScope,
        vendors: &'s BTreeSet<VendorName>,
    ) -> Vec<&'s str> {
        let Config { sources, subscribers, .. } = self.config;
        match scope {
            AlertScope::Vendor | AlertScope::Group => {
                vendors.iter().map(|vendor| vendor.as_str()).collect()
            }
            AlertScope::Source => sources.iter().map(|source| source.name.as_str()).collect(),
            AlertScope::Subscriber => {
                subscribers.iter().map(|subscriber| subscriber.subscription.name.as_str()).collect()
            }
            AlertScope::Ledger => vec![""],
        }
    }

    fn register_vendor_controls(
        self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let set_open = gauge(registry, "breaker_open", "1 while the vendor's breaker is open");
        let set_paused = gauge(registry, "vendor_paused", "1 while a person has paused the vendor");
        async move {
            let mut controls = self.gateway.ledger.vendor_controls().await?;
            for vendor in self.config.vendors.keys() {
                let control = controls.remove(vendor).unwrap_or_default();
                let labels = labels([("vendor", vendor.as_str())]);
                set_open(labels.clone(), control.open_breaker.is_some().into());
                set_paused(labels, control.paused.is_some().into());
            }
            Ok(())
        }
    }

    fn register_events(
        self,
        registry: &mut Registry,
    ) -> impl Future<Output = Result<(), LedgerError>> + use<'a> {
        let set_waiting =
            gauge(registry, "events_waiting", "Events that a subscriber has yet to take");
        async move {
            let counts = self.gateway.ledger.waiting_event_counts().await?;
            // The ledger lists only the subscribers that have events waiting.
            for subscriber in &self.config.subscribers {
                set_waiting(labels([("subscriber", subscriber.subscription.name.as_str())]), 0);
            }
            for (subscriber, count) in counts {
                set_waiting(labels([("subscriber", subscriber.as_str())]), count);
            }
            Ok(())
        }
    }

    fn register_sources(self, registry: &mut Registry) {
        let set_up = gauge(registry, "source_up", "1 while this gateway is taking from the source");
        let interruptions = Family::<Labels, Counter>::default();
        for source in self.config.sources.iter().filter(|source| self.shows(&source.tenant)) {
            let health = self.gateway.source_health(&source.name).get();
            let labels = labels([("source", source.name.as_str())]);
            interruptions.get_or_create(&labels).inc_by(health.interruptions);
            set_up(labels, (health.status == SourceStatus::Up).into());
        }
        registry.register("source_interruptions", "Times that it stopped being up", interruptions);
    }
}

/// Registers a gauge, and returns a function that sets its value for one set of labels.
fn gauge(registry: &mut Registry, name: &str, help: &str) -> impl Fn(Labels, u64) + use<> {
    let family = Family::<Labels, Gauge>::default();
    registry.register(name, help, family.clone());
    move |labels, value| {
        family.get_or_create(&labels).set(i64::try_from(value).unwrap_or(i64::MAX));
    }
}
