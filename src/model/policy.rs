//! The parts of the config that the rules need.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    breaker::BreakerPolicy,
    ids::{IdentityFingerprint, RouteName, Tenant, VendorName},
    message::Priority,
    phone::Region,
    prepared::CheckBackPolicies,
    rate_limit::Rate,
    retry::{Delays, RetryPolicy},
    route::Route,
    suppression_reason::SuppressionReason,
};

/// The settings of one vendor.
#[derive(Clone, Debug)]
pub struct Policy {
    /// False for a vendor that the ledger names but this process's config does not have.
    pub is_configured: bool,
    pub identity: VendorIdentity,
    /// How long after its start a call may still write.
    pub timeout: Duration,
    /// How much longer a call may wait for its last reply. Zero for every vendor but SMTP.
    pub reply_timeout: Duration,
    pub retry: RetryPolicy,
    pub rate: Option<Rate>,
    pub breaker: BreakerPolicy,
    /// How long after its deadline a request may still take effect.
    pub settle: Duration,
    /// `None` if the vendor cannot be searched by our key.
    pub lookup: Option<LookupPolicy>,
    /// Whether the vendor has no lookup by our key, but has a list to search for possible matches.
    pub lists_possible_matches: bool,
    /// Whether the vendor sends us callbacks.
    pub calls_back: bool,
    /// The wait before each lookup or repeat.
    pub reconcile_delays: Delays,
    /// These belong to tenants, so they are the same in every vendor's policy.
    pub check_backs: CheckBackPolicies,
}

impl Policy {
    pub const DEFAULT_SETTLE: Duration = Duration::from_secs(60);

    /// Whether the vendor's records can be searched, by a request that sends no message.
    pub fn can_be_asked(&self) -> bool {
        self.lookup.is_some() || self.lists_possible_matches
    }

    pub fn has_idempotency_key(&self) -> bool {
        self.identity.key_window_ms.is_some()
    }

    /// The time from the start of a call to its deadline.
    pub fn call_duration(&self) -> Duration {
        self.timeout + self.reply_timeout
    }

    /// The least time between two requests of lookups. They may use half of the vendor's `rate`,
    /// and may also have a limit of their own.
    pub fn lookup_interval(&self) -> Duration {
        let own_rate = self.lookup.as_ref().and_then(|lookup| lookup.rate);
        own_rate.map_or(Duration::ZERO, Rate::interval).max(self.request_interval() * 2)
    }

    /// The time between one request and the next. Zero if the vendor has no rate limit.
    pub fn request_interval(&self) -> Duration {
        self.rate.map_or(Duration::ZERO, Rate::interval)
    }
}

/// The vendor config that a call was made under: which account, at which URL, with which key
/// window.
///
/// Another account knows nothing of the call. So if the identity has changed since a call in doubt,
/// the call is not repeated, and its absence is not believed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VendorIdentity {
    pub kind: String,
    /// The URL's scheme, host and port. The rest of the URL may hold a credential, so it goes only
    /// into the fingerprint.
    pub origin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// How long the vendor remembers an idempotency key. `None` if it takes no key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_window_ms: Option<u64>,
    pub fingerprint: IdentityFingerprint,
}

impl VendorIdentity {
    pub fn key_window(&self) -> Option<Duration> {
        self.key_window_ms.map(Duration::from_millis)
    }
}

#[derive(Clone, Debug)]
pub struct LookupPolicy {
    /// How long after a call's deadline its absence is believed, when no later canary shows that
    /// the lookup is up to date. The config calls this `settle_unwitnessed`.
    pub settle_without_canary: Duration,
    /// How long the vendor's lookup keeps a message.
    pub retention: Duration,
    pub on_absent: OnAbsent,
    /// The vendor's limit on lookups, if it is not the same as its limit on calls.
    pub rate: Option<Rate>,
}

/// What happens once a call is shown to be absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OnAbsent {
    #[default]
    Retry,
    /// The notification stays UNKNOWN until an operator decides.
    Hold,
}

/// How much of the gateway one tenant may use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TenantLimits {
    /// The most PENDING notifications. At this limit, new ones wait outside the ledger.
    pub backlog: Option<u64>,
    /// How fast new notifications are accepted.
    pub rate: Option<Rate>,
    /// The tenant's share of a vendor, while other tenants are waiting for it too.
    pub weight: u32,
    pub max_priority: Priority,
}

impl Default for TenantLimits {
    fn default() -> Self {
        Self { backlog: None, rate: None, weight: 1, max_priority: Priority::High }
    }
}

impl TenantLimits {
    /// The priority that a notification gets if it asks for `requested`.
    pub fn allowed_priority(&self, requested: Priority) -> Priority {
        match (self.max_priority, requested) {
            (Priority::Low, _) | (Priority::Normal, Priority::High) => self.max_priority,
            _ => requested,
        }
    }
}

/// Every vendor's policy, and what the rules need to know of routes and tenants.
#[derive(Debug)]
pub struct Policies {
    configured: BTreeMap<VendorName, Policy>,
    /// Used for any vendor that the config does not have.
    unconfigured: Policy,
    pub routes: BTreeMap<RouteName, Route>,
    /// A tenant with no limits has no entry.
    pub limits: BTreeMap<Tenant, TenantLimits>,
    pub default_region: Option<Region>,
    /// Which of a vendor's reports put a recipient on the suppression list.
    pub suppress_on: Vec<SuppressionReason>,
}

impl Policies {
    pub fn new(configured: BTreeMap<VendorName, Policy>, check_backs: CheckBackPolicies) -> Self {
        // If a vendor is removed from the config, its notifications wait for it to return. Their
        // retry budget is unlimited meanwhile, so that none of them fails.
        let unconfigured = Policy {
            is_configured: false,
            check_backs,
            identity: VendorIdentity {
                kind: String::new(),
                origin: String::new(),
                account: None,
                key_window_ms: None,
                fingerprint: IdentityFingerprint(0),
            },
            timeout: Duration::ZERO,
            reply_timeout: Duration::ZERO,
            rate: None,
            breaker: BreakerPolicy::default(),
            retry: RetryPolicy { attempts: u32::MAX, delays: None, max_age: Duration::MAX },
            settle: Policy::DEFAULT_SETTLE,
            lookup: None,
            lists_possible_matches: false,
            calls_back: false,
            reconcile_delays: Delays(Vec::new()),
        };
        Self {
            configured,
            unconfigured,
            routes: BTreeMap::new(),
            limits: BTreeMap::new(),
            default_region: None,
            suppress_on: Vec::new(),
        }
    }

    pub fn configured(&self) -> impl Iterator<Item = (&VendorName, &Policy)> {
        self.configured.iter()
    }

    pub fn limits_of(&self, tenant: &Tenant) -> TenantLimits {
        self.limits.get(tenant).copied().unwrap_or_default()
    }

    pub fn of(&self, vendor: &VendorName) -> &Policy {
        self.configured.get(vendor).unwrap_or(&self.unconfigured)
    }
}
