//! One seed, from start to verdict: a storm of faults, and then a calm in which all must settle.

use std::{fmt, time::Duration};

use tokio::time::sleep;

use super::{
    Tally,
    disk::File,
    faults::{Fault, Faults},
    judge::{Letter, recipient},
    mishaps::{self, MOST_CLOCK_STEPS},
    operator,
    process::{self, Pid},
    producer::{self, errand},
    world::{Breach, World, spawn, world},
};
use crate::{
    engine::alerts::{Kind, survey},
    model::State,
    ops::ledger::Verify,
};

const TICK: Duration = Duration::from_millis(100);
const STORM_TICKS: u32 = 100;
const MOST_CALM_TICKS: u32 = 1200;
/// Longer than a request can be on its way.
const QUIET_TICKS: u32 = 31;

pub struct Report {
    seed: u64,
    pub trace: Vec<String>,
    pub tally: Tally,
    pub breach: Option<Breach>,
}

pub fn run(seed: u64) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build_local(Default::default());
    let runtime = runtime.unwrap();
    let file = File::new();
    runtime.block_on(async {
        World::begin(seed);
        world(|world| world.say(format!("{:?}\n{:.3?}", world.scenario, world.faults)));
        for _ in 0..world(|world| world.scenario.gateways) {
            spawn(process::keep_a_gateway_running(file.clone()));
        }
        storm(&file).await;
        world(end_the_faults);
        calm().await;
        correct_damaged_rows(&file).await;
        audit(&file).await;
    });
    drop(runtime);
    let World { trace, tally, breach, .. } = World::end();
    Report { seed, trace, tally, breach }
}

async fn storm(file: &File) {
    let traffic = world(|world| {
        world.judge.will_be_restored = world.strikes(Fault::Restore);
        if world.judge.will_be_restored {
            errand(world, operator::restore(file.clone()));
        }
        0.02 + world.dice.f64() * 0.1
    });
    let mut clock_steps = 0;
    for tick in 0..STORM_TICKS {
        world(|world| {
            // In bursts, so that groups and waves have several rows.
            let burst = if world.dice.f64() < traffic { world.dice.u8(1..=3) } else { 0 };
            for _ in 0..burst {
                let letter = producer::write(world);
                producer::post(world, letter);
            }
            if world.strikes(Fault::Operator) {
                errand(world, operator::meddle());
            }
            // A recovery takes the config and the clock to be those of the forgotten calls.
            if tick % 10 != 0 || world.judge.will_be_restored {
                return;
            }
            if world.strikes(Fault::ConfigChange) {
                deploy(world);
            }
            if clock_steps < MOST_CLOCK_STEPS && world.strikes(Fault::ClockStep) {
                clock_steps += 1;
                errand(world, mishaps::step_the_clock());
            }
            if world.strikes(Fault::DamagedRow) {
                errand(world, mishaps::damage_a_row(file.clone()));
            }
        });
        sleep(TICK).await;
    }
}

/// To some of the gateways, so that old and new run side by side.
fn deploy(world: &mut World) {
    world.scenario.change(&mut world.dice);
    world.say(format!("the config changes to {:?}", world.scenario));
    for (process, gateway) in world.gateways() {
        if world.dice.bool() {
            world.say(format_args!("{process} drains"));
            gateway.draining.cancel();
        }
    }
}

fn end_the_faults(world: &mut World) {
    world.say("the faults stop");
    if world.tally.contains_key(Fault::ConfigChange.into()) {
        world.scenario.mend();
        world.kill_all();
    }
    world.faults = Faults::default();
}

/// All the others have settled without them. Now they must settle too.
async fn correct_damaged_rows(file: &File) {
    let damaged: Vec<_> = world(|world| world.judge.damaged.keys().cloned().collect());
    for id in &damaged {
        mishaps::correct(file, id).await;
    }
    if world(|world| world.tally.contains_key(Fault::DamagedRow.into())) {
        // Time for a gateway to put back those that owe nothing more.
        sleep(Duration::from_secs(10)).await;
        calm().await;
    }
}

async fn calm() {
    let mut quiet = 0;
    for tick in 0..MOST_CALM_TICKS {
        if tick % 100 == 50 {
            world(post_witnesses);
        }
        let is_quiet = world(|world| world.judge.awaited == 0 && world.unsettled().is_none());
        quiet = if is_quiet { quiet + 1 } else { 0 };
        if quiet == QUIET_TICKS || world(|world| world.breach.is_some()) {
            return;
        }
        sleep(TICK).await;
    }
    world(|world| match world.unsettled().map(|(id, reason)| (id.clone(), reason)) {
        Some((id, reason)) => world.fail(
            &id,
            format_args!("{id} is still {} ({reason}), and need not be", reason.state()),
        ),
        None => {
            world.fail("", "a producer, an operator or a vendor is still waiting for an answer")
        }
    });
}

/// A lookup that has never shown a message clears no unreadable reply.
fn post_witnesses(world: &mut World) {
    for vendor in 0..world.scenario.vendors.len() {
        let mut letter = Letter::plain(world);
        letter.keep_to(world, vendor);
        producer::post(world, letter);
    }
}

/// What is left in doubt must alert, and `ledger verify` must find nothing.
async fn audit(file: &File) {
    world(World::kill_all);
    world(|world| world.is_restoring = true);
    let gateway = Pid::start().open(file).await.unwrap();
    let alerts =
        survey(&gateway.config(), &gateway.ledger, Some(Duration::ZERO)).await.unwrap().alerts;
    let alerting: u64 =
        alerts.iter().filter(|it| it.alert == Kind::AgedUnknown).map(|it| it.count).sum();
    let (mut flaws, mut next) = (Vec::new(), Some(None));
    while let Some(cursor) = next {
        let page = process::ops(&gateway).run(Verify { cursor }).await.unwrap();
        flaws.extend(page.flaws);
        next = page.next.map(Some);
    }
    world(|world| {
        let unknown = world.judge.ledger.values().filter(|it| it.state() == State::Unknown).count();
        if unknown as u64 != alerting {
            world.fail("", format_args!("{unknown} are UNKNOWN, and the alert counts {alerting}"));
        }
        for flaw in flaws {
            world.fail(
                &flaw.id,
                format_args!("`ledger verify` says of {}: {}", flaw.id, flaw.breach),
            );
        }
        world.tally.insert("notifications", world.judge.letters.len() as u64);
    });
}

/// Leaves out the other notifications' lines, unless the format is `{:#}`.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = self.breach.as_ref().map_or("", |breach| recipient(&breach.about));
        let is_anothers =
            |line: &str| line[10..].starts_with('n') && !line[10..].starts_with(about);
        let is_whole = f.alternate();
        for line in self.trace.iter().filter(|line| is_whole || !is_anothers(line)) {
            writeln!(f, "{line}")?;
        }
        match (&self.breach, self.seed) {
            (Some(Breach { text, .. }), seed) => {
                writeln!(
                    f,
                    "Seed {seed} failed: {text}. Replay it with: scripts/simulate SEED={seed}"
                )
            }
            (None, seed) => writeln!(f, "Seed {seed} passed."),
        }
    }
}
