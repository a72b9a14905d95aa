//! `[tenants.NAME]`: each producer's API keys, routes, limits and check-back URL.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use subtle::ConstantTimeEq;
use url::Url;

use crate::{
    formats::{
        config_values::{self, DurationValue, RateValue, SigningSecret, Text, WebUrl},
        diagnostic::Diagnostic,
        signature::SigningKey,
    },
    model::{CheckBackPolicy, MAX_WEIGHT, Priority, RouteName, Tenant, TenantLimits},
};

pub type Tenants = BTreeMap<Tenant, TenantSettings>;

pub struct TenantSettings {
    pub api_keys: Vec<String>,
    /// The routes that the tenant may use.
    pub routes: Vec<RouteName>,
    pub limits: TenantLimits,
    /// The keys that sign what is sent to the tenant or for it, such as a check-back.
    pub signing_secrets: Vec<SigningKey>,
    /// Where and when to ask about a prepared message that the tenant has left undecided.
    pub check_back: Option<(Url, CheckBackPolicy)>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TenantSection {
    #[serde(default)]
    api_keys: Vec<Text>,
    routes: Option<Vec<RouteName>>,
    max_backlog: Option<u64>,
    intake_rate: Option<RateValue>,
    weight: Option<u32>,
    max_priority: Option<Priority>,
    #[serde(default)]
    signing_secrets: Vec<SigningSecret>,
    check_back: Option<CheckBackSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckBackSection {
    url: WebUrl,
    first_after: Option<DurationValue>,
    every: Option<DurationValue>,
    times: Option<u32>,
    timeout: Option<DurationValue>,
}

/// If the file names no tenant, the result has a single tenant, named `default`.
pub fn check(
    mut sections: BTreeMap<Tenant, TenantSection>,
    known_routes: &[RouteName],
) -> Result<Tenants, Diagnostic> {
    if sections.is_empty() {
        sections.insert(Tenant::default(), TenantSection::default());
    }
    let mut tenants = Tenants::new();
    let mut key_owners = BTreeMap::new();
    for (tenant, section) in sections {
        let settings = section
            .check(&tenant, &mut key_owners, known_routes)
            .map_err(|diagnostic| diagnostic.within(&format!("tenants.{tenant}")))?;
        tenants.insert(tenant, settings);
    }
    Ok(tenants)
}

pub fn needs_api_key(tenants: &Tenants) -> bool {
    tenants.iter().any(|(name, tenant)| *name != Tenant::default() || !tenant.api_keys.is_empty())
}

impl TenantSettings {
    pub fn has_api_key(&self, presented: &str) -> bool {
        self.api_keys.iter().any(|key| key.as_bytes().ct_eq(presented.as_bytes()).into())
    }
}

/// Checks the `tenant` key of another section, and returns the tenant that it names. The key may be
/// left out if `default` is the only tenant.
pub fn check_reference(tenant: Option<Tenant>, tenants: &Tenants) -> Result<Tenant, Diagnostic> {
    let problem = match tenant {
        Some(tenant) if tenants.contains_key(&tenant) => return Ok(tenant),
        Some(_) => "is no tenant",
        None if tenants.len() == 1 && tenants.contains_key(&Tenant::default()) => {
            return Ok(Tenant::default());
        }
        None => "is missing",
    };
    let names = config_values::one_of(tenants.keys());
    Err(Diagnostic::new("tenant", format!("{problem}; use one of {names}")))
}

impl TenantSection {
    /// `key_owners` maps each API key that has been checked so far to its tenant.
    fn check(
        self,
        tenant: &Tenant,
        key_owners: &mut BTreeMap<String, Tenant>,
        known_routes: &[RouteName],
    ) -> Result<TenantSettings, Diagnostic> {
        let api_keys: Vec<_> = self.api_keys.into_iter().map(|key| key.0).collect();
        let is_printable =
            |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        if !api_keys.iter().all(is_printable) {
            let text = "a key must be printable ASCII with no spaces; try `openssl rand -hex 32`";
            return Err(Diagnostic::new("api_keys", text));
        }
        for key in &api_keys {
            if let Some(other) = key_owners.insert(key.clone(), tenant.clone())
                && other != *tenant
            {
                let text = format!("`{other}` has one of these keys too; give each tenant its own");
                return Err(Diagnostic::new("api_keys", text));
            }
        }
        if let Some(routes) = &self.routes
            && (routes.is_empty() || routes.iter().any(|route| !known_routes.contains(route)))
        {
            let names = config_values::one_of(known_routes);
            return Err(Diagnostic::new("routes", format!("must list one or more of {names}")));
        }
        if self.max_backlog == Some(0) {
            return Err(Diagnostic::new(
                "max_backlog",
                "must be 1 or more; remove it for no limit",
            ));
        }
        let defaults = TenantLimits::default();
        let weight = self.weight.unwrap_or(defaults.weight);
        if !(1..=MAX_WEIGHT).contains(&weight) {
            return Err(Diagnostic::new("weight", format!("must be from 1 to {MAX_WEIGHT}")));
        }
        Ok(TenantSettings {
            api_keys,
            limits: TenantLimits {
                backlog: self.max_backlog,
                rate: self.intake_rate.map(|rate| rate.0),
                weight,
                max_priority: self.max_priority.unwrap_or(defaults.max_priority),
            },
            routes: self.routes.unwrap_or_else(|| known_routes.to_vec()),
            signing_secrets: self.signing_secrets.into_iter().map(|secret| secret.0).collect(),
            check_back: self.check_back.map(CheckBackSection::check).transpose()?,
        })
    }
}

impl CheckBackSection {
    fn check(self) -> Result<(Url, CheckBackPolicy), Diagnostic> {
        let policy = CheckBackPolicy {
            first_after: self.first_after.map_or(Duration::from_secs(3), |span| span.0),
            every: config_values::positive_duration(
                "check_back.every",
                self.every,
                Duration::from_secs(2),
            )?,
            times: self.times.unwrap_or(15),
            timeout: config_values::positive_duration(
                "check_back.timeout",
                self.timeout,
                Duration::from_secs(5),
            )?,
        };
        if !(1..=1000).contains(&policy.times) {
            return Err(Diagnostic::new("check_back.times", "must be from 1 to 1000"));
        }
        Ok((self.url.0, policy))
    }
}
