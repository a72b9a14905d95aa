//! Bounds the bytes of the messages that all the sources hold together.
//!
//! A source reserves a message's bytes before it reads them. The reservation stays with the message
//! until the message is acknowledged or given up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

/// What all the sources share.
const BUDGET_BYTES: usize = 24 << 20;
/// A source that holds less than this may take one more message of any size, even if the budget is
/// spent. So a source that is stuck neither starves the others nor slows their small messages.
const GUARANTEED_BYTES: usize = 1 << 20;
/// The most bytes in one batch, unless the batch is a single message.
pub const MAX_BATCH_BYTES: usize = 8 << 20;

#[derive(Clone, Default)]
pub struct ByteBudget(Arc<Shared>);

#[derive(Default)]
struct Shared {
    usage: Mutex<Usage>,
    released: Notify,
}

#[derive(Default)]
struct Usage {
    total: usize,
    by_source: Vec<usize>,
}

impl ByteBudget {
    pub fn add_source(&self) -> SourceBudget {
        let mut usage = self.usage();
        usage.by_source.push(0);
        SourceBudget { budget: self.clone(), source: usage.by_source.len() - 1 }
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One source's access to the budget.
#[derive(Clone)]
pub struct SourceBudget {
    budget: ByteBudget,
    source: usize,
}

impl SourceBudget {
    /// Waits until there is room for one message of this size.
    pub async fn reserve(&self, bytes: usize) -> Reservation {
        loop {
            // This is created before the check, so that a release just after the check is seen.
            let released = self.budget.0.released.notified();
            if let Some(reservation) = self.try_reserve(bytes) {
                return reservation;
            }
            released.await;
        }
    }

    fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut usage = self.budget.usage();
        let fits = bytes <= BUDGET_BYTES.saturating_sub(usage.total);
        if fits || usage.by_source[self.source] < GUARANTEED_BYTES {
            return Some(self.add(&mut usage, bytes));
        }
        None
    }

    /// Sets room aside for a batch whose size is not known yet, without waiting. Read at most
    /// [`Reservation::bytes`], or else a single message. Then [`Self::charge`] each message, and
    /// drop this reservation.
    pub fn reserve_batch(&self) -> Reservation {
        let mut usage = self.budget.usage();
        let free = BUDGET_BYTES.saturating_sub(usage.total);
        let guaranteed = GUARANTEED_BYTES.saturating_sub(usage.by_source[self.source]);
        self.add(&mut usage, free.max(guaranteed).min(MAX_BATCH_BYTES))
    }

    /// Counts bytes that are in memory already, whether or not they fit.
    pub fn charge(&self, bytes: usize) -> Reservation {
        self.add(&mut self.budget.usage(), bytes)
    }

    fn add(&self, usage: &mut Usage, bytes: usize) -> Reservation {
        usage.total += bytes;
        usage.by_source[self.source] += bytes;
        Reservation { owner: self.clone(), bytes }
    }
}

/// Bytes that count against the budget until this is dropped.
pub struct Reservation {
    owner: SourceBudget,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let SourceBudget { budget, source } = &self.owner;
        let mut usage = budget.usage();
        usage.total -= self.bytes;
        usage.by_source[*source] -= self.bytes;
        drop(usage);
        budget.0.released.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    /// Reserves messages of this size until the source has to wait.
    fn fill(source: &SourceBudget, bytes: usize) -> Vec<Reservation> {
        std::iter::from_fn(|| source.reserve(bytes).now_or_never()).take(1000).collect()
    }

    #[test]
    fn a_source_waits_at_the_budget_until_another_releases_bytes() {
        let budget = ByteBudget::default();
        let (first, second) = (budget.add_source(), budget.add_source());
        let of_first = first.charge(12 * MIB);
        let of_second = fill(&second, 5 * MIB);
        assert_eq!(of_second.len(), 2);
        let mut waiting = pin!(second.reserve(5 * MIB));
        assert!(waiting.as_mut().now_or_never().is_none());

        drop(of_first);

        assert!(waiting.now_or_never().is_some());
    }

    #[test]
    fn beside_a_stuck_source_another_takes_one_large_message_or_many_small_ones() {
        let budget = ByteBudget::default();
        let _stuck = budget.add_source().charge(BUDGET_BYTES);
        let other = budget.add_source();

        assert_eq!(fill(&other, 100 * MIB).len(), 1);
        assert_eq!(fill(&other, 2048).len(), 512);
    }

    #[test]
    fn a_batch_gets_what_is_free_or_else_what_its_source_is_guaranteed() {
        let budget = ByteBudget::default();
        let _held = budget.add_source().charge(5 * MIB);

        let batches = [(); 4].map(|()| budget.add_source().reserve_batch());

        assert_eq!(batches.map(|batch| batch.bytes() / MIB), [8, 8, 3, 1]);
    }
}
