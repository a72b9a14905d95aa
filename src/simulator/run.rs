//! Runs one seed. First comes a storm, in which faults happen. Then comes a calm, with no faults,
//! in which every notification must reach an outcome.

use std::{fmt, time::Duration};

use tokio::time::sleep;

use super::{
    disk::DatabaseFile,
    faults::{Fault, Faults},
    gateways,
    ground_truth::{TrackedMessage, recipient},
    ledger_faults::{self, MAX_CLOCK_STEPS},
    operator,
    pid::Pid,
    process,
    producer::{self, spawn_awaited},
    restore,
    world::{BrokenPromise, Tally, World, spawn, world},
};
use crate::{
    engine::alerts::{AlertKind, evaluate},
    model::{Reason, State},
    ops::ledger::Verify,
};

const TICK: Duration = Duration::from_millis(100);
const STORM_TICKS: u32 = 100;
const MAX_CALM_TICKS: u32 = 1200;
/// The calm ends after this many ticks with nothing left to do. No request takes that long.
const QUIET_TICKS: u32 = 31;

pub struct Report {
    seed: u64,
    pub trace: Vec<String>,
    pub tally: Tally,
    pub broken_promise: Option<BrokenPromise>,
}

pub fn run(seed: u64) -> Report {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build_local(Default::default());
    let runtime = runtime.unwrap();
    let file = DatabaseFile::new();
    runtime.block_on(async {
        World::begin(seed);
        world(|world| world.log(format!("{:?}\n{:.3?}", world.scenario, world.faults)));
        for _ in 0..world(|world| world.scenario.gateways) {
            spawn(gateways::keep_a_gateway_running(file.clone()));
        }
        storm(&file).await;
        world(end_the_faults);
        calm().await;
        correct_damaged_rows(&file).await;
        audit(&file).await;
    });
    drop(runtime);
    let World { trace, tally, broken_promise, .. } = World::end();
    Report { seed, trace, tally, broken_promise }
}

async fn storm(file: &DatabaseFile) {
    let traffic = world(|world| {
        world.truth.will_be_restored = world.happens(Fault::Restore);
        if world.truth.will_be_restored {
            spawn_awaited(world, restore::restore(file.clone()));
        }
        0.02 + world.rng.f64() * 0.1
    });
    let mut clock_steps = 0;
    for tick in 0..STORM_TICKS {
        world(|world| {
            // Submit in bursts, so that write batches and claims hold several notifications.
            let burst = if world.rng.f64() < traffic { world.rng.u8(1..=3) } else { 0 };
            for _ in 0..burst {
                let message = producer::draw_message(world);
                producer::start_submitting(world, message);
            }
            if world.happens(Fault::Operator) {
                spawn_awaited(world, operator::act_at_random());
            }
            // A recovery assumes that the config and the clock have not changed since the backup.
            if tick % 10 != 0 || world.truth.will_be_restored {
                return;
            }
            if world.happens(Fault::ConfigChange) {
                deploy(world);
            }
            for (process, gateway) in world.gateways() {
                if world.happens(Fault::Reload) {
                    world.log(format_args!("{process} reloads its config"));
                    gateway.reload(gateways::current_config(world, process));
                }
            }
            if clock_steps < MAX_CLOCK_STEPS && world.happens(Fault::ClockStep) {
                clock_steps += 1;
                spawn_awaited(world, ledger_faults::step_the_clock());
            }
            if world.happens(Fault::DamagedRow) {
                spawn_awaited(world, ledger_faults::damage_a_row(file.clone()));
            }
        });
        sleep(TICK).await;
    }
}

/// Changes the config and restarts some gateways, so that the old and new configs run side by side.
fn deploy(world: &mut World) {
    world.scenario.change(&mut world.rng);
    world.log(format!("the config changes to {:?}", world.scenario));
    for (process, gateway) in world.gateways() {
        if world.rng.bool() {
            world.log(format_args!("{process} drains"));
            gateway.draining.cancel();
        }
    }
}

fn end_the_faults(world: &mut World) {
    world.log("the faults stop");
    if world.tally.contains_key(Fault::ConfigChange.into()) {
        world.scenario.correct_config();
        world.kill_all();
    }
    world.faults = Faults::default();
}

/// The other notifications have finished while these rows were damaged. Now these must finish too.
async fn correct_damaged_rows(file: &DatabaseFile) {
    let damaged: Vec<_> = world(|world| world.truth.damaged.keys().cloned().collect());
    for id in &damaged {
        ledger_faults::correct(file, id).await;
    }
    if world(|world| world.tally.contains_key(Fault::DamagedRow.into())) {
        // Give a gateway time to put back the corrected rows that have no work left.
        sleep(Duration::from_secs(10)).await;
        calm().await;
    }
}

async fn calm() {
    let mut quiet = 0;
    for tick in 0..MAX_CALM_TICKS {
        if tick % 100 == 50 {
            world(send_canaries);
        }
        let is_quiet = world(|world| world.truth.awaited == 0 && world.unfinished().is_none());
        quiet = if is_quiet { quiet + 1 } else { 0 };
        if quiet == QUIET_TICKS || world(|world| world.broken_promise.is_some()) {
            return;
        }
        sleep(TICK).await;
    }
    world(|world| match world.unfinished().map(|(id, reason)| (id.clone(), reason)) {
        Some((id, reason)) => world.fail(
            &id,
            format_args!("{id} is still {} ({reason}), and need not be", reason.state()),
        ),
        None => {
            world.fail("", "a producer, an operator or a vendor is still waiting for an answer")
        }
    });
}

/// Sends a message through each vendor. Without a canary, didsend never trusts an absence for a
/// call whose reply was unreadable.
fn send_canaries(world: &mut World) {
    for vendor in 0..world.scenario.vendors.len() {
        let mut message = TrackedMessage::plain(world);
        message.route_only_to(world, vendor);
        producer::start_submitting(world, message);
    }
}

/// Checks that every UNKNOWN notification is in an alert, and that `ledger verify` finds nothing.
async fn audit(file: &DatabaseFile) {
    world(World::kill_all);
    world(|world| world.is_restoring = true);
    let gateway = gateways::open(Pid::start(), file).await.unwrap();
    let alerts =
        evaluate(&gateway.config(), &gateway.ledger, Some(Duration::ZERO)).await.unwrap().alerts;
    let alerting: u64 = alerts
        .iter()
        .filter(|alert| alert.kind == AlertKind::AgedUnknown)
        .map(|alert| alert.count)
        .sum();
    let mut problems = Vec::new();
    let mut next = Some(None);
    while let Some(cursor) = next {
        let page = process::ops(&gateway).run(Verify { cursor }).await.unwrap();
        problems.extend(page.flaws);
        next = page.next.map(Some);
    }
    world(|world| {
        let must_alert = |(id, reason): &(&String, &Reason)| {
            let message = &world.truth.messages[recipient(id)];
            // A login code that has expired is of no use to anyone, so it wakes no one.
            let is_expired_code = world.is_sensitive(message) && message.expires_at.is_some();
            reason.state() == State::Unknown && !is_expired_code
        };
        let ledger = &world.truth.ledger;
        let unknown = ledger.values().filter(|reason| reason.state() == State::Unknown).count();
        let fewest = ledger.iter().filter(must_alert).count();
        if !(fewest as u64..=unknown as u64).contains(&alerting) {
            world.fail("", format_args!("{unknown} are UNKNOWN, and the alert counts {alerting}"));
        }
        for problem in problems {
            world.fail(
                &problem.id,
                format_args!("`ledger verify` says of {}: {}", problem.id, problem.breach),
            );
        }
        world.tally.insert("notifications", world.truth.messages.len() as u64);
    });
}

/// Prints the trace. Unless the format is `{:#}`, it leaves out the notifications that did not
/// fail.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let about = self
            .broken_promise
            .as_ref()
            .map_or("", |broken_promise| recipient(&broken_promise.about));
        // A line starts with 10 columns of time. A notification ID, such as `n011`, may follow.
        let is_about_another =
            |line: &str| line[10..].starts_with('n') && !line[10..].starts_with(about);
        let is_whole = f.alternate();
        for line in self.trace.iter().filter(|line| is_whole || !is_about_another(line)) {
            writeln!(f, "{line}")?;
        }
        match (&self.broken_promise, self.seed) {
            (Some(BrokenPromise { text, .. }), seed) => {
                writeln!(
                    f,
                    "Seed {seed} failed: {text}. Replay it with: scripts/simulate SEED={seed}"
                )
            }
            (None, seed) => writeln!(f, "Seed {seed} passed."),
        }
    }
}
