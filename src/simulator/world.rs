//! All the state outside the product: the clock, the random numbers, the processes, the vendors and
//! the record of what really happened. Each thread has one world.

use std::{
    cell::RefCell, collections::BTreeMap, fmt::Display, ops::RangeInclusive,
    panic::AssertUnwindSafe, time::Duration,
};

use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::{
    faults::{Fault, Faults},
    ground_truth::GroundTruth,
    pid::Process,
    scenario::Scenario,
    vendor_state::SimulatedVendor,
};
use crate::model::Time;

/// How often each fault happened, and how often each reason code was reached.
pub type Tally = BTreeMap<&'static str, u64>;

const EPOCH_MILLIS: i64 = 1_900_000_000_000;

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub struct World {
    began: Instant,
    /// How far the ledger's clock has stepped forward, and back.
    pub clock_gained: Duration,
    pub clock_lost: Duration,
    pub rng: Rng,
    pub scenario: Scenario,
    pub faults: Faults,
    pub processes: Vec<Process>,
    /// No gateway starts while this is set.
    pub is_restoring: bool,
    pub vendors: Vec<SimulatedVendor>,
    pub truth: GroundTruth,
    pub trace: Vec<String>,
    pub tally: Tally,
    pub broken_promise: Option<BrokenPromise>,
}

/// The first promise that was broken.
pub struct BrokenPromise {
    /// The ID of the notification concerned. It is empty if there is none.
    pub about: String,
    pub text: String,
}

pub fn world<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("a simulation is running")))
}

/// The time on the ledger's clock.
pub fn now() -> Time {
    world(|world| world.clock())
}

/// Sleeps for some milliseconds in this range.
pub async fn pause(millis: RangeInclusive<u64>) {
    tokio::time::sleep(world(|world| world.millis(millis))).await;
}

/// Starts a task, and fails the run if it panics. Tokio would otherwise swallow the panic.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    tokio::task::spawn_local(AssertUnwindSafe(task).catch_unwind().map(|ended| {
        if ended.is_err() {
            world(|world| world.fail("", "a task panicked"));
        }
    }));
}

impl World {
    pub fn begin(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let scenario = Scenario::draw(&mut rng);
        let faults = Faults::draw(&mut rng);
        WORLD.set(Some(Self {
            began: Instant::now(),
            clock_gained: Duration::ZERO,
            clock_lost: Duration::ZERO,
            vendors: scenario.vendors.iter().map(|_| SimulatedVendor::default()).collect(),
            rng,
            scenario,
            faults,
            processes: Vec::new(),
            is_restoring: false,
            truth: GroundTruth::default(),
            trace: Vec::new(),
            tally: Tally::new(),
            broken_promise: None,
        }));
    }

    pub fn end() -> Self {
        WORLD.take().expect("a simulation is running")
    }

    /// The true time, which the vendors use.
    pub fn now(&self) -> Time {
        Time::from_millis(EPOCH_MILLIS) + self.began.elapsed()
    }

    /// The ledger's time.
    pub fn clock(&self) -> Time {
        self.now() + self.clock_gained - self.clock_lost
    }

    /// The latest time that the ledger's clock has ever shown.
    pub fn latest_clock(&self) -> Time {
        self.truth
            .latest_clock_before_a_step
            .map_or(self.clock(), |latest| latest.max(self.clock()))
    }

    /// Draws a duration. It often picks either end of the range, because rules go wrong at the
    /// edges.
    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(match self.rng.u8(..8) {
            0 => *range.start(),
            1 => *range.end(),
            _ => self.rng.u64(range),
        })
    }

    /// Draws whether this fault happens now.
    pub fn happens(&mut self, fault: Fault) -> bool {
        let happens = self.rng.f64() < self.faults.chance(fault);
        if happens {
            self.count(fault.into());
        }
        happens
    }

    pub fn count(&mut self, name: &'static str) {
        *self.tally.entry(name).or_default() += 1;
    }

    pub fn log(&mut self, what: impl Display) {
        if self.broken_promise.is_none() {
            self.trace.push(format!("{:>8.3}  {what}", self.began.elapsed().as_secs_f64()));
        }
    }

    pub fn fail(&mut self, about: &str, text: impl Display) {
        self.log(format_args!("BROKEN: {text}"));
        self.broken_promise
            .get_or_insert(BrokenPromise { about: about.into(), text: text.to_string() });
    }
}
