//! The state of one running gateway, which every loop and every request shares.

use std::{collections::BTreeMap, sync::Arc};

use tokio_util::sync::CancellationToken;

use super::{
    alerts::alert::LedgerDownAlert, metrics::counters::Metrics, unsaved_reports::UnsavedReports,
    vendor_client::VendorClients,
};
use crate::{
    config::Config,
    ledger::{ByteBudget, Ledger},
    model::SourceName,
    providers::{Network, RealNetwork},
    sources::HealthCell,
};

pub struct Gateway {
    config: Arc<Config>,
    pub ledger: Ledger,
    /// Carries every HTTP request that the gateway makes.
    pub network: Arc<dyn Network>,
    /// For the lookups that operators ask for. The workers have connections of their own.
    pub vendor_clients: Arc<VendorClients>,
    pub metrics: Metrics,
    pub source_health: BTreeMap<SourceName, HealthCell>,
    /// Limits the bytes that all the sources have prefetched.
    pub(super) source_budget: ByteBudget,
    pub ledger_down_alert: LedgerDownAlert,
    pub(super) unsaved_reports: UnsavedReports,
    /// Cancel this to stop the gateway cleanly. Readiness then fails, and nothing more is claimed.
    pub draining: CancellationToken,
}

impl Gateway {
    pub fn new(config: Config, ledger: Ledger) -> Arc<Self> {
        Self::on_network(config, ledger, Arc::new(RealNetwork))
    }

    pub fn on_network(config: Config, ledger: Ledger, network: Arc<dyn Network>) -> Arc<Self> {
        let sources = config.sources.iter();
        let source_health = sources.map(|source| (source.name.clone(), HealthCell::default()));
        Arc::new(Self {
            source_health: source_health.collect(),
            source_budget: ByteBudget::default(),
            config: Arc::new(config),
            ledger,
            vendor_clients: Arc::new(VendorClients::new(network.clone())),
            network,
            metrics: Metrics::default(),
            ledger_down_alert: LedgerDownAlert::default(),
            unsaved_reports: UnsavedReports::default(),
            draining: CancellationToken::new(),
        })
    }

    /// A snapshot of the current config. Take it once for each request, or each pass of a loop, and
    /// use that snapshot to the end.
    pub fn config(&self) -> Arc<Config> {
        self.config.clone()
    }
}
