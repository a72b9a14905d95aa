//! Real processes under a seeded schedule of faults. CI makes short runs, and `scripts/fault-run`
//! long ones.

mod cluster;
#[cfg(target_os = "linux")]
mod embedded;
mod service;
mod verdict;

use std::{ops::Range, time::Duration};

use fastrand::Rng;

use crate::rig::*;

/// A freeze and then a stall can hold up one request, and together they are shorter than `settle`.
const LONGEST_FREEZE_MS: u64 = 6000;
const LONGEST_STALL_MS: u64 = 2500;

const CONFIG: &str = "
    reconcile.delays = ['300ms', '1s', '2s']
    [vendors.acme]
    timeout = '2s'
    retry = { attempts = 100, delays = ['200ms', '1s'] }
    breaker = { failures = 8, longest_probe = '2s' }
    lookup = { settle = '9s', settle_unwitnessed = '12s' }";

/// Beside those of the schedule.
const VENDORS_FAULTS: Faults = Faults {
    reply_lost: 0.02,
    request_lost: 0.01,
    timeout: 0.001,
    server_error: 0.01,
    refuse: 0.005,
    lookup_lag: 0.001,
    ..Faults::NONE
};

struct Plan {
    notifications: usize,
    faults: usize,
    seed: u64,
}

/// One fault, and the notifications that are submitted around it.
struct Blow<F> {
    fault: F,
    numbers: Range<usize>,
    dice: Rng,
}

impl Plan {
    /// The environment overrides these.
    fn of(notifications: usize, faults: usize) -> Self {
        let setting = |name| std::env::var(name).map(|it| it.parse::<usize>().unwrap()).ok();
        Self {
            notifications: setting("NOTIFICATIONS").unwrap_or(notifications),
            faults: setting("FAULTS").unwrap_or(faults),
            seed: setting("SEED").unwrap_or(1) as u64,
        }
    }

    /// Every kind comes once before any comes again.
    fn schedule<F: Copy>(&self, kinds: &[F]) -> Vec<Blow<F>> {
        let (mut dice, mut deck) = (Rng::with_seed(self.seed), Vec::new());
        let start = |blow| self.notifications * blow / self.faults;
        let blow = |index| {
            if deck.is_empty() {
                deck = kinds.to_vec();
                dice.shuffle(&mut deck);
            }
            Blow {
                fault: deck.pop().unwrap(),
                numbers: start(index)..start(index + 1),
                dice: dice.fork(),
            }
        };
        (0..self.faults).map(blow).collect()
    }
}

/// Here a sleep is the fault itself, or the pace of the traffic, and waits for nothing.
async fn linger(dice: &mut Rng, millis: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(dice.u64(millis))).await;
}

/// Spreads them over a second or so, and submits each part until it is accepted.
async fn produce(numbers: Range<usize>, mut submit: impl AsyncFnMut(&[Value]) -> Option<()>) {
    let notes: Vec<_> = numbers.map(|number| note(&format!("n{number}"))).collect();
    for part in notes.chunks(notes.len().div_ceil(10).clamp(1, 1000)) {
        until("they are accepted", async || submit(part).await).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
