//! Starts, freezes and crashes simulated processes, and sends requests to them.

use std::{future::pending, sync::Arc};

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    faults::Fault,
    pid::{Pid, Process},
    world::{World, world},
};
use crate::{
    config::Role,
    engine::Gateway,
    model::Actor,
    ops::{Ops, Principal},
};

/// A process that takes this many steps is spinning, and virtual time would never pass.
const MAX_STEPS: u32 = 200_000;

impl Pid {
    pub fn start() -> Self {
        let dead = CancellationToken::new();
        let frozen_until = Instant::now();
        let process = Process { dead, frozen_until, steps: 0, serving: None };
        world(|world| {
            world.processes.push(process);
            Self(world.processes.len() - 1)
        })
    }

    /// Runs `work`, or returns `None` if the process dies first.
    pub async fn unless_dead<T>(self, work: impl Future<Output = T>) -> Option<T> {
        world(|world| world.processes[self.0].dead.clone()).run_until_cancelled(work).await
    }

    pub fn is_dead(self, world: &World) -> bool {
        world.processes[self.0].dead.is_cancelled()
    }

    pub fn is_running(self, world: &World) -> bool {
        !self.is_dead(world) && world.processes[self.0].frozen_until <= Instant::now()
    }

    pub fn maybe_crash_or_freeze(self, when: &str) {
        world(|world| {
            if !self.is_running(world) {
                return;
            }
            if world.happens(Fault::Crash) {
                world.log(format_args!("{self} crashes {when}"));
                self.end(world);
            } else if world.happens(Fault::Freeze) {
                let time = world.millis(1..=8000);
                world.log(format_args!("{self} freezes {when}, for {time:?}"));
                world.processes[self.0].frozen_until = Instant::now() + time;
            }
        });
    }

    pub fn end(self, world: &mut World) {
        world.processes[self.0].dead.cancel();
        world.processes[self.0].serving = None;
    }

    /// Waits until any freeze is over. If the process is dead, this never returns.
    pub async fn wait_until_running(self) {
        if !self.survives_freeze().await {
            pending().await
        }
    }

    /// Waits until any freeze is over, and returns whether the process is still alive.
    pub async fn survives_freeze(self) -> bool {
        world(|world| {
            world.processes[self.0].steps += 1;
            if world.processes[self.0].steps == MAX_STEPS {
                world.fail("", format_args!("{self} is spinning"));
                self.end(world);
            }
        });
        while !world(|world| self.is_running(world) || self.is_dead(world)) {
            self.unless_dead(sleep_until(world(|world| world.processes[self.0].frozen_until)))
                .await;
        }
        !world(|world| self.is_dead(world))
    }
}

impl World {
    pub fn gateways(&self) -> Vec<(Pid, Arc<Gateway>)> {
        let processes = self.processes.iter().enumerate();
        processes.filter_map(|(pid, process)| Some((Pid(pid), process.serving.clone()?))).collect()
    }

    pub fn kill_all(&mut self) {
        (0..self.processes.len()).for_each(|pid| Pid(pid).end(self));
    }
}

/// Sends a request to a random gateway, as a load balancer would. Returns `None` if no answer came.
pub async fn ask<T, F: Future<Output = T>>(request: impl FnOnce(Arc<Gateway>) -> F) -> Option<T> {
    let (process, gateway) = world(|world| {
        let gateways = world.gateways();
        world.rng.choice(gateways)
    })?;
    process.unless_dead(request(gateway)).await
}

pub fn ops(gateway: &Gateway) -> Ops {
    let who = Principal { actor: Actor("on-call".into()), role: Role::Operator, has_token: false };
    Ops::new(gateway, who, None)
}
