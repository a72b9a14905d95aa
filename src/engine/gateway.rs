//! The state of one running gateway, which every loop and every request shares.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::{
    alerts::alert::LedgerDownAlert, login_limiter::LoginLimiter, metrics::counters::Metrics,
    unsaved_reports::UnsavedReports, vendor_client::VendorClients,
};
use crate::{
    config::Config,
    ledger::{ByteBudget, Ledger},
    model::SourceName,
    providers::{Network, RealNetwork},
    sources::HealthCell,
};

pub struct Gateway {
    config: watch::Sender<Arc<Config>>,
    /// The latest config that was given to [`Self::reload`], or else the first.
    pub(super) wanted_config: watch::Sender<Arc<Config>>,
    pub ledger: Ledger,
    /// Carries every HTTP request that the gateway makes.
    pub network: Arc<dyn Network>,
    /// For the lookups that operators ask for. The workers have connections of their own.
    pub vendor_clients: Arc<VendorClients>,
    pub metrics: Metrics,
    pub login_limiter: LoginLimiter,
    source_health: Mutex<BTreeMap<SourceName, Arc<HealthCell>>>,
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
        let config = Arc::new(config);
        Arc::new(Self {
            source_health: Mutex::default(),
            source_budget: ByteBudget::default(),
            config: watch::Sender::new(config.clone()),
            wanted_config: watch::Sender::new(config),
            ledger,
            vendor_clients: Arc::new(VendorClients::new(network.clone())),
            network,
            metrics: Metrics::default(),
            login_limiter: LoginLimiter::default(),
            ledger_down_alert: LedgerDownAlert::default(),
            unsaved_reports: UnsavedReports::default(),
            draining: CancellationToken::new(),
        })
    }

    /// A snapshot of the current config. Take it once for each request, or each pass of a loop, and
    /// use that snapshot to the end.
    pub fn config(&self) -> Arc<Config> {
        self.config.borrow().clone()
    }

    /// Asks the running gateway to change to this config, and returns at once.
    pub fn reload(&self, config: Config) {
        self.metrics.config_refused.set(0);
        self.wanted_config.send_replace(Arc::new(config));
    }

    /// The ledger comes first, so that it knows every route and vendor that intake may choose.
    pub(super) fn replace_config(&self, config: Arc<Config>) {
        self.ledger.reconfigure(config.policies.clone(), config.subscriptions());
        self.config.send_replace(config);
    }

    pub(super) fn refuse_config(&self, why: impl std::fmt::Display) {
        self.metrics.count_reload("refused");
        self.metrics.config_refused.set(1);
        tracing::error!("the new config is refused, and the old one keeps running: {why:#}");
    }

    pub fn source_health(&self, name: &SourceName) -> Arc<HealthCell> {
        let mut cells = self.source_health.lock().unwrap_or_else(PoisonError::into_inner);
        cells.entry(name.clone()).or_default().clone()
    }
}
