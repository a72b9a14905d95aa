//! Rate limits, for a vendor's requests and for a tenant's intake.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::time::{CLOCK_TOLERANCE, Time};

/// A limiter that has fallen behind may catch up by this much. Otherwise the time that each commit
/// takes would be lost, and the real rate would stay below the limit.
const CATCH_UP: Duration = Duration::from_millis(80);
/// A limiter that was unused for this long starts afresh, with nothing to catch up.
const IDLE: Duration = Duration::from_secs(1);

/// `count` requests in each period of length `per`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub count: u32,
    pub per: Duration,
}

impl Rate {
    /// The time between two evenly spread requests.
    pub fn interval(self) -> Duration {
        self.per / self.count.max(1)
    }
}

/// Spreads requests evenly over time. It holds the time at which the next request may go, in
/// microseconds on the ledger's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RateLimiter(i64);

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1000)).unwrap_or(i64::MAX)
}

impl RateLimiter {
    /// When the next request may go, rounded up to the millisecond.
    pub fn free_at(self) -> Time {
        Time::from_millis(self.0.saturating_add(999) / 1000)
    }

    /// How many requests may go now, if they are to average one in each `interval`.
    pub fn allowance(self, interval: Duration, now: Time) -> usize {
        let slack = now.millis() * 1000 - self.caught_up_to(now).0;
        if slack < 0 {
            return 0;
        }
        match slack.checked_div(micros(interval)) {
            Some(intervals) => usize::try_from(intervals + 1).unwrap_or(usize::MAX),
            None => usize::MAX,
        }
    }

    /// Counts `count` requests that go now.
    pub fn spend(&mut self, count: usize, interval: Duration, now: Time) {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        if count > 0 && !interval.is_zero() {
            self.0 =
                self.caught_up_to(now).0.saturating_add(micros(interval).saturating_mul(count));
        }
    }

    /// Lets no request go before `until`.
    pub fn delay_until(&mut self, until: Time) {
        self.0 = self.0.max(until.millis() * 1000);
    }

    /// Makes sure that the next request may go in the millisecond `latest`, if not before.
    pub fn bring_forward(&mut self, latest: Time) {
        self.0 = self.0.min(latest.millis() * 1000 + 999);
    }

    /// Uses the limiter as a token bucket, for intake, which may use a whole period's requests at
    /// once. The error is how long to wait.
    pub fn take_from_bucket(&mut self, rate: Rate, now: Time) -> Result<(), Duration> {
        let interval = micros(rate.interval());
        let now_micros = now.millis() * 1000;
        // Only a step back of the clock can put the next request more than one interval away.
        if self.free_at() > now + rate.interval() + CLOCK_TOLERANCE {
            self.0 = now_micros;
        }
        let start = self.0.max(now_micros - interval * (i64::from(rate.count) - 1));
        if start > now_micros {
            return Err(self.free_at().since(now));
        }
        self.0 = start + interval;
        Ok(())
    }

    /// The limiter as it stands now, with no more unused time than it may catch up.
    fn caught_up_to(mut self, now: Time) -> Self {
        self.delay_until(if now.since(self.free_at()) > IDLE { now } else { now - CATCH_UP });
        self
    }
}
