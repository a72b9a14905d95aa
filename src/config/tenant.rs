//! `[tenants.NAME]`.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;
use url::Url;

use crate::{
    formats::{
        config_values,
        config_values::{PerTime, SigningSecret, Span, Text, WebUrl},
        diagnostic::Remark,
        signature::Secret,
    },
    model::{CheckBackPolicy, Limits, RouteName, Tenant},
};

pub type Tenants = BTreeMap<Tenant, Settings>;

pub struct Settings {
    pub api_keys: Vec<String>,
    /// The routes that it may use.
    pub routes: Vec<RouteName>,
    pub limits: Limits,
    pub signing_secrets: Vec<Secret>,
    pub check_back: Option<(Url, CheckBackPolicy)>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    #[serde(default)]
    api_keys: Vec<Text>,
    routes: Option<Vec<RouteName>>,
    max_backlog: Option<u64>,
    intake_rate: Option<PerTime>,
    #[serde(default)]
    signing_secrets: Vec<SigningSecret>,
    check_back: Option<CheckBackSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckBackSection {
    url: WebUrl,
    first_after: Option<Span>,
    every: Option<Span>,
    times: Option<u32>,
    timeout: Option<Span>,
}

/// With no tenant configured there is one, named `default`.
pub fn check(
    mut sections: BTreeMap<Tenant, Section>,
    known: &[RouteName],
) -> Result<Tenants, Remark> {
    if sections.is_empty() {
        sections.insert(Tenant::default(), Section::default());
    }
    let (mut tenants, mut owners) = (Tenants::new(), BTreeMap::new());
    for (tenant, section) in sections {
        let settings = section.check(&tenant, &mut owners, known);
        tenants.insert(
            tenant.clone(),
            settings.map_err(|it| it.within(&format!("tenants.{tenant}")))?,
        );
    }
    Ok(tenants)
}

/// The tenant that a `tenant` key names, which may be left out where there is only `default`.
pub fn named(tenant: Option<Tenant>, tenants: &Tenants) -> Result<Tenant, Remark> {
    let trouble = if tenant.is_some() { "is no tenant" } else { "is missing" };
    let only_default = (tenants.len() == 1).then(Tenant::default);
    tenant.or(only_default).filter(|tenant| tenants.contains_key(tenant)).ok_or_else(|| {
        let names = config_values::one_of(tenants.keys());
        Remark::new("tenant", format!("{trouble}; use one of {names}"))
    })
}

impl Section {
    /// `owners` has the tenant of each key so far.
    fn check(
        self,
        tenant: &Tenant,
        owners: &mut BTreeMap<String, Tenant>,
        known: &[RouteName],
    ) -> Result<Settings, Remark> {
        let api_keys: Vec<_> = self.api_keys.into_iter().map(|key| key.0).collect();
        let is_plain =
            |key: &String| !key.is_empty() && key.bytes().all(|it| it.is_ascii_graphic());
        if !api_keys.iter().all(is_plain) {
            let text = "a key must be printable ASCII with no spaces; try `openssl rand -hex 32`";
            return Err(Remark::new("api_keys", text));
        }
        let mut earlier =
            api_keys.iter().filter_map(|key| owners.insert(key.clone(), tenant.clone()));
        if let Some(other) = earlier.find(|other| other != tenant) {
            let text = format!("`{other}` has one of these keys too; give each tenant its own");
            return Err(Remark::new("api_keys", text));
        }
        let is_wrong =
            |routes: &Vec<_>| routes.is_empty() || routes.iter().any(|it| !known.contains(it));
        if self.routes.as_ref().is_some_and(is_wrong) {
            let names = config_values::one_of(known);
            return Err(Remark::new("routes", format!("must list one or more of {names}")));
        }
        if self.max_backlog == Some(0) {
            return Err(Remark::new("max_backlog", "must be 1 or more; remove it for no limit"));
        }
        Ok(Settings {
            api_keys,
            limits: Limits { backlog: self.max_backlog, rate: self.intake_rate.map(|rate| rate.0) },
            routes: self.routes.unwrap_or_else(|| known.to_vec()),
            signing_secrets: self.signing_secrets.into_iter().map(|secret| secret.0).collect(),
            check_back: self.check_back.map(CheckBackSection::check).transpose()?,
        })
    }
}

impl CheckBackSection {
    fn check(self) -> Result<(Url, CheckBackPolicy), Remark> {
        let policy = CheckBackPolicy {
            first_after: self.first_after.map_or(Duration::from_secs(3), |span| span.0),
            every: config_values::positive("check_back.every", self.every, Duration::from_secs(2))?,
            times: self.times.unwrap_or(15),
            timeout: config_values::positive(
                "check_back.timeout",
                self.timeout,
                Duration::from_secs(5),
            )?,
        };
        if !(1..=1000).contains(&policy.times) {
            return Err(Remark::new("check_back.times", "must be from 1 to 1000"));
        }
        Ok((self.url.0, policy))
    }
}
