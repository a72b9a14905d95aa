//! Everything outside the product: the clock, the dice, the vendors and the judge.

use std::{
    cell::RefCell, fmt::Display, ops::RangeInclusive, panic::AssertUnwindSafe, time::Duration,
};

use fastrand::Rng;
use futures_util::FutureExt;
use tokio::time::Instant;

use super::{
    Tally,
    faults::{Fault, Faults},
    judge::Judge,
    process::Process,
    scenario::Scenario,
    vendor::Vendor,
};
use crate::model::Time;

const EPOCH_MILLIS: i64 = 1_900_000_000_000;

thread_local! {
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

pub struct World {
    began: Instant,
    /// How far the ledger's clock has stepped forward, and back.
    pub clock_gained: Duration,
    pub clock_lost: Duration,
    pub dice: Rng,
    pub scenario: Scenario,
    pub faults: Faults,
    pub processes: Vec<Process>,
    /// No gateway starts while this is set.
    pub is_restoring: bool,
    pub vendors: Vec<Vendor>,
    pub judge: Judge,
    pub trace: Vec<String>,
    pub tally: Tally,
    pub breach: Option<Breach>,
}

/// The first promise that was broken.
pub struct Breach {
    /// The recipient whom it concerns, or nothing.
    pub about: String,
    pub text: String,
}

pub fn world<T>(act: impl FnOnce(&mut World) -> T) -> T {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("a simulation is running")))
}

/// On the ledger's clock.
pub fn now() -> Time {
    world(|world| world.clock())
}

/// Sleeps for some milliseconds in this range.
pub async fn pause(millis: RangeInclusive<u64>) {
    tokio::time::sleep(world(|world| world.millis(millis))).await;
}

/// Tokio would keep a panic to itself.
pub fn spawn(task: impl Future<Output = ()> + 'static) {
    tokio::task::spawn_local(AssertUnwindSafe(task).catch_unwind().map(|ended| {
        if ended.is_err() {
            world(|world| world.fail("", "a task panicked"));
        }
    }));
}

impl World {
    pub fn begin(seed: u64) {
        let mut dice = Rng::with_seed(seed);
        let (scenario, faults) = (Scenario::draw(&mut dice), Faults::draw(&mut dice));
        WORLD.set(Some(Self {
            began: Instant::now(),
            clock_gained: Duration::ZERO,
            clock_lost: Duration::ZERO,
            vendors: scenario.vendors.iter().map(|_| Vendor::default()).collect(),
            dice,
            scenario,
            faults,
            processes: Vec::new(),
            is_restoring: false,
            judge: Judge::default(),
            trace: Vec::new(),
            tally: Tally::new(),
            breach: None,
        }));
    }

    pub fn end() -> Self {
        WORLD.take().expect("a simulation is running")
    }

    /// The true time, by which the vendors go.
    pub fn now(&self) -> Time {
        Time::from_millis(EPOCH_MILLIS) + self.began.elapsed()
    }

    /// The ledger's time.
    pub fn clock(&self) -> Time {
        self.now() + self.clock_gained - self.clock_lost
    }

    /// The latest time that the ledger's clock has ever shown.
    pub fn latest_clock(&self) -> Time {
        self.judge.latest_clock_before_a_step.map_or(self.clock(), |it| it.max(self.clock()))
    }

    /// Either end of the range comes often, since that is where rules go wrong.
    pub fn millis(&mut self, range: RangeInclusive<u64>) -> Duration {
        Duration::from_millis(match self.dice.u8(..8) {
            0 => *range.start(),
            1 => *range.end(),
            _ => self.dice.u64(range),
        })
    }

    pub fn strikes(&mut self, fault: Fault) -> bool {
        let strikes = self.dice.f64() < self.faults.chance(fault);
        if strikes {
            self.count(fault.into());
        }
        strikes
    }

    pub fn count(&mut self, name: &'static str) {
        *self.tally.entry(name).or_default() += 1;
    }

    pub fn say(&mut self, what: impl Display) {
        if self.breach.is_none() {
            self.trace.push(format!("{:>8.3}  {what}", self.began.elapsed().as_secs_f64()));
        }
    }

    pub fn fail(&mut self, about: &str, text: impl Display) {
        self.say(format_args!("BROKEN: {text}"));
        self.breach.get_or_insert(Breach { about: about.into(), text: text.to_string() });
    }
}
