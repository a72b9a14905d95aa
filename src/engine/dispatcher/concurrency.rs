//! Limits the calls that one dispatcher has in flight, and tells the breaker which failures were
//! consecutive.
//!
//! "Consecutive" means in the order in which the calls began. Calls end in a different order:
//! errors come back fast, and timeouts come together. Counting in that order would make a flaky
//! vendor look down. So a failed call keeps its slot until it is known to be consecutive, or a
//! later call works. That also bounds the doubt that an outage causes: calls stop once the slots
//! are taken or the breaker has opened.

use std::collections::VecDeque;

use super::health::CallHealth;
use crate::model::{CallReport, HealthSignal, Time};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct CallBatchId(u64);

/// Calls that were claimed together, and so began at the same time.
struct CallBatch {
    id: CallBatchId,
    began: Time,
    running: usize,
    failed: u32,
}

/// The latest batch in which a call worked.
#[derive(Default)]
struct WorkingBatch {
    id: CallBatchId,
    /// These do not count for the breaker. They keep their slots all the same, because they may be
    /// the first failures of an outage.
    failed: u32,
}

pub struct ConcurrencyLimiter {
    /// The vendor's `concurrency`.
    max_limit: usize,
    /// Halved when the vendor throttles our whole account, and raised by one for each call that
    /// works.
    limit: usize,
    last_working: WorkingBatch,
    /// The batches after `last_working` that the breaker has not been told of, oldest first.
    undecided: VecDeque<CallBatch>,
    latest_id: CallBatchId,
}

impl ConcurrencyLimiter {
    pub fn new(max_limit: usize) -> Self {
        Self {
            max_limit,
            limit: max_limit,
            last_working: WorkingBatch::default(),
            undecided: VecDeque::new(),
            latest_id: CallBatchId::default(),
        }
    }

    /// An idle dispatcher always has a slot, because only another call can free the slots of the
    /// calls that failed.
    pub fn free_slots(&self, running: usize) -> usize {
        let undecided_failures: u32 = self.undecided.iter().map(|batch| batch.failed).sum();
        let failures = self.last_working.failed + undecided_failures;
        let free = self.limit.saturating_sub(running + failures as usize);
        if running == 0 { free.max(1) } else { free }
    }

    pub fn begin_batch(&mut self, calls: usize, began: Time) -> CallBatchId {
        self.latest_id.0 += 1;
        let id = self.latest_id;
        self.undecided.push_back(CallBatch { id, began, running: calls, failed: 0 });
        id
    }

    /// Records that one call of a batch has ended, and adds to `signals` what is now known.
    pub fn end_call(
        &mut self,
        id: CallBatchId,
        began: Time,
        report: &CallReport,
        signals: &mut Vec<HealthSignal>,
    ) {
        let health = CallHealth::of(report);
        match health {
            CallHealth::Throttled => {
                self.limit = (self.limit / 2).max(1);
                signals.push(HealthSignal::Throttled { began, retry_after: report.retry_after });
            }
            CallHealth::Worked => self.limit = (self.limit + 1).min(self.max_limit),
            CallHealth::Failed | CallHealth::Inconclusive => {}
        }

        match self.undecided.binary_search_by_key(&id, |batch| batch.id) {
            // No failure in this batch or an earlier one can be part of a run any more.
            Ok(index) if health == CallHealth::Worked => {
                self.last_working = WorkingBatch { id, failed: self.undecided[index].failed };
                self.undecided.drain(..=index);
                signals.push(HealthSignal::Worked { began });
            }
            Ok(index) => {
                let batch = &mut self.undecided[index];
                batch.running -= 1;
                if health == CallHealth::Failed {
                    batch.failed += 1;
                }
            }
            // A call in this batch or a later one has already worked.
            Err(_) => {
                if health == CallHealth::Failed && id == self.last_working.id {
                    self.last_working.failed += 1;
                }
            }
        }

        // The oldest batch has ended and none of its calls worked, so its failures are consecutive.
        while let Some(batch) = self.undecided.pop_front_if(|batch| batch.running == 0) {
            signals.push(HealthSignal::Failed { began: batch.began, count: batch.failed });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Doubt, Verdict};

    const FAILED: Verdict = Verdict::Doubt(Doubt::AmbiguousReply);

    /// A limiter of 64 slots, and the signals that it has given.
    struct Fixture {
        limiter: ConcurrencyLimiter,
        signals: Vec<HealthSignal>,
    }

    impl Fixture {
        fn new() -> Self {
            Self { limiter: ConcurrencyLimiter::new(64), signals: Vec::new() }
        }

        fn begin(&mut self, calls: usize, millis: i64) -> CallBatchId {
            self.limiter.begin_batch(calls, Time::from_millis(millis))
        }

        fn end(&mut self, batch: CallBatchId, verdict: Verdict, calls: usize) {
            let began = Time::from_millis(0);
            for _ in 0..calls {
                self.limiter.end_call(batch, began, &verdict.into(), &mut self.signals);
            }
        }

        fn free_slots(&self, running: usize) -> usize {
            self.limiter.free_slots(running)
        }

        fn consecutive_failures(&self) -> u32 {
            self.signals.iter().fold(0, |run, signal| match signal {
                HealthSignal::Failed { count, .. } => run + count,
                _ => 0,
            })
        }
    }

    #[test]
    fn quick_errors_beside_slow_successes_are_not_consecutive() {
        let mut calls = Fixture::new();
        let batch = calls.begin(64, 0);

        calls.end(batch, FAILED, 21);
        assert_eq!((calls.consecutive_failures(), calls.free_slots(43)), (0, 0));
        calls.end(batch, Verdict::Sent, 43);
        assert_eq!((calls.consecutive_failures(), calls.free_slots(0)), (0, 43));

        let later = calls.begin(1, 1);
        calls.end(later, Verdict::Sent, 1);
        assert_eq!(calls.free_slots(0), 64);
    }

    #[test]
    fn timeouts_that_end_together_do_not_count_against_a_later_success() {
        let mut calls = Fixture::new();
        let batches: Vec<_> = (0..21).map(|millis| calls.begin(1, millis)).collect();

        calls.end(batches[20], Verdict::Sent, 1);
        for &batch in &batches[..20] {
            calls.end(batch, FAILED, 1);
        }

        assert_eq!((calls.consecutive_failures(), calls.free_slots(0)), (0, 64));
    }

    #[test]
    fn an_outage_that_starts_amid_a_batch_gets_no_more_calls_than_there_are_slots() {
        let mut calls = Fixture::new();
        let batch = calls.begin(64, 0);
        calls.end(batch, FAILED, 30);
        calls.end(batch, Verdict::Sent, 24);
        calls.end(batch, FAILED, 10);

        let last = calls.begin(calls.free_slots(0), 1);
        calls.end(last, FAILED, 23);
        assert_eq!(calls.free_slots(1), 0);
        calls.end(last, FAILED, 1);

        assert_eq!(calls.consecutive_failures(), 24);
    }
}
