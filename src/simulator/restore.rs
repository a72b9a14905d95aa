//! An operator who restores the ledger from a backup.

use std::time::Duration;

use serde_json::json;

use super::{
    disk::DatabaseFile,
    gateways,
    operations::run,
    operator::resume,
    pid::Pid,
    process::ops,
    producer,
    world::{pause, world},
};
use crate::{
    model::Time,
    ops::ledger::{EndRecovery, GetLedgerStatus, StartRecovery},
};

/// Takes a backup, loses the ledger some time later, and follows `docs/reference/ledger.md`.
pub async fn restore(file: DatabaseFile) {
    pause(0..=5000).await;
    file.back_up().await;
    let since = world(|world| {
        world.log("a backup is taken");
        *world.truth.backed_up_at.insert(world.now())
    });
    pause(0..=6000).await;
    world(|world| {
        world.log("every gateway is killed, and the backup is put in place");
        world.is_restoring = true;
        world.kill_all();
    });
    // Let the callers of the killed gateways notice that no answer will come.
    tokio::time::sleep(Duration::from_millis(1)).await;
    file.restore().await;
    while start_recovery(&file, since).await.is_none() {
        pause(1..=500).await;
    }
    let messages = world(|world| {
        world.recovery_has_begun();
        world.truth.messages.values().map(|message| message.json.clone()).collect::<Vec<_>>()
    });
    for json in messages {
        producer::submit(json).await;
    }
    while !matches!(run::<GetLedgerStatus>(json!({})).await, Some(Ok(status)) if status.mode == Default::default())
    {
        run::<EndRecovery>(json!({ "note": "all is submitted again" })).await;
        pause(1..=500).await;
    }
    world(|world| world.log("the recovery is over"));
    // The backup may have been taken while a vendor was paused.
    for features in world(|world| world.scenario.vendors.clone()) {
        resume(features.name).await;
    }
}

async fn start_recovery(file: &DatabaseFile, since: Time) -> Option<()> {
    let since = if world(|world| world.rng.bool()) { Some(since.to_string()) } else { None };
    let process = Pid::start();
    let restored = StartRecovery { since, note: None };
    let command = async { ops(&*gateways::open(process, file).await?).run(restored).await.ok() };
    let done = process.unless_dead(command).await.flatten();
    world(|world| process.end(world));
    done.map(drop)
}
