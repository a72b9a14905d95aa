//! Whether a vendor may be called now. That depends on its breaker, an operator's pause, its rate
//! limit, and any 429 that it has answered.
//!
//! The ledger holds one [`VendorControl`] for each vendor, and all gateways share it.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    breaker::{OpenBreaker, Permit},
    call::LEASE_GRACE,
    group_hold::{GroupHolds, GroupSignal},
    ids::VendorName,
    operator::Actor,
    policy::Policy,
    rate_limit::RateLimiter,
    refusal_group::RefusalGroup,
    retry::{RetryAfter, doubled},
    step::WorkKind,
    time::{CLOCK_TOLERANCE, Time},
};

/// The shortest wait after a 429. It doubles until a call gets through.
const FIRST_THROTTLE: Duration = Duration::from_millis(250);
/// One 429 never stops the whole vendor for longer than this. Only the notification that got the
/// reply honours a longer `Retry-After`.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
/// Notifications wait out a throttle up to this long. A longer one makes them fail over.
const BRIEF_THROTTLE: Duration = Duration::from_secs(5);

pub type VendorControls = BTreeMap<VendorName, VendorControl>;

/// Stored as JSON in the `gates` table, so its serde names are part of the ledger's format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct VendorControl {
    pub paused: Option<Paused>,
    /// Present while the breaker is open.
    #[serde(rename = "outage")]
    pub open_breaker: Option<OpenBreaker>,
    /// When the wait after the vendor's latest 429 ends.
    #[serde(rename = "held_until")]
    pub throttled_until: Option<Time>,
    /// When the vendor last answered 429. After a step back of the clock, this shows by how much
    /// `throttled_until` has to be corrected.
    #[serde(rename = "held_at", skip_serializing_if = "Option::is_none")]
    throttled_at: Option<Time>,
    /// When the rate limit or a 429 last delayed this vendor's requests. A time in the future
    /// shows that the clock has stepped back.
    #[serde(skip_serializing_if = "Option::is_none")]
    delayed_at: Option<Time>,
    #[serde(skip_serializing_if = "GroupHolds::is_empty")]
    pub groups: GroupHolds,
    /// How many calls in a row have failed.
    failures: u32,
    /// When the latest of those calls began.
    failed_at: Option<Time>,
    /// How many times in a row the vendor has throttled us.
    #[serde(rename = "holds")]
    throttles: u32,
    /// Limits calls and lookups together.
    #[serde(rename = "requests")]
    request_limiter: RateLimiter,
    /// Limits lookups alone.
    #[serde(rename = "lookups")]
    lookup_limiter: RateLimiter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Paused {
    pub since: Time,
    pub by: Actor,
    pub note: Option<String>,
}

/// What a gateway has seen of a vendor's health. `began` is when the calls in question began.
#[derive(Clone, Debug, PartialEq)]
pub enum HealthSignal {
    /// The vendor accepted a message, or refused or throttled only one message or one group.
    Worked { began: Time },
    /// Of some calls that began together, none worked and `count` failed.
    Failed { began: Time, count: u32 },
    /// The vendor answered a call with 429.
    Throttled { began: Time, retry_after: Option<RetryAfter> },
    /// The vendor answered a lookup with 429.
    LookupThrottled(Option<RetryAfter>),
    /// A call showed something about one refusal group, and nothing about the vendor as a whole.
    Group(RefusalGroup, GroupSignal),
    /// The result of the breaker's probe by read.
    ReadProbe { passed: bool },
}

impl VendorControl {
    pub fn permit(&self, policy: &Policy, now: Time) -> Permit {
        let is_throttled_for_long = self.throttled_until > Some(now + BRIEF_THROTTLE);
        if self.paused.is_some() || is_throttled_for_long {
            return Permit::Deny;
        }
        match &self.open_breaker {
            Some(breaker) => breaker.permit(policy.can_be_asked(), now),
            None => Permit::Allow,
        }
    }

    /// Whether the breaker is open, and its next probe should take the least urgent notification.
    pub fn probe_takes_least_urgent(&self, now: Time) -> bool {
        self.open_breaker.as_ref().is_some_and(|breaker| breaker.probe_takes_least_urgent(now))
    }

    /// When work of this kind may next start. `None` means not until an operator resumes the
    /// vendor.
    pub fn next_start_at(&self, kind: WorkKind) -> Option<Time> {
        let free_at = self.request_limiter.free_at();
        match kind {
            WorkKind::Calls if self.paused.is_some() => None,
            WorkKind::Calls => match &self.open_breaker {
                Some(breaker) => Some(breaker.probe_at.max(free_at)),
                None => Some(free_at),
            },
            WorkKind::Lookups => Some(self.lookup_limiter.free_at()),
            WorkKind::CheckBacks | WorkKind::Timers => Some(Time::from_millis(0)),
        }
    }

    /// How many steps of this kind may start now.
    pub fn allowance(&self, kind: WorkKind, policy: &Policy, now: Time) -> usize {
        let interval = policy.request_interval();
        match kind {
            WorkKind::Calls => match self.permit(policy, now) {
                Permit::Deny => 0,
                Permit::Allow => self.request_limiter.allowance(interval, now),
                Permit::ProbeByRead | Permit::ProbeByCall => {
                    self.request_limiter.allowance(interval, now).min(1)
                }
            },
            WorkKind::Lookups => self.lookup_limiter.allowance(policy.lookup_interval(), now),
            WorkKind::CheckBacks | WorkKind::Timers => usize::MAX,
        }
    }

    /// Counts calls against the rate limit. While the breaker is open, the call is its probe.
    pub fn start_calls(&mut self, count: usize, policy: &Policy, now: Time) {
        self.spend_requests(count, policy, now);
        if count > 0
            && let Some(breaker) = &mut self.open_breaker
        {
            breaker.start_probe(now + policy.timeout + LEASE_GRACE, now);
        }
    }

    /// Counts lookups against the rate limit, and returns when they may start. Lookups go ahead of
    /// calls, but take only half of the rate, so that neither starves the other.
    pub fn reserve_lookups(&mut self, count: usize, policy: &Policy, now: Time) -> Time {
        // Correct for a step back of the clock now. The caller sleeps until the time that we
        // return, so it would miss a correction that came later.
        if self.delayed_at > Some(now + CLOCK_TOLERANCE) {
            self.correct_for_clock_step(Duration::ZERO, policy, now);
        }
        let start_at = now.max(self.lookup_limiter.free_at()).max(self.request_limiter.free_at());
        self.lookup_limiter.spend(count, policy.lookup_interval(), now);
        if count > 0 && !policy.lookup_interval().is_zero() {
            self.delayed_at = self.delayed_at.max(Some(now));
        }
        self.spend_requests(count, policy, now);
        start_at
    }

    fn spend_requests(&mut self, count: usize, policy: &Policy, now: Time) {
        if count > 0 && policy.rate.is_some() {
            self.request_limiter.spend(count, policy.request_interval(), now);
            self.delayed_at = self.delayed_at.max(Some(now));
        }
    }

    /// Whether a successful call would change nothing here. If so, the ledger takes no lock for it.
    pub fn is_healthy(&self) -> bool {
        self.open_breaker.is_none()
            && self.failures == 0
            && self.throttles == 0
            && self.groups.is_empty()
    }

    /// Ranks the vendors of a route for a resend, lowest first. It is the number of failed calls in
    /// a row, or the highest possible score if the vendor is not taking calls as usual.
    pub fn failure_score(&self, policy: &Policy, now: Time) -> u32 {
        if self.permit(policy, now) == Permit::Allow { self.failures } else { u32::MAX }
    }

    pub fn record(&mut self, signal: HealthSignal, policy: &Policy, now: Time) {
        match signal {
            HealthSignal::Worked { began } => self.record_success(began),
            HealthSignal::Failed { began, count } => {
                self.record_failures(began, count, policy, now);
            }
            HealthSignal::ReadProbe { passed } => {
                if let Some(breaker) = &mut self.open_breaker {
                    breaker.record_read(passed, &policy.breaker, now);
                }
            }
            HealthSignal::Throttled { began, retry_after } => {
                self.record_throttle(began, retry_after, now);
            }
            // A vendor may have a separate limit for lookups, and reaching it must not stop calls.
            HealthSignal::LookupThrottled(retry_after) => {
                self.delayed_at = self.delayed_at.max(Some(now));
                self.lookup_limiter.delay_until(throttle_end(retry_after, 0, now));
            }
            HealthSignal::Group(group, signal) => self.groups.record(&group, &signal, policy, now),
        }
    }

    /// Closes the breaker and resets the throttling backoff. A slow call that began before the
    /// trouble did says nothing about the vendor's health now, so it does neither.
    fn record_success(&mut self, began: Time) {
        if self.failed_at <= Some(began) {
            self.open_breaker = None;
            self.failures = 0;
            self.failed_at = None;
        }
        if self.throttled_until <= Some(began) {
            self.throttles = 0;
        }
    }

    fn record_failures(&mut self, began: Time, count: u32, policy: &Policy, now: Time) {
        if let Some(breaker) = &mut self.open_breaker {
            breaker.record_failed_call(began, &policy.breaker, now);
        } else if count > 0 {
            self.failures = self.failures.saturating_add(count);
            self.failed_at = self.failed_at.max(Some(began.min(now)));
            self.open_breaker = OpenBreaker::after_failures(self.failures, &policy.breaker, now);
        }
    }

    fn record_throttle(&mut self, began: Time, retry_after: Option<RetryAfter>, now: Time) {
        // Calls that were in flight together count once, so that a burst doubles the wait only
        // once.
        if self.throttled_until <= Some(began) {
            self.throttles += 1;
        }
        let until = throttle_end(retry_after, self.throttles.saturating_sub(1), now);
        self.throttled_until = self.throttled_until.max(Some(until));
        self.throttled_at = self.throttled_at.max(Some(now));
        self.delayed_at = self.delayed_at.max(Some(now));
        self.request_limiter.delay_until(until);
        self.lookup_limiter.delay_until(until);
    }

    /// Shortens each wait that a step back of the clock has made too long. `step` is zero if nobody
    /// measured it, as after a restart. The next probes also become due at once, because the config
    /// may have been corrected.
    pub fn correct_for_clock_step(&mut self, step: Duration, policy: &Policy, now: Time) {
        // Every gateway reports the same step, but the throttle must be moved only once. So it is
        // moved by as much as `throttled_at` is in the future, which is zero after the first
        // report.
        let in_the_future = self.throttled_at.map_or(step, |at| at.since(now));
        self.throttled_at = self.throttled_at.map(|at| at.min(now));
        self.delayed_at = self.delayed_at.map(|at| at.min(now));
        let throttled_until = self.throttled_until.map(|until| until - in_the_future);
        self.throttled_until = throttled_until.filter(|until| *until <= now + LONGEST_THROTTLE);
        let wait_end = self.throttled_until.unwrap_or(now);
        self.request_limiter.bring_forward(wait_end.max(now + policy.request_interval()));
        self.lookup_limiter.bring_forward(wait_end.max(now + policy.lookup_interval()));
        self.failed_at = self.failed_at.map(|at| at.min(now));
        self.groups.probe_now(now);
        if let Some(breaker) = &mut self.open_breaker {
            breaker.correct_for_clock_step(step, now);
        }
    }

    /// An operator says that the vendor is healthy. That ends the pause, closes the breaker, and
    /// ends any throttle or group hold.
    pub fn resume(&mut self) {
        *self = Self::default();
    }
}

fn throttle_end(retry_after: Option<RetryAfter>, earlier_throttles: u32, now: Time) -> Time {
    let requested = retry_after.map_or(now, |wait| wait.not_before(now));
    requested.max(now + doubled(FIRST_THROTTLE, earlier_throttles)).min(now + LONGEST_THROTTLE)
}
