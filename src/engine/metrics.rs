//! Prometheus metrics. Counters are this process's; gauges are read from the ledger when scraped.

use std::{collections::BTreeMap, time::Duration};

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use strum::IntoEnumIterator;

use super::{Gateway, alerts};
use crate::{
    ledger::LedgerError,
    model::{Listing, State, VendorName, Verdict},
};

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Metrics {
    pub accepted: Counter,
    pub duplicates: Counter,
    pub rejected: Counter,
    calls: Family<Labels, Counter>,
    lookups: Family<Labels, Counter>,
}

impl Metrics {
    pub fn count_call(&self, vendor: &VendorName, verdict: Verdict) {
        self.calls.get_or_create(&labels(vendor, [("verdict", verdict.into())])).inc();
    }

    pub fn count_lookup(&self, vendor: &VendorName, listing: &Listing) {
        let answer = match listing {
            Ok(records) if records.is_empty() => "not_listed",
            Ok(_) => "listed",
            Err(_) => "failed",
        };
        self.lookups.get_or_create(&labels(vendor, [("answer", answer)])).inc();
    }
}

impl Gateway {
    /// In the OpenMetrics text format.
    pub async fn render_metrics(&self) -> Result<String, LedgerError> {
        let [states, unknown, oldest_age, firing] =
            [(); 4].map(|()| Family::<Labels, Gauge>::default());
        let set = |family: &Family<Labels, Gauge>, labels, value: u64| {
            family.get_or_create(&labels).set(i64::try_from(value).unwrap_or(i64::MAX));
        };
        let mut totals = BTreeMap::<_, u64>::new();
        for tally in self.ledger.tallies().await? {
            *totals.entry((tally.vendor, tally.state)).or_default() += tally.total;
        }
        let (now, alerts) = (self.ledger.now(), self.ledger.firing().await?);
        for vendor in alerts::vendors(&self.config, &self.ledger).await? {
            let total = |state| totals.get(&(vendor.clone(), state)).copied().unwrap_or(0);
            for state in State::iter() {
                set(&states, labels(&vendor, [("state", state.into())]), total(state));
            }
            set(&unknown, labels(&vendor, []), total(State::Unknown));
            let oldest = self.ledger.unknown_since(&vendor, now).await?;
            let age = oldest.map_or(Duration::ZERO, |oldest| now.since(oldest.oldest_since));
            set(&oldest_age, labels(&vendor, []), age.as_secs());
            for kind in alerts::Kind::iter().map(<&str>::from) {
                let fires =
                    alerts.iter().any(|alert| alert.alert == kind && alert.vendor == vendor);
                set(&firing, labels(&vendor, [("alert", kind)]), fires.into());
            }
        }

        let Metrics { accepted, duplicates, rejected, calls, lookups } = &self.metrics;
        let mut registry = Registry::with_prefix("didsend");
        registry.register("notifications", "Notifications in each state", states);
        registry.register("unknown", "Notifications that may or may not have been sent", unknown);
        registry.register(
            "unknown_oldest_age_seconds",
            "Age of the oldest unacknowledged doubt",
            oldest_age,
        );
        registry.register("alert_firing", "1 while the alert fires", firing);
        registry.register("accepted", "New notifications taken in over HTTP", accepted.clone());
        registry.register(
            "duplicates_skipped",
            "Submissions of a notification already held",
            duplicates.clone(),
        );
        registry.register(
            "rejected",
            "Submissions refused as invalid or conflicting",
            rejected.clone(),
        );
        registry.register("calls", "Send calls, by what they proved", calls.clone());
        registry.register("lookups", "Looks at a vendor's records, by the answer", lookups.clone());
        let mut text = String::new();
        encode(&mut text, &registry).expect("writing to a String cannot fail");
        Ok(text)
    }
}

fn labels<const N: usize>(vendor: &VendorName, more: [(&'static str, &str); N]) -> Labels {
    let pairs = [("vendor", vendor.as_str())].into_iter().chain(more);
    pairs.map(|(name, value)| (name, value.to_owned())).collect()
}
