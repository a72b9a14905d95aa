//! Spreads requests evenly over time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{CLOCK_TOLERANCE, Time};

/// How much of a short delay is made up for. Without it, every commit's time would be lost.
const CATCH_UP: Duration = Duration::from_millis(80);
/// After this long unused, a pace starts afresh, with nothing to make up.
const IDLE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub count: u32,
    pub per: Duration,
}

impl Rate {
    pub fn gap(self) -> Duration {
        self.per / self.count.max(1)
    }
}

/// When the next request may go, in microseconds on the ledger's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pace(i64);

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1000)).unwrap_or(i64::MAX)
}

impl Pace {
    pub fn free_at(self) -> Time {
        Time::from_millis(self.0.saturating_add(999) / 1000)
    }

    /// How many may go now, `gap` apart.
    pub fn allowance(self, gap: Duration, now: Time) -> usize {
        let slack = now.millis() * 1000 - self.resumed(now).0;
        match slack.checked_div(micros(gap)) {
            _ if slack < 0 => 0,
            Some(gaps) => usize::try_from(gaps + 1).unwrap_or(usize::MAX),
            None => usize::MAX,
        }
    }

    pub fn spend(&mut self, count: usize, gap: Duration, now: Time) {
        let count = i64::try_from(count).unwrap_or(i64::MAX);
        if count > 0 && !gap.is_zero() {
            self.0 = self.resumed(now).0.saturating_add(micros(gap).saturating_mul(count));
        }
    }

    pub fn put_off(&mut self, until: Time) {
        self.0 = self.0.max(until.millis() * 1000);
    }

    pub fn bring_forward(&mut self, latest: Time) {
        self.0 = self.0.min(latest.millis() * 1000 + 999);
    }

    /// For intake, which may use a whole period's worth at once. The error is the wait.
    pub fn take_from_bucket(&mut self, rate: Rate, now: Time) -> Result<(), Duration> {
        let (gap, clock) = (micros(rate.gap()), now.millis() * 1000);
        // Only a step back of the clock leaves the next turn further off than one gap.
        if self.free_at() > now + rate.gap() + CLOCK_TOLERANCE {
            self.0 = clock;
        }
        let start = self.0.max(clock - gap * (i64::from(rate.count) - 1));
        if start > clock {
            return Err(self.free_at().since(now));
        }
        self.0 = start + gap;
        Ok(())
    }

    fn resumed(mut self, now: Time) -> Self {
        self.put_off(if now.since(self.free_at()) > IDLE { now } else { now - CATCH_UP });
        self
    }
}
