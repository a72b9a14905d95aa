//! Runs whole gateways, producers and operators against a simulated vendor, on a virtual clock.
//!
//! The product's own loops run unchanged. A process can affect the world only through its ledger
//! and its transport, so those two are where it is delayed, frozen, killed and lied to. All of it
//! runs on one thread and draws from one seed, so a run replays exactly.
//!
//! `scripts/simulate` runs any number of seeds, and `docs/testing.md` says how to read a failure.

mod disk;
mod faults;
mod judge;
mod mishaps;
mod network;
mod operator;
mod process;
mod producer;
mod run;
mod scenario;
mod vendor;
mod world;

use std::{
    collections::BTreeMap,
    env, iter,
    sync::{Mutex, OnceLock},
    thread,
    time::{Duration, Instant},
};

use strum::IntoEnumIterator;

pub use self::{
    disk::{Disk, Session},
    world::now,
};
use self::{faults::Fault, run::run};

/// How often each fault struck, and each reason was reached.
type Tally = BTreeMap<&'static str, u64>;

const SEEDS_IN_CI: u64 = 200;

/// Takes seeds in order until one fails, and then tells its story.
fn try_seeds(seeds: impl Iterator<Item = u64> + Send, threads: u64) -> Tally {
    let (seeds, tally, failure) = (Mutex::new(seeds), Mutex::new(Tally::new()), OnceLock::new());
    let next = || seeds.lock().unwrap().next().filter(|_| failure.get().is_none());
    let work = || {
        for report in iter::from_fn(next).map(run) {
            let mut tally = tally.lock().unwrap();
            for (name, count) in report.tally.iter().chain([(&"seeds", &1)]) {
                *tally.entry(name).or_default() += count;
            }
            if report.breach.is_some() {
                failure.get_or_init(|| report);
            }
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));
    if let Some(report) = failure.get() {
        panic!("\n{report}");
    }
    tally.into_inner().unwrap()
}

#[test]
fn no_seed_finds_a_duplicate_a_loss_a_false_verdict_or_a_needless_doubt() {
    let tally = try_seeds(0..SEEDS_IN_CI, 2);

    let reasons = "found_by_lookup found_by_callback absent lease_lapsed not_started forgotten \
                   resolved_failed resolved_sent cancelled expired rolled_back same_effect refused \
                   access_refused corrected_request";
    let expected = Fault::iter().map(<&str>::from).chain(reasons.split_whitespace());
    let missing: Vec<_> = expected.filter(|name| !tally.contains_key(name)).collect();
    assert!(missing.is_empty(), "these seeds never came to {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        let elsewhere = thread::spawn(move || run(seed).trace);
        assert!(run(seed).trace == elsewhere.join().unwrap(), "seed {seed} ran differently");
    }
}

#[test]
#[ignore = "run by scripts/simulate"]
fn on_demand() {
    let setting = |name| env::var(name).map(|it| it.parse::<u64>().expect("a whole number")).ok();
    let first = setting("FIRST").unwrap_or(0);
    if let Some(seed) = setting("SEED") {
        let report = run(seed);
        print!("{report:#}");
        return assert!(report.breach.is_none());
    }
    let (began, minutes) = (Instant::now(), setting("MINUTES"));
    let count = setting("SEEDS").unwrap_or(if minutes.is_some() { u64::MAX } else { 1000 });
    let has_time = |_: &u64| minutes.is_none_or(|it| began.elapsed() < Duration::from_mins(it));
    let tally = try_seeds(
        (first..first.saturating_add(count)).take_while(has_time),
        setting("THREADS").unwrap_or(1),
    );
    tally.iter().for_each(|(name, count)| println!("{count:>12} {name}"));
    println!("{} seeds from {first} passed in {:.0?}.", tally["seeds"], began.elapsed());
}
