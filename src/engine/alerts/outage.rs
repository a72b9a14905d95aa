//! Decides from a gateway's own writes whether its ledger is down.

use std::time::Duration;

use tokio::time::Instant;

/// How long no write may fail before an outage is over. Workers retry well within this.
const SHORTEST_CALM: Duration = Duration::from_secs(2);
/// Failed writes that are further apart than this belong to separate incidents.
const LONGEST_GAP: Duration = Duration::from_secs(15 * 60);

/// What one check of the ledger found.
#[derive(Clone, Copy)]
pub enum Observation {
    /// Some notification has been written since the last check.
    RealWriteSucceeded,
    /// The probe was committed, and no write has failed since the last check.
    ProbeSucceeded,
    /// The probe was committed, but another write has failed, as on a nearly full disk.
    RealWriteFailed,
    /// The probe failed, or is taking too long.
    ProbeFailed,
}

/// Failures of one kind, with no success of that kind between them.
#[derive(Clone, Copy)]
struct Failures {
    first: Instant,
    last: Instant,
    count: u32,
    longest_gap: Duration,
}

impl Failures {
    fn add(earlier: Option<Self>, now: Instant) -> Self {
        match earlier {
            Some(it) if now - it.last <= LONGEST_GAP => Self {
                first: it.first,
                last: now,
                count: it.count.saturating_add(1),
                longest_gap: it.longest_gap.max(now - it.last),
            },
            _ => Self { first: now, last: now, count: 1, longest_gap: Duration::ZERO },
        }
    }

    fn have_lasted(self, duration: Duration, least_count: u32) -> bool {
        self.count >= least_count && self.last - self.first >= duration
    }
}

pub struct OutageDetector {
    failing_after: Duration,
    probes: Option<Failures>,
    writes: Option<Failures>,
    is_down: bool,
}

impl OutageDetector {
    pub fn new(failing_after: Duration) -> Self {
        Self { failing_after, probes: None, writes: None, is_down: false }
    }

    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Whether the ledger is worth checking more often than usual.
    pub fn is_suspicious(&self, now: Instant) -> bool {
        let write_failed = self.writes.is_some_and(|it| now - it.last <= self.failing_after);
        self.is_down || self.probes.is_some() || write_failed
    }

    pub fn record(&mut self, observation: Observation, now: Instant) {
        match observation {
            Observation::RealWriteSucceeded => *self = Self::new(self.failing_after),
            Observation::ProbeSucceeded => {
                self.probes = None;
                if self.is_down && self.writes_are_calm(now) {
                    *self = Self::new(self.failing_after);
                }
            }
            Observation::RealWriteFailed => {
                self.probes = None;
                self.writes = Some(Failures::add(self.writes, now));
                self.is_down |= self.writes_keep_failing();
            }
            Observation::ProbeFailed => {
                // One failure is never an outage. It may only be that this process was suspended.
                let probes = Failures::add(self.probes, now);
                self.is_down |= probes.have_lasted(self.failing_after, 2);
                self.probes = Some(probes);
            }
        }
    }

    /// It takes three, because two blips on an idle gateway have no success between them either.
    fn writes_keep_failing(&self) -> bool {
        self.writes.is_some_and(|it| it.have_lasted(self.failing_after, 3))
    }

    /// With no traffic, no real write can show that the trouble is over. So it counts as over once
    /// the failures have stopped for much longer than they ever paused.
    fn writes_are_calm(&self, now: Instant) -> bool {
        let Some(writes) = self.writes else { return true };
        let mut calm = SHORTEST_CALM;
        if self.writes_keep_failing() {
            calm = calm.max(self.failing_after).max(writes.longest_gap * 2);
        }
        now - writes.last >= calm
    }
}

#[cfg(test)]
mod tests {
    use super::{Observation::*, *};

    /// The seconds at which the alert fires or resolves, with one check a second for two hours.
    fn changes(observe: impl Fn(u64) -> Observation) -> Vec<u64> {
        let (start, mut changes) = (Instant::now(), Vec::new());
        let mut detector = OutageDetector::new(Duration::from_secs(60));
        for second in 0..7200 {
            let was_down = detector.is_down();
            detector.record(observe(second), start + Duration::from_secs(second));
            if detector.is_down() != was_down {
                changes.push(second);
            }
        }
        changes
    }

    #[test]
    fn failing_probes_fire_after_the_limit_and_resolve_at_once() {
        let outage = |end| move |second| if second < end { ProbeFailed } else { ProbeSucceeded };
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
        let observe = |second| if second % 1000 < 2 { RealWriteFailed } else { ProbeSucceeded };
        assert_eq!(changes(observe), [0; 0]);
    }

    #[test]
    fn rare_writes_that_all_fail_fire_once_although_every_probe_succeeds() {
        let fails = |second| second <= 3000 && second % 300 == 0;
        let observe = |second| if fails(second) { RealWriteFailed } else { ProbeSucceeded };
        assert_eq!(changes(observe), [600, 3600]);
    }

    #[test]
    fn probes_that_fail_only_when_they_share_a_commit_do_not_reset_the_clock() {
        let observe = |second| if second % 2 == 0 { RealWriteFailed } else { ProbeFailed };
        assert_eq!(changes(observe), [60]);
    }
}
