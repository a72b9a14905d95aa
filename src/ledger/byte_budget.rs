//! Limits the bytes of messages that the workers of one gateway hold in memory.
//!
//! A claim reserves each notification's size, and its job gives that back when it ends. While a
//! call is in flight, its message exists about three times: parsed, rendered and as the request's
//! bytes.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::model::SMALL_MESSAGE;

/// The most bytes for all workers together, when a large message is to be added.
const LARGE_LIMIT: usize = 24 << 20;
/// Small messages may go beyond that, so that they do not wait for large ones.
const SMALL_LIMIT: usize = 32 << 20;
/// A worker that holds less than this may always take one more message. A vendor that is slow
/// therefore stops no other, and no message is too large to be sent.
const GUARANTEED: usize = 1 << 20;

#[derive(Default)]
pub(super) struct ByteBudget(Arc<AtomicUsize>);

/// One worker's access to the budget.
#[derive(Clone)]
pub struct WorkerBudget {
    total: Arc<AtomicUsize>,
    own: Arc<AtomicUsize>,
}

/// Gives its bytes back when it is dropped.
pub struct Reservation {
    budget: WorkerBudget,
    bytes: usize,
}

impl ByteBudget {
    pub fn for_worker(&self) -> WorkerBudget {
        WorkerBudget { total: self.0.clone(), own: Arc::default() }
    }
}

impl WorkerBudget {
    /// `None` if there is no room now.
    pub(super) fn reserve(&self, bytes: usize) -> Option<Reservation> {
        let limit = if bytes <= SMALL_MESSAGE { SMALL_LIMIT } else { LARGE_LIMIT };
        let total = self.total.fetch_add(bytes, Relaxed).saturating_add(bytes);
        let held_before = self.own.fetch_add(bytes, Relaxed);
        let reservation = Reservation { budget: self.clone(), bytes };
        if total <= limit || held_before < GUARANTEED { Some(reservation) } else { None }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.total.fetch_sub(self.bytes, Relaxed);
        self.budget.own.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = 4 << 20;

    fn fill(worker: &WorkerBudget, bytes: usize) -> Vec<Reservation> {
        std::iter::from_fn(|| worker.reserve(bytes)).collect()
    }

    #[test]
    fn large_messages_wait_for_room_and_small_ones_pass_them() {
        let worker = ByteBudget::default().for_worker();

        let mut large = fill(&worker, LARGE);

        assert_eq!(large.len(), 6);
        assert_eq!(fill(&worker, SMALL_MESSAGE).len(), 256);
        large.pop();
        assert_eq!(fill(&worker, LARGE).len(), 1);
    }

    #[test]
    fn a_worker_that_holds_the_whole_budget_does_not_stop_another() {
        let budget = ByteBudget::default();
        let _held_by_a_slow_vendor = fill(&budget.for_worker(), SMALL_MESSAGE);

        assert_eq!(fill(&budget.for_worker(), LARGE).len(), 1);
        assert_eq!(fill(&budget.for_worker(), 1 << 10).len(), 1024);
    }
}
