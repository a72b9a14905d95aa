//! `[vendors.NAME]`: the limits and promises that every kind of vendor has.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sha2::{Digest, Sha256};
use url::Url;

use super::{
    callback::CallbackSection,
    http::{IdempotencySection, SendSection},
    lookup::LookupSection,
};
use crate::{
    formats::{
        config_values,
        config_values::{Credential, Credentials, PerTime, SigningSecret, Span, Text, WebUrl},
        diagnostic::Remark,
    },
    model::{
        AllowList, BreakerPolicy, CheckBacks, Delays, Fingerprint, Policy, Retry, Terms, VendorName,
    },
    providers::{DEFAULT_IDLE_TIMEOUT, Kind, Vendor},
};

const MOST_CONCURRENCY: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    pub kind: Kind,
    account: Option<Text>,
    from: Option<Text>,
    concurrency: Option<usize>,
    timeout: Option<Span>,
    idle_timeout: Option<Span>,
    #[serde(default)]
    retry: RetrySection,
    rate: Option<PerTime>,
    #[serde(default)]
    breaker: BreakerSection,
    settle: Option<Span>,
    unknown_older_than: Option<Span>,
    proxy: Option<WebUrl>,
    // Each of the rest is for some kinds only.
    pub base_url: Option<WebUrl>,
    pub url: Option<WebUrl>,
    pub account_sid: Option<Credential>,
    pub auth_token: Option<Credentials>,
    pub api_key_sid: Option<Credential>,
    pub api_key_secret: Option<Credential>,
    pub server_token: Option<Credential>,
    pub message_stream: Option<Credential>,
    pub api_key: Option<Credential>,
    pub access_key_id: Option<Credential>,
    pub access_key_secret: Option<Credential>,
    pub signing_secrets: Option<Vec<SigningSecret>>,
    pub send: Option<SendSection>,
    pub idempotency: Option<IdempotencySection>,
    pub lookup: Option<LookupSection>,
    pub callback: Option<CallbackSection>,
}

/// What the rest of the config settles for every vendor.
pub struct Shared {
    pub reconcile: Delays,
    pub check_backs: CheckBacks,
    pub public_url: Option<Url>,
    pub allowed: Option<Arc<AllowList>>,
}

/// Where the vendor reaches our callbacks.
pub fn callback_url(public_url: &Url, vendor: &VendorName) -> Url {
    let mut url = public_url.clone();
    url.set_path(&format!("{}/v1/callbacks/{vendor}", public_url.path().trim_end_matches('/')));
    url
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct RetrySection {
    attempts: Option<u32>,
    delays: Option<Vec<Span>>,
    max_age: Option<Span>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct BreakerSection {
    failures: Option<u32>,
    first_probe: Option<Span>,
    longest_probe: Option<Span>,
}

impl Section {
    pub fn check(
        self,
        name: VendorName,
        shared: &Shared,
        warnings: &mut Vec<Remark>,
    ) -> Result<Vendor, Remark> {
        let within = |remark: Remark| remark.within(&format!("vendors.{name}"));
        let mut own_warnings = Vec::new();
        let vendor = self.vendor(name.clone(), shared, &mut own_warnings).map_err(within)?;
        warnings.extend(own_warnings.into_iter().map(within));
        Ok(vendor)
    }

    fn vendor(
        mut self,
        name: VendorName,
        shared: &Shared,
        warnings: &mut Vec<Remark>,
    ) -> Result<Vendor, Remark> {
        let concurrency = self.concurrency.unwrap_or(64);
        if !(1..=MOST_CONCURRENCY).contains(&concurrency) {
            return Err(Remark::new(
                "concurrency",
                format!("must be from 1 to {MOST_CONCURRENCY}"),
            ));
        }
        let timeout =
            config_values::positive("timeout", self.timeout.clone(), Duration::from_secs(10))?;
        let callback_url = shared.public_url.as_ref().map(|url| callback_url(url, &name));
        let built = self.build(&name, callback_url, warnings)?;
        let (settle, lookup) = match (built.timing, &self.settle) {
            (Some(_), Some(_)) => {
                return Err(Remark::new(
                    "settle",
                    "this vendor has a lookup; set `lookup.settle` instead",
                ));
            }
            (Some((settle, lookup)), None) => (settle, Some(lookup)),
            (None, settle) => (settle.as_ref().map_or(Policy::DEFAULT_SETTLE, |span| span.0), None),
        };
        let (from, account) = (self.sender(), self.account.map(|account| account.0));

        let key_window_ms =
            built.key_window.and_then(|window| u64::try_from(window.as_millis()).ok());
        let kind = self.kind.to_string();
        let made_under = serde_json::json!([name, kind, account, key_window_ms, built.endpoint]);
        let fingerprint = fingerprint(&made_under.to_string());
        let policy = Policy {
            terms: Terms { kind, origin: built.origin, account, key_window_ms, fingerprint },
            timeout,
            retry: self.retry.check(warnings)?,
            rate: self.rate.map(|rate| rate.0),
            breaker: self.breaker.check()?,
            settle,
            lookup,
            gives_hints: self.kind == Kind::Twilio,
            calls_back: built.lock.is_some(),
            reconcile: shared.reconcile.clone(),
            check_backs: shared.check_backs.clone(),
            is_configured: true,
        };
        warn_of_short_times(&policy, warnings);
        Ok(Vendor {
            name,
            adapter: built.adapter,
            callback_has_key: built.lock.is_some() && built.callback_has_key,
            lock: built.lock,
            allowed: shared.allowed.clone(),
            policy,
            concurrency,
            from,
            proxy: self.proxy.map(|proxy| proxy.0),
            idle_timeout: self.idle_timeout.map_or(DEFAULT_IDLE_TIMEOUT, |span| span.0),
            unknown_older_than: self.unknown_older_than.map(|span| span.0),
            secrets: built.secrets,
        })
    }

    pub fn sender(&self) -> Option<String> {
        self.from.clone().map(|from| from.0).filter(|from| !from.is_empty())
    }
}

impl BreakerSection {
    fn check(self) -> Result<BreakerPolicy, Remark> {
        let usual = BreakerPolicy::default();
        if self.failures == Some(0) {
            return Err(Remark::new("breaker.failures", "must be 1 or more"));
        }
        let first_probe =
            config_values::positive("breaker.first_probe", self.first_probe, usual.first_probe)?;
        let longest_probe = config_values::positive(
            "breaker.longest_probe",
            self.longest_probe,
            usual.longest_probe,
        )?;
        Ok(BreakerPolicy {
            failures: self.failures.unwrap_or(usual.failures),
            first_probe,
            longest_probe,
        })
    }
}

impl RetrySection {
    fn check(self, warnings: &mut Vec<Remark>) -> Result<Retry, Remark> {
        let attempts = self.attempts.unwrap_or(10);
        if !(1..=1000).contains(&attempts) {
            return Err(Remark::new(
                "retry.attempts",
                "must be from 1 to 1000; it counts the first call",
            ));
        }
        let delays =
            self.delays.map(|delays| config_values::delays("retry.delays", &delays, warnings));
        let max_age =
            config_values::positive("retry.max_age", self.max_age, Duration::from_secs(86_400))?;
        Ok(Retry { attempts, delays: delays.transpose()?, max_age })
    }
}

/// Stored with every call, so what goes into it must not change between releases.
fn fingerprint(terms: &str) -> Fingerprint {
    let digest = Sha256::digest(terms);
    Fingerprint(i64::from_be_bytes(std::array::from_fn(|index| digest[index])))
}

fn warn_of_short_times(policy: &Policy, warnings: &mut Vec<Remark>) {
    let is_local = ["://127.", "://localhost", "://[::1]"]
        .iter()
        .any(|host| policy.terms.origin.contains(host));
    let mut warn = |holds: bool, key, text| warnings.extend(holds.then(|| Remark::new(key, text)));
    warn(
        policy.timeout < Duration::from_secs(1),
        "timeout",
        "under 1s, an ordinary slow reply becomes UNKNOWN",
    );
    warn(
        policy.settle < Duration::from_secs(if is_local { 2 } else { 30 }),
        if policy.lookup.is_some() { "lookup.settle" } else { "settle" },
        "a vendor that acts on a request later than this could send twice; give a real one 1m or more",
    );
    let soonest_repeat = policy.reconcile.nth(0) + policy.timeout + policy.settle;
    warn(
        policy.terms.key_window().is_some_and(|window| window / 10 * 9 < soonest_repeat),
        "idempotency.window",
        "too short for any repeat: the first delay, `timeout` and `settle` must fit in nine tenths of it",
    );
    warn(
        policy
            .lookup
            .as_ref()
            .is_some_and(|it| it.retention <= policy.timeout + it.settle_unwitnessed),
        "lookup.retention",
        "no longer than `timeout` plus `settle_unwitnessed`, so some absences can never be believed",
    );
}
