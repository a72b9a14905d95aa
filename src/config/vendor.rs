//! `[vendors.NAME]`: the keys that every kind of vendor has, and the policy that they make.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use crate::{
    formats::{
        config_values::{self, DurationValue, RateValue, Text, WebUrl},
        diagnostic::Diagnostic,
    },
    model::{
        AllowList, BreakerPolicy, CheckBackPolicies, Delays, IdentityFingerprint, Policy,
        RetryPolicy, VendorIdentity, VendorName,
    },
    providers::{
        BuildContext, BuiltVendor, KindSection, VendorConfig, VendorKind,
        transport::{DEFAULT_IDLE_TIMEOUT, Timeouts, TransportSettings},
    },
};

const MAX_CONCURRENCY: usize = 10_000;

/// One `[vendors.NAME]` table, read but not yet checked.
pub struct VendorSection {
    pub common: CommonSection,
    /// The other keys, which are read by the kind's own struct.
    pub of_kind: Box<dyn KindSection>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommonSection {
    pub kind: VendorKind,
    account: Option<Text>,
    from: Option<Text>,
    concurrency: Option<usize>,
    timeout: Option<DurationValue>,
    idle_timeout: Option<DurationValue>,
    #[serde(default)]
    retry: RetrySection,
    rate: Option<RateValue>,
    #[serde(default)]
    breaker: BreakerSection,
    settle: Option<DurationValue>,
    unknown_older_than: Option<DurationValue>,
    proxy: Option<WebUrl>,
}

impl CommonSection {
    /// The names of the fields above. A key that is not listed here goes to the kind's struct.
    pub const KEYS: &[&str] = &[
        "kind",
        "account",
        "from",
        "concurrency",
        "timeout",
        "idle_timeout",
        "retry",
        "rate",
        "breaker",
        "settle",
        "unknown_older_than",
        "proxy",
    ];
}

/// The settings from the rest of the config that apply to every vendor.
pub struct SharedSettings {
    pub reconcile: Delays,
    pub check_backs: CheckBackPolicies,
    pub public_url: Option<Url>,
    pub allow_list: Option<Arc<AllowList>>,
}

/// Where the vendor reaches our callbacks.
pub fn callback_url(public_url: &Url, vendor: &VendorName) -> Url {
    let mut url = public_url.clone();
    url.set_path(&format!("{}/v1/callbacks/{vendor}", public_url.path().trim_end_matches('/')));
    url
}

impl VendorSection {
    pub fn check(
        self,
        name: VendorName,
        shared: &SharedSettings,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<VendorConfig, Diagnostic> {
        let table = format!("vendors.{name}");
        let mut own_warnings = Vec::new();
        let vendor =
            self.build(name, shared, &mut own_warnings).map_err(|error| error.within(&table))?;
        warnings.extend(own_warnings.into_iter().map(|warning| warning.within(&table)));
        Ok(vendor)
    }

    fn build(
        self,
        name: VendorName,
        shared: &SharedSettings,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<VendorConfig, Diagnostic> {
        let Self { common, of_kind } = self;
        let from = common.from.map(|from| from.0).filter(|from| !from.is_empty());
        let built = of_kind.build(&mut BuildContext {
            name: &name,
            default_from: from.clone(),
            callback_url: shared.public_url.as_ref().map(|url| callback_url(url, &name)),
            warnings,
        })?;
        let concurrency = common.concurrency.unwrap_or(built.default_concurrency);
        if !(1..=MAX_CONCURRENCY).contains(&concurrency) {
            let text = format!("must be from 1 to {MAX_CONCURRENCY}");
            return Err(Diagnostic::new("concurrency", text));
        }
        let timeout =
            config_values::positive_duration("timeout", common.timeout, built.default_timeout)?;
        let settle = match (&built.lookup, common.settle) {
            (Some(_), Some(_)) => {
                let text = "this vendor has a lookup; set `lookup.settle` instead";
                return Err(Diagnostic::new("settle", text));
            }
            (Some(lookup), None) => lookup.settle,
            (None, Some(settle)) => settle.0,
            (None, None) => Policy::DEFAULT_SETTLE,
        };

        let account = common.account.map(|account| account.0);
        let calls_back = built.callback_verifier.is_some();
        let policy = Policy {
            identity: identity(&name, common.kind, account, &built),
            timeout,
            reply_timeout: built.reply_timeout,
            retry: common.retry.check(warnings)?,
            rate: common.rate.map(|rate| rate.0),
            breaker: common.breaker.check()?,
            settle,
            lookup: built.lookup.map(|lookup| lookup.policy),
            lists_possible_matches: built.lists_possible_matches,
            calls_back,
            reconcile_delays: shared.reconcile.clone(),
            check_backs: shared.check_backs.clone(),
            is_configured: true,
        };
        warn_of_short_times(&policy, warnings);
        Ok(VendorConfig {
            name,
            adapter: built.adapter,
            factory: built.factory,
            callback_verifier: built.callback_verifier,
            callback_has_key: calls_back && built.callback_has_key,
            allow_list: shared.allow_list.clone(),
            policy,
            concurrency,
            from,
            transport: TransportSettings {
                proxy: common.proxy.map(|proxy| proxy.0),
                timeouts: Timeouts { connect: timeout / 2, call: timeout },
                idle_timeout: common.idle_timeout.map_or(DEFAULT_IDLE_TIMEOUT, |span| span.0),
            },
            unknown_older_than: common.unknown_older_than.map(|span| span.0),
            secrets: built.secrets,
        })
    }
}

/// The fingerprint is stored with every call, so the way it is computed must never change.
fn identity(
    name: &VendorName,
    kind: VendorKind,
    account: Option<String>,
    built: &BuiltVendor,
) -> VendorIdentity {
    let kind = kind.to_string();
    let key_window_ms = built.key_window.and_then(|window| u64::try_from(window.as_millis()).ok());
    let hashed = serde_json::json!([name, kind, account, key_window_ms, built.identity_parts]);
    let digest = Sha256::digest(hashed.to_string());
    let fingerprint =
        IdentityFingerprint(i64::from_be_bytes(std::array::from_fn(|index| digest[index])));
    VendorIdentity { kind, origin: built.origin.clone(), account, key_window_ms, fingerprint }
}

fn warn_of_short_times(policy: &Policy, warnings: &mut Vec<Diagnostic>) {
    if policy.timeout < Duration::from_secs(1) {
        let text = "is under 1s, so an ordinary slow reply makes a notification UNKNOWN; 10s suits \
                    a real vendor";
        warnings.push(Diagnostic::new("timeout", text));
    }

    let local_hosts = ["://127.", "://localhost", "://[::1]"];
    let is_local = local_hosts.iter().any(|host| policy.identity.origin.contains(host));
    if policy.settle < Duration::from_secs(if is_local { 2 } else { 30 }) {
        let key = if policy.lookup.is_some() { "lookup.settle" } else { "settle" };
        let text = "is short: if the vendor acts on a request later than this, the message could \
                    be sent twice; use 1m or more for a real vendor";
        warnings.push(Diagnostic::new(key, text));
    }

    let soonest_repeat = policy.reconcile_delays.nth(0) + policy.timeout + policy.settle;
    if policy.identity.key_window().is_some_and(|window| window / 10 * 9 < soonest_repeat) {
        let text = "is too short for didsend ever to repeat a call: the first of \
                    `reconcile.delays`, `timeout` and `settle` together must fit in 90% of the \
                    window";
        warnings.push(Diagnostic::new("idempotency.window", text));
    }

    if let Some(lookup) = &policy.lookup
        && lookup.retention <= policy.timeout + lookup.settle_without_canary
    {
        let text = "is no longer than `timeout` plus `settle_unwitnessed` (how far behind the \
                    lookup can be), so didsend cannot always trust \"not found\", and some \
                    notifications will stay UNKNOWN; check both values";
        warnings.push(Diagnostic::new("lookup.retention", text));
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct RetrySection {
    attempts: Option<u32>,
    delays: Option<Vec<DurationValue>>,
    max_age: Option<DurationValue>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct BreakerSection {
    failures: Option<u32>,
    first_probe: Option<DurationValue>,
    longest_probe: Option<DurationValue>,
}

impl BreakerSection {
    fn check(self) -> Result<BreakerPolicy, Diagnostic> {
        let defaults = BreakerPolicy::default();
        if self.failures == Some(0) {
            return Err(Diagnostic::new("breaker.failures", "must be 1 or more"));
        }
        let first_probe = config_values::positive_duration(
            "breaker.first_probe",
            self.first_probe,
            defaults.first_probe,
        )?;
        let longest_probe = config_values::positive_duration(
            "breaker.longest_probe",
            self.longest_probe,
            defaults.longest_probe,
        )?;
        Ok(BreakerPolicy {
            failures: self.failures.unwrap_or(defaults.failures),
            first_probe,
            longest_probe,
        })
    }
}

impl RetrySection {
    fn check(self, warnings: &mut Vec<Diagnostic>) -> Result<RetryPolicy, Diagnostic> {
        let attempts = self.attempts.unwrap_or(10);
        if !(1..=1000).contains(&attempts) {
            return Err(Diagnostic::new(
                "retry.attempts",
                "must be from 1 to 1000; it counts the first call",
            ));
        }
        let delays =
            self.delays.map(|delays| config_values::delays("retry.delays", &delays, warnings));
        let max_age = config_values::positive_duration(
            "retry.max_age",
            self.max_age,
            Duration::from_secs(86_400),
        )?;
        Ok(RetryPolicy { attempts, delays: delays.transpose()?, max_age })
    }
}
