//! `[vendors.NAME]`: the limits and promises that every kind of vendor has.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::{
    Remark,
    http::{self, IdempotencySection, LookupSection, SendSection},
    values::{self, Span, Text, WebUrl},
};
use crate::{
    model::{CheckBacks, Delays, Fingerprint, LookupPolicy, Policy, Retry, Terms, VendorName},
    vendor::Vendor,
};

const MOST_CONCURRENCY: usize = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    kind: Kind,
    account: Option<Text>,
    from: Option<Text>,
    concurrency: Option<usize>,
    timeout: Option<Span>,
    #[serde(default)]
    retry: RetrySection,
    settle: Option<Span>,
    unknown_older_than: Option<Span>,
    proxy: Option<WebUrl>,
    send: SendSection,
    idempotency: Option<IdempotencySection>,
    lookup: Option<LookupSection>,
}

#[derive(Clone, Copy, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
enum Kind {
    Http,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct RetrySection {
    attempts: Option<u32>,
    delays: Option<Vec<Span>>,
    max_age: Option<Span>,
}

impl Section {
    pub fn check(
        self,
        name: VendorName,
        (reconcile, check_backs): (&Delays, &CheckBacks),
        warnings: &mut Vec<Remark>,
    ) -> Result<Vendor, Remark> {
        let within = |remark: Remark| remark.within(&format!("vendors.{name}"));
        let mut own_warnings = Vec::new();
        let vendor = self
            .build(name.clone(), (reconcile, check_backs), &mut own_warnings)
            .map_err(within)?;
        warnings.extend(own_warnings.into_iter().map(within));
        Ok(vendor)
    }

    fn build(
        self,
        name: VendorName,
        (reconcile, check_backs): (&Delays, &CheckBacks),
        warnings: &mut Vec<Remark>,
    ) -> Result<Vendor, Remark> {
        let concurrency = self.concurrency.unwrap_or(64);
        if !(1..=MOST_CONCURRENCY).contains(&concurrency) {
            return Err(Remark::new(
                "concurrency",
                format!("must be from 1 to {MOST_CONCURRENCY}"),
            ));
        }
        let timeout = values::positive("timeout", self.timeout.clone(), Duration::from_secs(10))?;
        let (settle, lookup) = self.settling()?;
        let key_window = self.idempotency.as_ref().map(|idempotency| idempotency.window.0);
        let (from, account) = (self.from.map(|from| from.0), self.account.map(|account| account.0));
        let http =
            http::check(&name, from.clone(), self.send, self.idempotency, self.lookup, warnings)?;

        let key_window_ms = key_window.and_then(|window| u64::try_from(window.as_millis()).ok());
        let kind = self.kind.to_string();
        let made_under = serde_json::json!([name, kind, account, key_window_ms, http.endpoint]);
        let fingerprint = fingerprint(&made_under.to_string());
        let policy = Policy {
            terms: Terms { kind, origin: http.origin, account, key_window_ms, fingerprint },
            timeout,
            retry: self.retry.check(warnings)?,
            settle,
            lookup,
            reconcile: reconcile.clone(),
            check_backs: check_backs.clone(),
            is_configured: true,
        };
        warn_of_short_times(&policy, warnings);
        let proxy = self.proxy.map(|proxy| reqwest::Proxy::all(proxy.0)).transpose();
        Ok(Vendor {
            name,
            adapter: Arc::new(http.adapter),
            policy,
            concurrency,
            from,
            proxy: proxy.map_err(|_| Remark::new("proxy", "must be an http:// or https:// URL"))?,
            unknown_older_than: self.unknown_older_than.map(|span| span.0),
            secrets: http.secrets,
        })
    }

    fn settling(&self) -> Result<(Duration, Option<LookupPolicy>), Remark> {
        let Some(lookup) = &self.lookup else {
            return Ok((self.settle.as_ref().map_or(Policy::DEFAULT_SETTLE, |span| span.0), None));
        };
        if self.settle.is_some() {
            return Err(Remark::new(
                "settle",
                "this vendor has a lookup; keep only `lookup.settle`",
            ));
        }
        let settle = lookup.settle.0;
        let settle_unwitnessed =
            lookup.settle_unwitnessed.as_ref().map_or(settle * 10, |span| span.0);
        if settle_unwitnessed < settle {
            return Err(Remark::new(
                "lookup.settle_unwitnessed",
                "must be at least as long as `settle`",
            ));
        }
        let (retention, on_absent) = (lookup.retention.0, lookup.on_absent);
        Ok((settle, Some(LookupPolicy { settle_unwitnessed, retention, on_absent })))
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
        let delays = self.delays.map(|delays| values::delays("retry.delays", &delays, warnings));
        let max_age = values::positive("retry.max_age", self.max_age, Duration::from_secs(86_400))?;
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
