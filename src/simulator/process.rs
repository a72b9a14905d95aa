//! Processes, which start, freeze and die.

use std::{fmt, future::pending, path::Path, sync::Arc};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    disk::File,
    faults::Fault,
    network::SimulatedNetwork,
    world::{World, pause, world},
};
use crate::{
    config::{Config, Role},
    engine::Gateway,
    ledger::Opening,
    model::Actor,
    ops::{Ops, Who},
};

/// A process that takes this many steps is spinning, and virtual time would never pass.
const MOST_STEPS: u32 = 200_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pid(pub usize);

pub struct Process {
    dead: CancellationToken,
    thaws: Instant,
    steps: u32,
    /// Once it takes requests.
    serving: Option<Arc<Gateway>>,
}

impl fmt::Display for Pid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "process {}", self.0)
    }
}

impl Pid {
    pub fn start() -> Self {
        let (dead, thaws) = (CancellationToken::new(), Instant::now());
        let process = Process { dead, thaws, steps: 0, serving: None };
        world(|world| {
            world.processes.push(process);
            Self(world.processes.len() - 1)
        })
    }

    /// With today's config.
    pub async fn open(self, file: &File) -> Option<Arc<Gateway>> {
        let text = world(|world| world.scenario.config(self.0));
        let mut config = Config::parse(&text, Path::new("simulated.toml")).unwrap();
        config.database = file.as_database(self);
        let ledger = config.open_ledger(Opening::Existing).await.ok()?;
        Some(Gateway::on_network(config, ledger, Arc::new(SimulatedNetwork)))
    }

    /// `None` if the process dies first.
    pub async fn unless_dead<T>(self, work: impl Future<Output = T>) -> Option<T> {
        world(|world| world.processes[self.0].dead.clone()).run_until_cancelled(work).await
    }

    pub fn is_dead(self, world: &World) -> bool {
        world.processes[self.0].dead.is_cancelled()
    }

    pub fn is_running(self, world: &World) -> bool {
        !self.is_dead(world) && world.processes[self.0].thaws <= Instant::now()
    }

    pub fn tempt_fate(self, when: &str) {
        world(|world| {
            if !self.is_running(world) {
                return;
            }
            if world.strikes(Fault::Crash) {
                world.say(format_args!("{self} crashes {when}"));
                self.end(world);
            } else if world.strikes(Fault::Freeze) {
                let time = world.millis(1..=8000);
                world.say(format_args!("{self} freezes {when}, for {time:?}"));
                world.processes[self.0].thaws = Instant::now() + time;
            }
        });
    }

    pub fn end(self, world: &mut World) {
        world.processes[self.0].dead.cancel();
        world.processes[self.0].serving = None;
    }

    /// Waits out a freeze, and never returns to the dead.
    pub async fn go_on(self) {
        if !self.outlasts_any_freeze().await {
            pending().await
        }
    }

    pub async fn outlasts_any_freeze(self) -> bool {
        world(|world| {
            world.processes[self.0].steps += 1;
            if world.processes[self.0].steps == MOST_STEPS {
                world.fail("", format_args!("{self} is spinning"));
                self.end(world);
            }
        });
        while !world(|world| self.is_running(world) || self.is_dead(world)) {
            self.unless_dead(sleep_until(world(|world| world.processes[self.0].thaws))).await;
        }
        !world(|world| self.is_dead(world))
    }
}

/// Starts a gateway, and another whenever that one ends.
pub async fn keep_a_gateway_running(file: File) {
    loop {
        if !world(|world| world.is_restoring) {
            let process = Pid::start();
            if let Some(Err(error)) = process.unless_dead(serve(process, &file)).await {
                // It says so when it stops with calls that it could not record.
                if !error.to_string().contains("could not be recorded") {
                    world(|world| world.fail("", format_args!("{process} failed: {error:#}")));
                }
            }
            world(|world| process.end(world));
        }
        pause(1..=2000).await;
    }
}

async fn serve(process: Pid, file: &File) -> anyhow::Result<()> {
    let Some(gateway) = process.open(file).await else { return Ok(()) };
    world(|world| {
        world.say(format_args!("{process} is serving"));
        world.processes[process.0].serving = Some(gateway.clone());
    });
    gateway.run().await
}

impl World {
    pub fn gateways(&self) -> Vec<(Pid, Arc<Gateway>)> {
        let processes = self.processes.iter().enumerate();
        processes.filter_map(|(pid, it)| Some((Pid(pid), it.serving.clone()?))).collect()
    }

    pub fn kill_all(&mut self) {
        (0..self.processes.len()).for_each(|pid| Pid(pid).end(self));
    }
}

/// As a client does, through a load balancer. `None` if no answer came.
pub async fn ask<T, F: Future<Output = T>>(request: impl FnOnce(Arc<Gateway>) -> F) -> Option<T> {
    let (process, gateway) = world(|world| {
        let gateways = world.gateways();
        world.dice.choice(gateways)
    })?;
    process.unless_dead(request(gateway)).await
}

pub fn ops(gateway: &Gateway) -> Ops {
    let who = Who { actor: Actor("on-call".into()), role: Role::Operator, has_token: false };
    Ops::at(gateway, who, None)
}
