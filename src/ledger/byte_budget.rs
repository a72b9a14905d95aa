//! Limits the bytes of messages that several holders, such as sources or workers, have in memory.
//!
//! A holder reserves a message's bytes before it reads the message. The reservation stays with the
//! message for as long as that is in memory. A gateway has one budget for its sources, and one for
//! its calls and lookups.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::model::SMALL_MESSAGE;

/// What all the holders share.
const BUDGET_BYTES: usize = 24 << 20;
/// Small messages may go this far beyond the budget, so that they do not wait for large ones.
const SMALL_MESSAGE_BYTES: usize = 8 << 20;
/// A holder that has less than this may take one more message of any size, even if the budget is
/// spent. So a stuck holder cannot block the others, and no message is too large to be taken.
/// For a large message, only the holder's large messages count towards this. Otherwise a stream of
/// small ones could keep it waiting.
const GUARANTEED_BYTES: usize = 1 << 20;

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
    by_holder: Vec<Held>,
}

#[derive(Default)]
struct Held {
    all: usize,
    large: usize,
}

/// How many of a reservation's bytes count as large.
fn large_part(bytes: usize) -> usize {
    if bytes <= SMALL_MESSAGE { 0 } else { bytes }
}

impl ByteBudget {
    pub fn add_holder(&self) -> BudgetShare {
        let mut usage = self.usage();
        usage.by_holder.push(Held::default());
        BudgetShare { budget: self.clone(), holder: usage.by_holder.len() - 1 }
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.0.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One holder's access to the budget.
#[derive(Clone)]
pub struct BudgetShare {
    budget: ByteBudget,
    holder: usize,
}

impl BudgetShare {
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

    /// `None` if there is no room now.
    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        let mut usage = self.budget.usage();
        let held = &usage.by_holder[self.holder];
        let (limit, held) = if bytes <= SMALL_MESSAGE {
            (BUDGET_BYTES + SMALL_MESSAGE_BYTES, held.all)
        } else {
            (BUDGET_BYTES, held.large)
        };
        if bytes <= limit.saturating_sub(usage.total) || held < GUARANTEED_BYTES {
            return Some(self.add(&mut usage, bytes));
        }
        None
    }

    /// Sets room aside for a batch whose size is not known yet, without waiting. Read at most
    /// [`Reservation::bytes`], or else a single message. Then [`Self::charge`] each message, and
    /// drop this reservation.
    pub fn reserve_batch(&self, most: usize) -> Reservation {
        let mut usage = self.budget.usage();
        let free = BUDGET_BYTES.saturating_sub(usage.total);
        let guaranteed = GUARANTEED_BYTES.saturating_sub(usage.by_holder[self.holder].all);
        self.add(&mut usage, free.max(guaranteed).min(most))
    }

    /// Counts bytes that are in memory already, whether or not they fit.
    pub fn charge(&self, bytes: usize) -> Reservation {
        self.add(&mut self.budget.usage(), bytes)
    }

    fn add(&self, usage: &mut Usage, bytes: usize) -> Reservation {
        usage.total += bytes;
        usage.by_holder[self.holder].all += bytes;
        usage.by_holder[self.holder].large += large_part(bytes);
        Reservation { owner: self.clone(), bytes }
    }
}

/// Bytes that count against the budget until this is dropped.
pub struct Reservation {
    owner: BudgetShare,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let BudgetShare { budget, holder } = &self.owner;
        let mut usage = budget.usage();
        usage.total -= self.bytes;
        usage.by_holder[*holder].all -= self.bytes;
        usage.by_holder[*holder].large -= large_part(self.bytes);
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

    /// Reserves messages of this size until the holder has to wait.
    fn fill(holder: &BudgetShare, bytes: usize) -> Vec<Reservation> {
        std::iter::from_fn(|| holder.reserve(bytes).now_or_never()).take(10_000).collect()
    }

    #[test]
    fn a_holder_waits_at_the_budget_until_another_releases_bytes() {
        let budget = ByteBudget::default();
        let (first, second) = (budget.add_holder(), budget.add_holder());
        let of_first = first.charge(12 * MIB);
        let of_second = fill(&second, 5 * MIB);
        assert_eq!(of_second.len(), 2);
        let mut waiting = pin!(second.reserve(5 * MIB));
        assert!(waiting.as_mut().now_or_never().is_none());

        drop(of_first);

        assert!(waiting.now_or_never().is_some());
    }

    #[test]
    fn beside_a_stuck_holder_another_takes_one_large_message_or_many_small_ones() {
        let budget = ByteBudget::default();
        let _stuck = budget.add_holder().charge(BUDGET_BYTES + SMALL_MESSAGE_BYTES);
        let other = budget.add_holder();

        assert_eq!(fill(&other, 100 * MIB).len(), 1);
        assert_eq!(fill(&other, 2048).len(), 512);
    }

    #[test]
    fn small_messages_pass_the_large_ones_that_wait() {
        let holder = ByteBudget::default().add_holder();

        let large = fill(&holder, 4 * MIB);

        assert_eq!((large.len(), fill(&holder, SMALL_MESSAGE).len()), (6, 256));
    }

    #[test]
    fn small_messages_cannot_keep_a_large_one_out() {
        let budget = ByteBudget::default();
        let _of_another = budget.add_holder().charge(BUDGET_BYTES);
        let holder = budget.add_holder();
        let _small = fill(&holder, SMALL_MESSAGE);

        assert_eq!(fill(&holder, 4 * MIB).len(), 1);
    }

    #[test]
    fn a_batch_gets_what_is_free_or_else_what_its_holder_is_guaranteed() {
        let budget = ByteBudget::default();
        let _held = budget.add_holder().charge(5 * MIB);

        let batches = [(); 4].map(|()| budget.add_holder().reserve_batch(8 * MIB));

        assert_eq!(batches.map(|batch| batch.bytes() / MIB), [8, 8, 3, 1]);
    }
}
