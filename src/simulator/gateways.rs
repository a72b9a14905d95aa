//! Runs the real gateway in a simulated process.

use std::{path::Path, sync::Arc};

use super::{
    disk::DatabaseFile,
    network::SimulatedNetwork,
    pid::Pid,
    world::{World, pause, world},
};
use crate::{config::Config, engine::Gateway, ledger::OpenMode};

pub fn current_config(world: &World, process: Pid) -> Config {
    Config::parse(&world.scenario.config(process.0), Path::new("simulated.toml")).unwrap()
}

/// Opens the ledger with the scenario's current config.
pub async fn open(process: Pid, file: &DatabaseFile) -> Option<Arc<Gateway>> {
    let mut config = world(|world| current_config(world, process));
    config.database = file.as_database(process);
    let ledger = config.open_ledger(OpenMode::Existing).await.ok()?;
    Some(Gateway::on_network(config, ledger, Arc::new(SimulatedNetwork)))
}

/// Starts a gateway, and another whenever that one ends.
pub async fn keep_a_gateway_running(file: DatabaseFile) {
    loop {
        if !world(|world| world.is_restoring) {
            let process = Pid::start();
            if let Some(Err(error)) = process.unless_dead(serve(process, &file)).await {
                // This error is expected of a gateway that drains while its ledger is failing.
                if !error.to_string().contains("could not be recorded") {
                    world(|world| world.fail("", format_args!("{process} failed: {error:#}")));
                }
            }
            world(|world| process.end(world));
        }
        pause(1..=2000).await;
    }
}

async fn serve(process: Pid, file: &DatabaseFile) -> anyhow::Result<()> {
    let Some(gateway) = open(process, file).await else { return Ok(()) };
    world(|world| {
        world.log(format_args!("{process} is serving"));
        world.processes[process.0].serving = Some(gateway.clone());
    });
    gateway.run().await
}
