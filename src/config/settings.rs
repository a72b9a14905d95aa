//! The checked config.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc};

use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::{
    alerts::AlertSettings,
    operator::{Operators, ReplaySettings},
    relay::RelayConfig,
    retention::RetentionSettings,
    subscriber::Subscriber,
    templates::Templates,
    tenant::{self, Tenants},
    vendor,
};
use crate::{
    formats::diagnostic::Diagnostic,
    ledger::{Database, Ledger, LedgerError, OpenMode},
    model::{Policies, RouteName, Subscription, Tenant, VendorName},
    providers::VendorConfig,
    sources::ConfiguredSource,
};

/// What makes a gateway read its config again.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReloadOn {
    #[default]
    Sighup,
    /// SIGHUP, or a change to any file that the config is made of.
    Watch,
}

/// Everything in the config file, checked and with its defaults filled in. A running gateway shares
/// it as a snapshot that never changes.
pub struct Config {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub callbacks_listen: Option<SocketAddr>,
    /// If present, every HTTP listener speaks only HTTPS.
    pub tls: Option<TlsAcceptor>,
    pub reload_on: ReloadOn,
    /// The address at which vendors can reach the gateway with their callbacks.
    pub public_url: Option<Url>,
    pub database: Database,
    /// Kept only to see whether a reload changes it. It may hold a password.
    pub(super) database_url: String,
    /// Goes into every idempotency key, so that staging never collides with production.
    pub namespace: Option<String>,
    pub default_route: Option<RouteName>,
    pub vendors: BTreeMap<VendorName, Arc<VendorConfig>>,
    /// The parts of the config that the rules in `model` need.
    pub policies: Arc<Policies>,
    pub templates: Templates,
    pub tenants: Tenants,
    pub sources: Vec<ConfiguredSource>,
    pub subscribers: Vec<Subscriber>,
    pub relay: Option<RelayConfig>,
    pub alerts: AlertSettings,
    pub operators: Operators,
    pub replay: ReplaySettings,
    pub retention: RetentionSettings,
    /// Settings that are allowed but look unsafe.
    pub warnings: Vec<Diagnostic>,
}

impl Config {
    pub async fn open_ledger(&self, mode: OpenMode) -> Result<Ledger, LedgerError> {
        let namespace = self.namespace.as_deref();
        Ledger::open(&self.database, mode, namespace, self.policies.clone(), self.subscriptions())
            .await
    }

    pub fn subscriptions(&self) -> Vec<Subscription> {
        self.subscribers.iter().map(|subscriber| subscriber.subscription.clone()).collect()
    }

    /// The keys that differ in `new`, and that a running gateway cannot change.
    pub fn keys_needing_restart(&self, new: &Self) -> Vec<&'static str> {
        let keys = [
            ("listen", self.listen != new.listen),
            ("metrics_listen", self.metrics_listen != new.metrics_listen),
            ("callbacks_listen", self.callbacks_listen != new.callbacks_listen),
            // A plain connection that stayed open would go on carrying keys in the clear.
            ("tls", self.tls.is_some() != new.tls.is_some()),
            ("database", self.database_url != new.database_url),
            ("namespace", self.namespace != new.namespace),
        ];
        keys.into_iter().filter(|(_, differs)| *differs).map(|(key, _)| key).collect()
    }

    /// The URL to which the vendor should send its callbacks. Returns `None` if the vendor has no
    /// callbacks set up, or `public_url` is not set.
    pub fn callback_url(&self, vendor: &VendorConfig) -> Option<Url> {
        match &self.public_url {
            Some(public_url) if vendor.callback_verifier.is_some() => {
                Some(vendor::callback_url(public_url, &vendor.name))
            }
            _ => None,
        }
    }

    /// The tenants that have a route through this vendor.
    pub fn tenants_of(&self, vendor: &VendorName) -> Vec<&Tenant> {
        let has_vendor = |name| {
            self.policies.routes.get(name).is_some_and(|route| route.vendors.contains(vendor))
        };
        let tenants =
            self.tenants.iter().filter(|(_, tenant)| tenant.routes.iter().any(has_vendor));
        tenants.map(|(name, _)| name).collect()
    }

    /// Whether a producer must present an API key. It need not if `default` is the only tenant, and
    /// has no keys.
    pub fn needs_api_key(&self) -> bool {
        tenant::needs_api_key(&self.tenants)
    }
}
