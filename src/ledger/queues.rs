//! The numbered queues in which notifications wait for their next step.
//!
//! The numbers are stored in the column `queue`, so they must not change.

use crate::model::{Priority, Step, WorkKind};

pub const TIMERS: u32 = 0;
const LOOKUPS: u32 = 1;
/// Calls of any sort whose priority is `high`.
pub const URGENT: u32 = 2;
const REPEATS_AND_RESENDS: u32 = 3;
const NORMAL_CALLS: u32 = 4;
const LOW_CALLS: u32 = 5;
pub const CHECK_BACKS: u32 = 6;
/// Notifications that cannot be read. No worker claims from this queue.
pub const SET_ASIDE: u32 = 7;

/// Every queue that a worker claims from.
pub const ALL_QUEUES: &[u32] =
    &[TIMERS, LOOKUPS, URGENT, REPEATS_AND_RESENDS, NORMAL_CALLS, LOW_CALLS, CHECK_BACKS];

/// The queues of first calls and retries that are not urgent.
pub const ORDINARY_CALLS: &[u32] = &[NORMAL_CALLS, LOW_CALLS];

/// The queue that a step waits in. A worker takes from its lowest queue first. A repeat must be
/// made within its key's window, so it goes ahead of any backlog of its own priority or lower.
pub fn queue_of(step: Step, priority: Priority) -> u32 {
    match (step, priority) {
        (Step::LapseLease | Step::Expire | Step::GiveUp, _) => TIMERS,
        (Step::Lookup, _) => LOOKUPS,
        (Step::Call | Step::Repeat | Step::Resend, Priority::High) => URGENT,
        (Step::Repeat | Step::Resend, _) => REPEATS_AND_RESENDS,
        (Step::Call, Priority::Normal) => NORMAL_CALLS,
        (Step::Call, Priority::Low) => LOW_CALLS,
        (Step::CheckBack, _) => CHECK_BACKS,
    }
}

pub fn queues_for(kind: WorkKind) -> &'static [u32] {
    match kind {
        WorkKind::Timers => &[TIMERS],
        WorkKind::Lookups => &[LOOKUPS],
        WorkKind::Calls => &[URGENT, REPEATS_AND_RESENDS, NORMAL_CALLS, LOW_CALLS],
        WorkKind::CheckBacks => &[CHECK_BACKS],
    }
}
