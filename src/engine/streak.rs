//! Turns one lane's outcomes into signs for the breaker, and holds back slots meanwhile.
//!
//! "In a row" means in the order that calls began. They end in another: errors come fast and
//! timeouts come together, and either would make a flaky vendor look down. So a failed call keeps
//! its slot until it is known to be in a row, or a later call works. That is what keeps an
//! outage's doubts within `concurrency`.

use std::collections::VecDeque;

use crate::model::{CallReport, Group, GroupSignal, NoEffect, RefusalScope, Sign, Time, Verdict};

/// Calls that were claimed together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct WaveId(u64);

struct Wave {
    id: WaveId,
    began: Time,
    running: usize,
    failed: u32,
}

pub struct Streak {
    slots: usize,
    /// Halved by each 429, and raised by each success.
    window: usize,
    /// Those since the last that worked, oldest first.
    waves: VecDeque<Wave>,
    /// The last wave in which a call worked, and its failures, which may be an outage's first.
    good: (WaveId, u32),
    latest: WaveId,
    /// Kept until they are committed.
    pub signs: Vec<Sign>,
}

impl Streak {
    pub fn new(slots: usize) -> Self {
        let (good, latest) = Default::default();
        Self { slots, window: slots, waves: VecDeque::new(), good, latest, signs: Vec::new() }
    }

    pub fn free_slots(&self, running: usize) -> usize {
        let held = self.good.1 + self.waves.iter().map(|wave| wave.failed).sum::<u32>();
        let free = self.window.saturating_sub(running + held as usize);
        free.max(usize::from(running == 0))
    }

    pub fn begin(&mut self, calls: usize, began: Time) -> WaveId {
        self.latest.0 += 1;
        self.waves.push_back(Wave { id: self.latest, began, running: calls, failed: 0 });
        self.latest
    }

    /// What a call has shown about groups. `probes` are those for which it was the probe.
    pub fn end_for_groups(&mut self, probes: Vec<Group>, began: Time, report: &CallReport) {
        for group in probes {
            let signal = match report.verdict {
                Verdict::Sent => GroupSignal::ProbeAccepted,
                _ => GroupSignal::ProbeUnclear,
            };
            self.signs.push(Sign::Group(group, signal));
        }
        if let RefusalScope::Group(group) = &report.scope {
            let (code, retry_after) = (report.code.clone(), report.retry_after);
            let signal = GroupSignal::Refused { call_began: began, code, retry_after };
            self.signs.push(Sign::Group(group.clone(), signal));
        }
    }

    pub fn end(&mut self, id: WaveId, began: Time, report: &CallReport) {
        use NoEffect::*;
        let (worked, failed) = match report.verdict {
            Verdict::NoEffect(Throttled) if report.scope == RefusalScope::Account => {
                self.window = (self.window / 2).max(1);
                self.signs.push(Sign::Throttled { began, retry_after: report.retry_after });
                (false, false)
            }
            Verdict::Sent | Verdict::NoEffect(Refused | Throttled) => (true, false),
            // The vendor is up, and has accepted our credentials.
            Verdict::NoEffect(AccessRefused) if report.scope != RefusalScope::Account => {
                (true, false)
            }
            Verdict::Doubt(_)
            | Verdict::NoEffect(ConnectionFailed | AccessRefused | NotProcessed) => (false, true),
            Verdict::InFlight
            | Verdict::NoEffect(NotStarted | Unsendable | NotAllowed | Absent) => (false, false),
        };
        self.window = (self.window + usize::from(worked)).min(self.slots);
        match self.waves.binary_search_by_key(&id, |wave| wave.id) {
            Ok(index) if worked => {
                self.good = (id, self.waves[index].failed);
                self.waves.drain(..=index);
                self.signs.push(Sign::Worked { began });
            }
            Ok(index) => {
                self.waves[index].running -= 1;
                self.waves[index].failed += u32::from(failed);
            }
            Err(_) => self.good.1 += u32::from(failed && id == self.good.0),
        }
        while let Some(wave) = self.waves.pop_front_if(|wave| wave.running == 0) {
            self.signs.push(Sign::Failed { began: wave.began, count: wave.failed });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Doubt;

    const FAILED: Verdict = Verdict::Doubt(Doubt::AmbiguousReply);

    fn end(streak: &mut Streak, wave: WaveId, verdict: Verdict, times: usize) {
        (0..times).for_each(|_| streak.end(wave, Time::from_millis(0), &verdict.into()));
    }

    fn in_a_row(streak: &Streak) -> u32 {
        streak.signs.iter().fold(0, |run, sign| match sign {
            Sign::Failed { count, .. } => run + count,
            _ => 0,
        })
    }

    #[test]
    fn quick_errors_beside_slow_successes_are_not_in_a_row() {
        let mut streak = Streak::new(64);
        let wave = streak.begin(64, Time::from_millis(0));

        end(&mut streak, wave, FAILED, 21);
        assert_eq!((in_a_row(&streak), streak.free_slots(43)), (0, 0));
        end(&mut streak, wave, Verdict::Sent, 43);
        assert_eq!((in_a_row(&streak), streak.free_slots(0)), (0, 43));

        let later = streak.begin(1, Time::from_millis(1));
        end(&mut streak, later, Verdict::Sent, 1);
        assert_eq!(streak.free_slots(0), 64);
    }

    #[test]
    fn timeouts_that_end_together_do_not_count_against_a_later_success() {
        let mut streak = Streak::new(64);
        let waves: Vec<_> = (0..21).map(|at| streak.begin(1, Time::from_millis(at))).collect();

        end(&mut streak, waves[20], Verdict::Sent, 1);
        waves[..20].iter().for_each(|&wave| end(&mut streak, wave, FAILED, 1));

        assert_eq!((in_a_row(&streak), streak.free_slots(0)), (0, 64));
    }

    #[test]
    fn an_outage_that_starts_amid_a_wave_gets_no_more_calls_than_there_are_slots() {
        let mut streak = Streak::new(64);
        let wave = streak.begin(64, Time::from_millis(0));
        end(&mut streak, wave, FAILED, 30);
        end(&mut streak, wave, Verdict::Sent, 24);
        end(&mut streak, wave, FAILED, 10);

        let last = streak.begin(streak.free_slots(0), Time::from_millis(1));
        end(&mut streak, last, FAILED, 23);
        assert_eq!(streak.free_slots(1), 0);
        end(&mut streak, last, FAILED, 1);

        assert_eq!(in_a_row(&streak), 24);
    }
}
