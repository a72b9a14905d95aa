//! How often a notification is tried, and how long it waits between calls.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, Serialize};

use super::time::Time;

/// The retry budget, which first calls, retries, repeats and resends all share.
#[derive(Clone, Debug)]
pub struct RetryPolicy {
    /// The most attempts. `Verdict::spends_attempt` says which calls count as one.
    pub attempts: u32,
    /// `None` means exponential backoff with jitter.
    pub delays: Option<Delays>,
    /// Counted from the first call.
    pub max_age: Duration,
}

impl RetryPolicy {
    /// The wait after `calls` calls. The jitter is derived from `seed`, so planning the same retry
    /// twice gives the same time.
    pub fn delay(&self, calls: u32, seed: u64) -> Duration {
        match &self.delays {
            Some(delays) => delays.nth(calls.saturating_sub(1)),
            None => backoff(calls, seed),
        }
    }
}

/// The two limits of a retry budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RetryBudget {
    Attempts,
    MaxAge,
}

/// The start of a fresh retry budget, which an operator's resend gets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct BudgetRenewal {
    /// Only calls with a higher number count against the new budget.
    pub after_call: u32,
    pub at: Time,
}

/// The wait after this many failures. It starts at 1 s and doubles, up to 10 min with its jitter.
pub fn backoff(failures: u32, seed: u64) -> Duration {
    // backon applies this cap first, and then adds up to 100% of jitter.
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

/// `first`, doubled `times` times.
pub(super) fn doubled(first: Duration, times: u32) -> Duration {
    first.saturating_mul(2_u32.saturating_pow(times))
}

/// A schedule of delays. Once the list runs out, its last delay is used each time.
#[derive(Clone, Debug)]
pub struct Delays(pub Vec<Duration>);

impl Delays {
    pub fn nth(&self, index: u32) -> Duration {
        self.0.get(index as usize).or(self.0.last()).copied().unwrap_or_default()
    }
}

/// A vendor's `Retry-After` header, in either of its forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryAfter {
    Delay(Duration),
    Date(Time),
}

impl RetryAfter {
    const LONGEST: Duration = Duration::from_secs(3600);

    /// When the wait ends. A wait of more than an hour is cut to an hour.
    pub fn not_before(self, now: Time) -> Time {
        let requested = match self {
            Self::Delay(delay) => now + delay,
            Self::Date(date) => date,
        };
        requested.min(now + Self::LONGEST)
    }
}
