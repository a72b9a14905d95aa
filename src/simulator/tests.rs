//! The tests that run the simulator over many seeds.

use std::{
    env, iter,
    sync::{Mutex, OnceLock},
    thread,
    time::{Duration, Instant},
};

use strum::IntoEnumIterator;

use super::{faults::Fault, run::run, world::Tally};

const SEEDS_IN_CI: u64 = 200;

/// Runs seeds in order until one fails, and then panics with the trace of that seed.
fn try_seeds(seeds: impl Iterator<Item = u64> + Send, threads: u64) -> Tally {
    let seeds = Mutex::new(seeds);
    let tally = Mutex::new(Tally::new());
    let failure = OnceLock::new();
    let next = || if failure.get().is_none() { seeds.lock().unwrap().next() } else { None };
    let work = || {
        for report in iter::from_fn(next).map(run) {
            let mut tally = tally.lock().unwrap();
            for (name, count) in report.tally.iter().chain([(&"seeds", &1)]) {
                *tally.entry(name).or_default() += count;
            }
            if report.broken_promise.is_some() {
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
                   access_refused corrected_request suppressed";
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
    let setting =
        |name| env::var(name).map(|value| value.parse::<u64>().expect("a whole number")).ok();
    let first = setting("FIRST").unwrap_or(0);
    if let Some(seed) = setting("SEED") {
        let report = run(seed);
        print!("{report:#}");
        assert!(report.broken_promise.is_none());
        return;
    }
    let began = Instant::now();
    let minutes = setting("MINUTES");
    let count = setting("SEEDS").unwrap_or(if minutes.is_some() { u64::MAX } else { 1000 });
    let has_time =
        |_: &u64| minutes.is_none_or(|minutes| began.elapsed() < Duration::from_mins(minutes));
    let tally = try_seeds(
        (first..first.saturating_add(count)).take_while(has_time),
        setting("THREADS").unwrap_or(1),
    );
    tally.iter().for_each(|(name, count)| println!("{count:>12} {name}"));
    println!("{} seeds from {first} passed in {:.0?}.", tally["seeds"], began.elapsed());
}
