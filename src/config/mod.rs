//! The config file: read once, checked whole, and turned into what the other modules use.

mod callback;
mod http;
mod kinds;
mod lookup;
mod operator;
mod route;
mod source;
mod subscriber;
mod tenant;
mod twilio;
mod vendor;
mod vendor_values;

use std::{
    collections::BTreeMap,
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use url::Url;

pub use self::{
    operator::{Retention, Role},
    source::{Carries, Queue, Relay, Source, SourceKind},
    subscriber::{Exchange, Subscriber, Target},
};
pub use crate::formats::config_values::{one_of, parse_duration, parse_url};
use crate::{
    formats::{
        config_values,
        config_values::{Address, Span, Text, WebUrl},
        diagnostic::Remark,
    },
    ledger::{Database, Ledger, LedgerError, Opening},
    model::{
        AllowList, Delays, Limits, Policies, RouteName, SourceName, SubscriberName, Tenant,
        VendorName,
    },
    providers::Vendor,
};

pub const NO_VENDOR: &str = "there is none; add [vendors.NAME], as `didsend init` shows";

pub struct Config {
    pub listen: SocketAddr,
    pub metrics_listen: Option<SocketAddr>,
    pub callbacks_listen: Option<SocketAddr>,
    pub public_url: Option<Url>,
    pub database: Database,
    pub namespace: Option<String>,
    pub default_route: Option<RouteName>,
    pub vendors: BTreeMap<VendorName, Arc<Vendor>>,
    pub policies: Arc<Policies>,
    pub tenants: tenant::Tenants,
    pub sources: Vec<Source>,
    pub subscribers: Vec<Subscriber>,
    pub relay: Option<Relay>,
    pub alerts: Alerts,
    pub operators: operator::Operators,
    pub replays: operator::Replays,
    pub retention: Retention,
    /// What is allowed, and looks unsafe.
    pub warnings: Vec<Remark>,
}

#[derive(Clone)]
pub struct Alerts {
    pub unknown_older_than: Duration,
    pub overdue_after: Duration,
    pub stalled_after: Duration,
    pub undecided_after: Duration,
    pub failing_after: Duration,
    pub failed_within: Duration,
    pub interval: Duration,
    pub webhook: Option<Url>,
    /// What goes before a runbook's file name.
    pub runbooks: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0} does not exist; write one with `didsend init`, or name yours with --config")]
    Missing(PathBuf),
    #[error("{0} cannot be read: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{file}{}: {remark}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    Mistake { file: PathBuf, line: Option<usize>, remark: Remark },
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        match fs::read_to_string(path) {
            Ok(text) => Self::parse(&text, path),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(ConfigError::Missing(path.into()))
            }
            Err(error) => Err(ConfigError::Unreadable(path.into(), error)),
        }
    }

    /// `path` names the text in errors, and a relative `database` is found beside it.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        let mistake = |line, remark| ConfigError::Mistake { file: path.into(), line, remark };
        // Only the message is shown. toml's own display quotes the line, which may hold a secret.
        let located = |key: String, error: &toml::de::Error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.map(|before| before.matches('\n').count() + 1);
            mistake(line, Remark::new(key, config_values::explain(error.message())))
        };
        let toml =
            toml::Deserializer::parse(text).map_err(|error| located(String::new(), &error))?;
        let file: File = serde_path_to_error::deserialize(toml)
            .map_err(|error| located(error.path().to_string(), error.inner()))?;
        file.check(path.parent().unwrap_or(Path::new(""))).map_err(|remark| mistake(None, remark))
    }

    pub async fn open_ledger(&self, opening: Opening) -> Result<Ledger, LedgerError> {
        let (namespace, policies) = (self.namespace.as_deref(), self.policies.clone());
        let subscriptions = self.subscribers.iter().map(|it| it.subscription.clone()).collect();
        Ledger::open(&self.database, opening, namespace, policies, subscriptions).await
    }

    /// What to give the vendor, if its callbacks are set up and our address is known.
    pub fn callback_url(&self, vendor: &Vendor) -> Option<Url> {
        vendor
            .lock
            .as_ref()
            .and(self.public_url.as_ref())
            .map(|url| vendor::callback_url(url, &vendor.name))
    }

    /// Only the `default` tenant, alone and with no keys, is open to any caller.
    pub fn needs_api_key(&self) -> bool {
        self.tenants.iter().any(|(name, it)| *name != Tenant::default() || !it.api_keys.is_empty())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    listen: Option<Address>,
    metrics_listen: Option<Address>,
    callbacks_listen: Option<Address>,
    public_url: Option<WebUrl>,
    allow_recipients: Option<Vec<Text>>,
    database: Option<Text>,
    namespace: Option<Text>,
    default_route: Option<RouteName>,
    #[serde(default)]
    vendors: BTreeMap<VendorName, vendor::Section>,
    #[serde(default)]
    routes: BTreeMap<RouteName, route::Section>,
    #[serde(default)]
    reconcile: ReconcileSection,
    #[serde(default)]
    alerts: AlertsSection,
    #[serde(default)]
    tenants: BTreeMap<Tenant, tenant::Section>,
    #[serde(default)]
    sources: BTreeMap<SourceName, source::Section>,
    #[serde(default)]
    subscribers: BTreeMap<SubscriberName, subscriber::Section>,
    relay: Option<source::RelaySection>,
    #[serde(default)]
    operators: operator::Operators,
    #[serde(default)]
    replay: operator::ReplaySection,
    #[serde(default)]
    retention: operator::RetentionSection,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReconcileSection {
    delays: Option<Vec<Span>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct AlertsSection {
    unknown_older_than: Option<Span>,
    overdue_after: Option<Span>,
    stalled_after: Option<Span>,
    undecided_after: Option<Span>,
    failing_after: Option<Span>,
    failed_within: Option<Span>,
    interval: Option<Span>,
    webhook: Option<WebUrl>,
    runbooks: Option<Text>,
}

impl File {
    fn check(self, folder: &Path) -> Result<Config, Remark> {
        let mut warnings = Vec::new();
        let reconcile = match self.reconcile.delays {
            Some(delays) => config_values::delays("reconcile.delays", &delays, &mut warnings)?,
            None => Delays([2, 10, 60, 300].map(Duration::from_secs).into()),
        };
        if self.vendors.is_empty() && self.relay.is_none() {
            return Err(Remark::new("vendors", NO_VENDOR));
        }
        let routes = route::check(self.routes, &self.vendors.keys().cloned().collect::<Vec<_>>())?;
        let default_route = route::check_default(self.default_route, &routes)?;
        let tenants = tenant::check(self.tenants, &routes.keys().cloned().collect::<Vec<_>>())?;
        let askable =
            tenants.iter().filter_map(|(name, it)| Some((name.clone(), it.check_back.clone()?.1)));
        let shared = vendor::Shared {
            reconcile,
            check_backs: Arc::new(askable.collect()),
            public_url: self
                .public_url
                .map(|url| config_values::base("public_url", url.0))
                .transpose()?,
            allowed: self.allow_recipients.map(check_allow_list).transpose()?,
        };
        let mut vendors = BTreeMap::new();
        for (name, section) in self.vendors {
            let vendor = section.check(name.clone(), &shared, &mut warnings)?;
            vendors.insert(name, Arc::new(vendor));
        }
        let sources = self.sources.into_iter().map(|(name, section)| {
            let table = format!("sources.{name}");
            section.check(name, &tenants, folder).map_err(|remark| remark.within(&table))
        });
        let subscribers = self.subscribers.into_iter().map(|(name, section)| {
            let table = format!("subscribers.{name}");
            section.check(name, &tenants, folder).map_err(|remark| remark.within(&table))
        });
        let relay = self.relay.map(|section| section.check(&tenants, folder)).transpose();
        let policies = vendors.iter().map(|(name, vendor)| (name.clone(), vendor.policy.clone()));
        let limited = tenants.iter().filter(|(_, it)| it.limits != Limits::default());
        let mut policies = Policies::new(policies.collect(), shared.check_backs);
        (policies.routes, policies.limits) =
            (routes, limited.map(|(name, it)| (name.clone(), it.limits)).collect());
        let listen =
            self.listen.map_or(SocketAddr::from(([127, 0, 0, 1], 8080)), |listen| listen.0);
        if tenants.values().all(|it| it.api_keys.is_empty()) && !listen.ip().is_loopback() {
            let text = "with no API keys, anyone who reaches this address could send; listen on \
                        127.0.0.1, or add [tenants.NAME] with api_keys";
            return Err(Remark::new("listen", text));
        }
        operator::check(&self.operators, &tenants, &mut warnings)?;
        Ok(Config {
            replays: self.replay.check(&self.operators, &mut warnings)?,
            retention: self.retention.check(&vendors)?,
            operators: self.operators,
            listen,
            metrics_listen: self.metrics_listen.map(|listen| listen.0),
            callbacks_listen: self.callbacks_listen.map(|listen| listen.0),
            public_url: shared.public_url,
            database: check_database(self.database, folder)?,
            namespace: self.namespace.map(|namespace| namespace.0),
            default_route,
            policies: Arc::new(policies),
            sources: sources.collect::<Result<_, _>>()?,
            subscribers: subscribers.collect::<Result<_, _>>()?,
            relay: relay.map_err(|remark| remark.within("relay"))?,
            vendors,
            tenants,
            alerts: self.alerts.check()?,
            warnings,
        })
    }
}

impl AlertsSection {
    fn check(self) -> Result<Alerts, Remark> {
        let quarter_hour = Duration::from_secs(15 * 60);
        let runbooks = self.runbooks.map_or("runbooks".into(), |base| base.0);
        let unknown_older_than = self.unknown_older_than.map_or(quarter_hour, |span| span.0);
        let minute = unknown_older_than.min(Duration::from_secs(60));
        Ok(Alerts {
            unknown_older_than,
            undecided_after: self.undecided_after.map_or(minute, |span| span.0),
            overdue_after: self.overdue_after.map_or(quarter_hour, |span| span.0),
            stalled_after: self.stalled_after.map_or(quarter_hour, |span| span.0),
            failing_after: self.failing_after.map_or(Duration::from_secs(60), |span| span.0),
            failed_within: self.failed_within.map_or(quarter_hour, |span| span.0),
            interval: config_values::positive(
                "alerts.interval",
                self.interval,
                Duration::from_secs(30),
            )?,
            webhook: self.webhook.map(|webhook| webhook.0),
            runbooks: format!("{}/", runbooks.trim_end_matches('/')),
        })
    }
}

fn check_allow_list(patterns: Vec<Text>) -> Result<Arc<AllowList>, Remark> {
    AllowList::new(patterns.into_iter().map(|pattern| pattern.0).collect()).map(Arc::new).map_err(
        |index| {
            let text =
                "must be a recipient with at most one `*`, as in \"*@shop.example\" or \"+1555*\"";
            Remark::new(format!("allow_recipients[{index}]"), text)
        },
    )
}

fn check_database(url: Option<Text>, folder: &Path) -> Result<Database, Remark> {
    let url = url.map_or("sqlite://didsend.db".into(), |url| url.0);
    let refuse = |text| Err(Remark::new("database", text));
    match url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")) {
        Some("" | ":memory:") => refuse("a ledger must be a file; write \"sqlite://didsend.db\""),
        Some(path) if path.contains('?') => {
            refuse("didsend sets SQLite's options itself; remove the `?` and what follows")
        }
        Some(path) => Ok(Database::Sqlite(folder.join(path))),
        None if url.starts_with("postgres") => {
            url.parse().map(Database::Postgres).map_err(|text| Remark::new("database", text))
        }
        None => refuse("must start with sqlite:// or postgres://, as in \"sqlite://didsend.db\""),
    }
}
