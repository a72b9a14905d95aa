//! What the rules need to know of the config.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, Serialize};

use super::{
    BreakerPolicy, CheckBackPolicy, Fingerprint, Rate, Route, RouteName, Tenant, Time, VendorName,
};

#[derive(Clone, Debug)]
pub struct Policy {
    /// False for a vendor that this process's config does not have.
    pub is_configured: bool,
    pub terms: Terms,
    pub timeout: Duration,
    pub retry: Retry,
    pub rate: Option<Rate>,
    pub breaker: BreakerPolicy,
    /// How long after its deadline a request may still take effect.
    pub settle: Duration,
    pub lookup: Option<LookupPolicy>,
    /// Whether a vendor with no lookup has a list in which to seek likely matches.
    pub gives_hints: bool,
    pub calls_back: bool,
    /// The wait before each look or repeat.
    pub reconcile: Delays,
    pub check_backs: CheckBacks,
}

/// The same for every vendor: how each tenant that can be asked is asked.
pub type CheckBacks = Arc<BTreeMap<Tenant, CheckBackPolicy>>;

/// What a call was made under. A repeat or an absence means something only under the same terms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub kind: String,
    /// The URL's scheme, host and port. The rest may hold a credential, so it is only digested.
    pub origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_window_ms: Option<u64>,
    pub fingerprint: Fingerprint,
}

impl Terms {
    pub fn key_window(&self) -> Option<Duration> {
        self.key_window_ms.map(Duration::from_millis)
    }
}

#[derive(Clone, Debug)]
pub struct LookupPolicy {
    pub settle_unwitnessed: Duration,
    pub retention: Duration,
    pub on_absent: OnAbsent,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnAbsent {
    #[default]
    Retry,
    Hold,
}

/// One budget for first calls, retries and repeats.
#[derive(Clone, Debug)]
pub struct Retry {
    pub attempts: u32,
    /// Exponential with jitter, where absent.
    pub delays: Option<Delays>,
    /// Counted from the first call.
    pub max_age: Duration,
}

impl Retry {
    /// The wait after `calls` calls. The jitter follows from `seed`, so planning twice agrees.
    pub fn delay(&self, calls: u32, seed: u64) -> Duration {
        match &self.delays {
            Some(delays) => delays.nth(calls.saturating_sub(1)),
            None => backoff(calls, seed),
        }
    }
}

/// The wait after some failures: from 1 s, doubling to 10 min.
pub fn backoff(failures: u32, seed: u64) -> Duration {
    // backon adds up to 100% of jitter after its cap.
    let cap = Duration::from_secs(300);
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_secs(1))
        .with_max_delay(cap)
        .without_max_times()
        .with_jitter()
        .with_jitter_seed(seed.wrapping_add(failures.into()))
        .build()
        .nth(failures.saturating_sub(1).min(16) as usize)
        .unwrap_or(cap)
}

/// A schedule whose last delay repeats.
#[derive(Clone, Debug)]
pub struct Delays(pub Vec<Duration>);

impl Delays {
    pub fn nth(&self, index: u32) -> Duration {
        self.0.get(index as usize).or(self.0.last()).copied().unwrap_or_default()
    }
}

/// A vendor's `Retry-After`, in either of its forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryAfter {
    Delay(Duration),
    Date(Time),
}

impl RetryAfter {
    const LONGEST: Duration = Duration::from_secs(3600);

    pub fn not_before(self, now: Time) -> Time {
        let asked = match self {
            Self::Delay(delay) => now + delay,
            Self::Date(date) => date,
        };
        asked.min(now + Self::LONGEST)
    }
}

/// Past these, a tenant's new notifications have to wait outside the ledger.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Limits {
    /// Of PENDING notifications.
    pub backlog: Option<u64>,
    pub rate: Option<Rate>,
}

/// Every vendor's policy, and what the rules need to know of routes and tenants.
#[derive(Debug)]
pub struct Policies {
    configured: BTreeMap<VendorName, Policy>,
    unconfigured: Policy,
    pub routes: BTreeMap<RouteName, Route>,
    /// Only of the tenants that have any.
    pub limits: BTreeMap<Tenant, Limits>,
}

impl Policies {
    pub fn new(configured: BTreeMap<VendorName, Policy>, check_backs: CheckBacks) -> Self {
        // Rows of a vendor that has left the config wait for it: no budget runs out meanwhile.
        let unconfigured = Policy {
            is_configured: false,
            check_backs,
            terms: Terms {
                kind: String::new(),
                origin: String::new(),
                account: None,
                key_window_ms: None,
                fingerprint: Fingerprint(0),
            },
            timeout: Duration::ZERO,
            rate: None,
            breaker: BreakerPolicy::default(),
            retry: Retry { attempts: u32::MAX, delays: None, max_age: Duration::MAX },
            settle: Policy::DEFAULT_SETTLE,
            lookup: None,
            gives_hints: false,
            calls_back: false,
            reconcile: Delays(Vec::new()),
        };
        Self { configured, unconfigured, routes: BTreeMap::new(), limits: BTreeMap::new() }
    }

    pub fn configured(&self) -> impl Iterator<Item = (&VendorName, &Policy)> {
        self.configured.iter()
    }

    pub fn of(&self, vendor: &VendorName) -> &Policy {
        self.configured.get(vendor).unwrap_or(&self.unconfigured)
    }
}

impl Policy {
    pub const DEFAULT_SETTLE: Duration = Duration::from_secs(60);

    /// Whether the vendor can be asked something that sends nothing.
    pub fn has_read(&self) -> bool {
        self.lookup.is_some() || self.gives_hints
    }

    /// Between one request and the next.
    pub fn gap(&self) -> Duration {
        self.rate.map_or(Duration::ZERO, Rate::gap)
    }
}
