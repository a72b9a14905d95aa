//! Decides from a gateway's own writes whether its ledger is down.
//!
//! A real write is one that stores or changes a notification. When no real write has succeeded
//! lately, the gateway makes a test write to find out whether the ledger takes any.

use std::time::Duration;

use tokio::time::Instant;

/// An outage is over only when no write has failed for this long. Workers retry well within this.
const MIN_QUIET_TIME: Duration = Duration::from_secs(2);
/// Failed writes that are further apart than this belong to separate incidents.
const MAX_TIME_BETWEEN_FAILURES: Duration = Duration::from_secs(15 * 60);

/// What one check of the ledger found.
#[derive(Clone, Copy)]
pub enum Observation {
    /// Some notification has been written since the last check.
    RealWriteSucceeded,
    /// The test write was committed, and no write has failed since the last check.
    TestWriteSucceeded,
    /// The test write was committed, but a real write has failed, as on a nearly full disk.
    RealWriteFailed,
    /// The test write failed, or is taking too long.
    TestWriteFailed,
}

/// Consecutive failures of one kind of write.
#[derive(Clone, Copy)]
struct FailureRun {
    first: Instant,
    last: Instant,
    count: u32,
    longest_interval: Duration,
}

impl FailureRun {
    /// Adds a failure to the earlier run, or starts a new run.
    fn add(earlier: Option<Self>, now: Instant) -> Self {
        match earlier {
            Some(run) if now - run.last <= MAX_TIME_BETWEEN_FAILURES => Self {
                first: run.first,
                last: now,
                count: run.count.saturating_add(1),
                longest_interval: run.longest_interval.max(now - run.last),
            },
            _ => Self { first: now, last: now, count: 1, longest_interval: Duration::ZERO },
        }
    }

    fn has_lasted(self, duration: Duration, min_count: u32) -> bool {
        self.count >= min_count && self.last - self.first >= duration
    }
}

/// In each method, `failing_after` is how long failures must last to make an outage.
#[derive(Default)]
pub struct OutageDetector {
    failed_test_writes: Option<FailureRun>,
    failed_real_writes: Option<FailureRun>,
    is_down: bool,
}

impl OutageDetector {
    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Whether the ledger is worth checking more often than usual.
    pub fn has_recent_failure(&self, now: Instant, failing_after: Duration) -> bool {
        let real_write_failed =
            self.failed_real_writes.is_some_and(|run| now - run.last <= failing_after);
        self.is_down || self.failed_test_writes.is_some() || real_write_failed
    }

    pub fn record(&mut self, observation: Observation, now: Instant, failing_after: Duration) {
        match observation {
            Observation::RealWriteSucceeded => *self = Self::default(),
            Observation::TestWriteSucceeded => {
                self.failed_test_writes = None;
                if self.is_down && self.real_writes_stopped_failing(now, failing_after) {
                    *self = Self::default();
                }
            }
            Observation::RealWriteFailed => {
                self.failed_test_writes = None;
                self.failed_real_writes = Some(FailureRun::add(self.failed_real_writes, now));
                self.is_down |= self.real_writes_keep_failing(failing_after);
            }
            Observation::TestWriteFailed => {
                // One failure is never an outage, because this process may only have been
                // suspended.
                let run = FailureRun::add(self.failed_test_writes, now);
                self.is_down |= run.has_lasted(failing_after, 2);
                self.failed_test_writes = Some(run);
            }
        }
    }

    /// This takes three failures, because on an idle gateway two unrelated ones would also have no
    /// success between them.
    fn real_writes_keep_failing(&self, failing_after: Duration) -> bool {
        self.failed_real_writes.is_some_and(|run| run.has_lasted(failing_after, 3))
    }

    /// With no traffic, no real write can show that the trouble is over. So it counts as over once
    /// no write has failed for much longer than the longest time between two failures.
    fn real_writes_stopped_failing(&self, now: Instant, failing_after: Duration) -> bool {
        let Some(run) = self.failed_real_writes else { return true };
        let mut quiet_time = MIN_QUIET_TIME;
        if self.real_writes_keep_failing(failing_after) {
            quiet_time = quiet_time.max(failing_after).max(run.longest_interval * 2);
        }
        now - run.last >= quiet_time
    }
}

#[cfg(test)]
mod tests {
    use super::{Observation::*, *};

    /// The seconds at which the alert fires or resolves, with one check a second for two hours.
    fn changes(observe: impl Fn(u64) -> Observation) -> Vec<u64> {
        let start = Instant::now();
        let failing_after = Duration::from_secs(60);
        let mut changes = Vec::new();
        let mut detector = OutageDetector::default();
        for second in 0..7200 {
            let was_down = detector.is_down();
            detector.record(observe(second), start + Duration::from_secs(second), failing_after);
            if detector.is_down() != was_down {
                changes.push(second);
            }
        }
        changes
    }

    #[test]
    fn failing_test_writes_fire_after_the_limit_and_resolve_at_once() {
        let outage =
            |end| move |second| if second < end { TestWriteFailed } else { TestWriteSucceeded };
        assert_eq!(changes(outage(59)), [0; 0]);
        assert_eq!(changes(outage(100)), [60, 100]);
    }

    #[test]
    fn failed_writes_among_successes_are_no_outage() {
        let observe = |second| if second % 50 == 0 { RealWriteSucceeded } else { RealWriteFailed };
        assert_eq!(changes(observe), [0; 0]);
    }

    #[test]
    fn blips_on_an_idle_gateway_are_no_outage() {
        let observe = |second| if second % 1000 < 2 { RealWriteFailed } else { TestWriteSucceeded };
        assert_eq!(changes(observe), [0; 0]);
    }

    #[test]
    fn rare_writes_that_all_fail_fire_once_although_every_test_write_succeeds() {
        let fails = |second| second <= 3000 && second % 300 == 0;
        let observe = |second| if fails(second) { RealWriteFailed } else { TestWriteSucceeded };
        assert_eq!(changes(observe), [600, 3600]);
    }

    #[test]
    fn test_writes_that_fail_only_when_they_share_a_commit_do_not_reset_the_clock() {
        let observe = |second| if second % 2 == 0 { RealWriteFailed } else { TestWriteFailed };
        assert_eq!(changes(observe), [60]);
    }
}
