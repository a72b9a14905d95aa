//! Reads the config file, checks its top-level keys, and has each section check itself.

use std::{
    collections::BTreeMap,
    fs, io,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;

use super::{
    alerts::AlertsSection,
    operator, relay,
    retention::RetentionSection,
    route::{self, Routes},
    settings::{Config, ReloadOn},
    source, subscriber,
    suppression::SuppressionSection,
    templates::Templates,
    tenant::{self, Tenants},
    vendor, vendor_tables,
};
use crate::{
    formats::{
        config_files::{self, FileVersions},
        config_values::{self, Address, DurationValue, Text, WebUrl},
        diagnostic::Diagnostic,
        kind_table::{Mistake, UnreadTables},
        tls,
    },
    ledger::Database,
    model::{
        AllowList, CheckBackPolicies, Delays, Policies, Region, RouteName, SourceName,
        SubscriberName, Tenant, TenantLimits, VendorName,
    },
    providers::VendorConfig,
};

/// The diagnostic for the `vendors` key when no vendor is configured.
pub const NO_VENDOR: &str = "no vendor is configured; add [vendors.NAME], as `didsend init` shows";

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0} does not exist; write one with `didsend init`, or name yours with --config")]
    Missing(PathBuf),
    #[error("{0} cannot be read: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{file}{}: {diagnostic}", line.map(|line| format!(":{line}")).unwrap_or_default())]
    Invalid { file: PathBuf, line: Option<usize>, diagnostic: Diagnostic },
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::load_with_files(path).0
    }

    /// Also returns the files that the result depends on, even if that is an error.
    pub fn load_with_files(path: &Path) -> (Result<Self, ConfigError>, FileVersions) {
        config_files::track(folder_of(path), || {
            config_files::note(path);
            match fs::read_to_string(path) {
                Ok(text) => Self::parse(&text, path),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    Err(ConfigError::Missing(path.into()))
                }
                Err(error) => Err(ConfigError::Unreadable(path.into(), error)),
            }
        })
    }

    /// `path` is the file's name in errors. A relative path in the text, such as that of
    /// `database`, starts from the file's folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        read_and_check(text, folder_of(path)).map_err(|Mistake { line, diagnostic }| {
            ConfigError::Invalid { file: path.into(), line, diagnostic }
        })
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn read_and_check(text: &str, folder: &Path) -> Result<Config, Mistake> {
    // Show only the error's message. Its full display quotes the line, which may hold a secret.
    let mistake = |key: String, error: &toml::de::Error| {
        Mistake::at(
            text,
            error,
            Diagnostic::new(key, config_values::describe_serde_error(error.message())),
        )
    };
    let toml = toml::Deserializer::parse(text).map_err(|error| mistake(String::new(), &error))?;
    let file: ConfigFile = serde_path_to_error::deserialize(toml)
        .map_err(|error| mistake(error.path().to_string(), error.inner()))?;
    let vendors = vendor_tables::read(text, &file.vendors)?;
    let sources = source::read(text, &file.sources)?;
    file.check(vendors, sources, folder).map_err(|diagnostic| Mistake { line: None, diagnostic })
}

/// The whole file, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ConfigFile {
    listen: Option<Address>,
    metrics_listen: Option<Address>,
    callbacks_listen: Option<Address>,
    tls: Option<TlsSection>,
    #[serde(default)]
    reload: ReloadOn,
    public_url: Option<WebUrl>,
    allow_recipients: Option<Vec<Text>>,
    default_region: Option<Text>,
    templates: Option<Text>,
    #[serde(default)]
    suppression: SuppressionSection,
    database: Option<Text>,
    namespace: Option<Text>,
    default_route: Option<RouteName>,
    #[serde(default)]
    vendors: UnreadTables<VendorName>,
    #[serde(default)]
    routes: BTreeMap<RouteName, route::RouteSection>,
    #[serde(default)]
    reconcile: ReconcileSection,
    #[serde(default)]
    alerts: AlertsSection,
    #[serde(default)]
    tenants: BTreeMap<Tenant, tenant::TenantSection>,
    #[serde(default)]
    sources: UnreadTables<SourceName>,
    #[serde(default)]
    subscribers: BTreeMap<SubscriberName, subscriber::SubscriberSection>,
    relay: Option<relay::RelaySection>,
    #[serde(default)]
    operators: operator::Operators,
    #[serde(default)]
    replay: operator::ReplaySection,
    #[serde(default)]
    retention: RetentionSection,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsSection {
    cert_file: Text,
    key_file: Text,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ReconcileSection {
    delays: Option<Vec<DurationValue>>,
}

impl ConfigFile {
    /// Stops at the first mistake. `folder` is where relative paths start.
    fn check(
        mut self,
        vendor_sections: BTreeMap<VendorName, vendor::VendorSection>,
        source_sections: BTreeMap<SourceName, source::SourceSection>,
        folder: &Path,
    ) -> Result<Config, Diagnostic> {
        let mut warnings = Vec::new();
        let reconcile = match self.reconcile.delays {
            Some(delays) => config_values::delays("reconcile.delays", &delays, &mut warnings)?,
            None => Delays([2, 10, 60, 300].map(Duration::from_secs).into()),
        };
        if self.vendors.is_empty() && self.relay.is_none() {
            return Err(Diagnostic::new("vendors", NO_VENDOR));
        }
        let vendor_names: Vec<_> = self.vendors.keys().cloned().collect();
        let route_retentions = self
            .routes
            .iter_mut()
            .filter_map(|(name, route)| Some((name.clone(), route.retention.take()?)))
            .collect();
        let routes = route::check(self.routes, &vendor_names)?;
        let default_route = route::check_default(self.default_route, &routes)?;
        let route_names: Vec<_> = routes.keys().cloned().collect();
        let tenants = tenant::check(self.tenants, &route_names)?;

        let region = self.default_region.map(|region| region.0.parse()).transpose();
        let region = region.map_err(|why| Diagnostic::new("default_region", why))?;
        let templates =
            self.templates.map(|path| Templates::load(&folder.join(path.0), &mut warnings));
        let templates = templates.transpose()?.unwrap_or_default();

        let public_url = self.public_url.map(|url| config_values::base_url("public_url", url.0));
        let shared = vendor::SharedSettings {
            reconcile,
            check_backs: check_back_policies(&tenants),
            public_url: public_url.transpose()?,
            allow_list: self
                .allow_recipients
                .map(|patterns| check_allow_list(patterns, region))
                .transpose()?,
        };
        let mut vendors = BTreeMap::new();
        for (name, section) in vendor_sections {
            let vendor = section.check(name.clone(), &shared, &mut warnings)?;
            vendors.insert(name, Arc::new(vendor));
        }

        let listen = check_listen(self.listen, &tenants)?;
        operator::check(&self.operators, &tenants, &mut warnings)?;
        let replay = self.replay.check(&self.operators, &mut warnings)?;
        let retention = self.retention.check(route_retentions, &routes, &vendors)?;
        let database_url = self.database.map_or("sqlite://didsend.db".into(), |url| url.0);
        let database = check_database(&database_url, folder)?;
        let tls = self.tls.map(|files| {
            tls::acceptor(&folder.join(files.cert_file.0), &folder.join(files.key_file.0))
        });
        let tls = tls.transpose().map_err(|diagnostic| diagnostic.within("tls"))?;

        let mut sources = Vec::new();
        for (name, section) in source_sections {
            let table = format!("sources.{name}");
            let source = section.check(name, &tenants, folder);
            sources.push(source.map_err(|diagnostic| diagnostic.within(&table))?);
        }
        let mut subscribers = Vec::new();
        for (name, section) in self.subscribers {
            let table = format!("subscribers.{name}");
            let subscriber = section.check(name, &tenants, folder);
            subscribers.push(subscriber.map_err(|diagnostic| diagnostic.within(&table))?);
        }
        let relay = self.relay.map(|section| section.check(&tenants, folder)).transpose();
        let relay = relay.map_err(|diagnostic| diagnostic.within("relay"))?;

        let mut policies = policies(&vendors, routes, &tenants, shared.check_backs);
        policies.default_region = region;
        policies.suppress_on = self.suppression.reasons();

        Ok(Config {
            listen,
            metrics_listen: self.metrics_listen.map(|address| address.0),
            callbacks_listen: self.callbacks_listen.map(|address| address.0),
            tls,
            reload_on: self.reload,
            public_url: shared.public_url,
            database,
            database_url,
            namespace: self.namespace.map(|namespace| namespace.0),
            default_route,
            policies: Arc::new(policies),
            templates,
            vendors,
            tenants,
            sources,
            subscribers,
            relay,
            alerts: self.alerts.check()?,
            operators: self.operators,
            replay,
            retention,
            warnings,
        })
    }
}

fn check_back_policies(tenants: &Tenants) -> CheckBackPolicies {
    let mut policies = BTreeMap::new();
    for (name, tenant) in tenants {
        if let Some((_, policy)) = tenant.check_back.clone() {
            policies.insert(name.clone(), policy);
        }
    }
    Arc::new(policies)
}

fn policies(
    vendors: &BTreeMap<VendorName, Arc<VendorConfig>>,
    routes: Routes,
    tenants: &Tenants,
    check_backs: CheckBackPolicies,
) -> Policies {
    let by_vendor = vendors.iter().map(|(name, vendor)| (name.clone(), vendor.policy.clone()));
    let mut policies = Policies::new(by_vendor.collect(), check_backs);
    policies.routes = routes;
    policies.limits = tenants
        .iter()
        .filter(|(_, tenant)| tenant.limits != TenantLimits::default())
        .map(|(name, tenant)| (name.clone(), tenant.limits))
        .collect();
    policies
}

fn check_listen(address: Option<Address>, tenants: &Tenants) -> Result<SocketAddr, Diagnostic> {
    let listen = address.map_or((Ipv4Addr::LOCALHOST, 8080).into(), |address| address.0);
    if tenants.values().all(|tenant| tenant.api_keys.is_empty()) && !listen.ip().is_loopback() {
        let text = "with no API keys, anyone who reaches this address could send; listen on \
                    127.0.0.1, or add [tenants.NAME] with api_keys";
        return Err(Diagnostic::new("listen", text));
    }
    Ok(listen)
}

fn check_allow_list(
    patterns: Vec<Text>,
    region: Option<Region>,
) -> Result<Arc<AllowList>, Diagnostic> {
    match AllowList::new(patterns.into_iter().map(|pattern| pattern.0).collect(), region) {
        Ok(allow_list) => Ok(Arc::new(allow_list)),
        Err(index) => {
            let text =
                "must be a recipient with at most one `*`, as in \"*@shop.example\" or \"+1555*\"";
            Err(Diagnostic::new(format!("allow_recipients[{index}]"), text))
        }
    }
}

fn check_database(url: &str, folder: &Path) -> Result<Database, Diagnostic> {
    let refuse = |text| Err(Diagnostic::new("database", text));
    match url.strip_prefix("sqlite://").or(url.strip_prefix("sqlite:")) {
        Some("" | ":memory:") => refuse("a ledger must be a file; write \"sqlite://didsend.db\""),
        Some(path) if path.contains('?') => {
            refuse("didsend sets SQLite's options itself; remove the `?` and what follows")
        }
        Some(path) => Ok(Database::sqlite_file(folder.join(path))),
        None if url.starts_with("postgres") => {
            url.parse().map(Database::Postgres).map_err(|text| Diagnostic::new("database", text))
        }
        None => refuse("must start with sqlite:// or postgres://, as in \"sqlite://didsend.db\""),
    }
}
