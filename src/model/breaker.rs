//! A vendor's circuit breaker: when it opens, and how it probes the vendor while it is open.
//!
//! While the breaker is closed, calls flow. It opens after a number of failed calls in a row
//! ([`OpenBreaker::after_failures`]), and then lets through only one probe at a time, at doubling
//! intervals. A call that works closes it again. `vendor_control.rs` counts the failures.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{retry::doubled, time::Time};

#[derive(Clone, Debug)]
pub struct BreakerPolicy {
    /// The breaker opens after this many failed calls in a row.
    pub failures: u32,
    /// The wait before the first probe.
    pub first_probe: Duration,
    /// The longest wait between two probes.
    pub longest_probe: Duration,
}

impl Default for BreakerPolicy {
    fn default() -> Self {
        Self {
            failures: 8,
            first_probe: Duration::from_secs(1),
            longest_probe: Duration::from_secs(60),
        }
    }
}

impl BreakerPolicy {
    /// The wait before the next probe.
    pub(super) fn wait_after(&self, failed_probes: u32) -> Duration {
        doubled(self.first_probe, failed_probes).min(self.longest_probe)
    }
}

/// Whether a vendor may be called now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Permit {
    /// The breaker is closed. Calls are limited only by the rate.
    Allow,
    /// The breaker is open, and allows one request that only reads, and so risks no message.
    ProbeByRead,
    /// The breaker is open, and allows one call.
    ProbeByCall,
    Deny,
}

/// The state of a breaker while it is open. Stored as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenBreaker {
    pub since: Time,
    /// When the next probe is due or, while a probe is in flight, when its lease ends.
    pub probe_at: Time,
    /// Present while a probe is in flight.
    probe_began: Option<Time>,
    failed_probes: u32,
    /// Whether a probe by read has just passed, so that the next probe is a call.
    read_passed: bool,
}

impl OpenBreaker {
    /// Opens the breaker if this many failed calls in a row are enough.
    pub(super) fn after_failures(failures: u32, policy: &BreakerPolicy, now: Time) -> Option<Self> {
        if failures < policy.failures {
            return None;
        }
        Some(Self {
            since: now,
            probe_at: now + policy.first_probe,
            probe_began: None,
            failed_probes: 0,
            read_passed: false,
        })
    }

    pub(super) fn permit(&self, can_be_asked: bool, now: Time) -> Permit {
        if now < self.probe_at {
            return Permit::Deny;
        }
        // Every fourth probe is a call even if no read has passed, in case only the lookup is
        // broken.
        let is_fourth_probe = self.failed_probes % 4 == 3;
        if can_be_asked && !self.read_passed && !is_fourth_probe {
            Permit::ProbeByRead
        } else {
            Permit::ProbeByCall
        }
    }

    /// A probe may end in doubt, so it usually takes the least urgent notification. In every fifth
    /// minute it takes the most urgent instead. Otherwise the breaker would stay open if the least
    /// urgent notifications always failed, or if there were only urgent ones.
    pub(super) fn probe_takes_least_urgent(&self, now: Time) -> bool {
        let minutes_open = now.since(self.since).as_secs() / 60;
        minutes_open % 5 != 4
    }

    pub(super) fn start_probe(&mut self, lease_end: Time, now: Time) {
        self.probe_began = Some(now);
        self.probe_at = lease_end;
    }

    /// Only a failure of the probe counts. Other calls began before the breaker opened.
    pub(super) fn record_failed_call(&mut self, began: Time, policy: &BreakerPolicy, now: Time) {
        if self.probe_began == Some(began) {
            self.back_off(policy, now);
        }
    }

    /// A read that passes does not close the breaker, but makes a probe by call due at once.
    pub(super) fn record_read(&mut self, passed: bool, policy: &BreakerPolicy, now: Time) {
        if passed {
            self.read_passed = true;
            self.probe_began = None;
            self.probe_at = now;
        } else {
            self.back_off(policy, now);
        }
    }

    /// Makes the next probe due now. A probe in flight is left to finish, unless the clock has
    /// stepped back.
    pub(super) fn correct_for_clock_step(&mut self, step: Duration, now: Time) {
        self.since = self.since.min(now);
        if !step.is_zero() || self.probe_began.is_none_or(|began| began > now) {
            self.probe_began = None;
            self.probe_at = self.probe_at.min(now);
        }
    }

    fn back_off(&mut self, policy: &BreakerPolicy, now: Time) {
        self.failed_probes += 1;
        self.probe_at = now + policy.wait_after(self.failed_probes);
        self.probe_began = None;
        self.read_passed = false;
    }
}
