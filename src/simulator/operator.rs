//! People who tell no lies, and act at the worst moments.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    disk::File,
    process::{Pid, ask, ops},
    producer,
    scenario::one_of,
    world::{pause, world},
};
use crate::{
    model::{State, Time},
    ops::{
        OpError, Operation,
        ledger::{Recovered, Restored, Status},
        notifications::{
            Notifications,
            actions::{Ack, Cancel, Resolve},
            erase::Erase,
            reconcile::Reconcile,
        },
        replays::{approvals::Guarded, replay::Replay},
        resource::{Act, Action, Show},
        vendors::{Pause, Resume},
    },
};

/// After a restore, the lookup is asked about a replay and a replay of that, and no further.
const MOST_REPLAYS: u32 = 2;

/// `None` if it may or may not have been done.
async fn run<O: Operation>(parameters: Value) -> Option<Result<O::Answer, OpError>> {
    let operation: O = serde_json::from_value(parameters).unwrap();
    let answer = ask(async |gateway| ops(&gateway).run(operation).await).await;
    answer.filter(|answer| !matches!(answer, Err(OpError::Ledger(_))))
}

/// Whether it was done, if that is known.
pub async fn act<A: Action<Notifications>>(mut parameters: Value) -> Option<bool> {
    let id = parameters["id"].as_str().unwrap().to_owned();
    world(|world| world.say(format_args!("{id}: someone asks for {} {parameters}", A::NAME)));
    parameters["note"] = "simulated".into();
    let answer = run::<Act<Notifications, A>>(parameters).await?;
    let said = answer.as_ref().map_or_else(ToString::to_string, |done| done.result.clone());
    world(|world| world.say(format_args!("{id}: {} answers: {said}", A::NAME)));
    Some(answer.is_ok())
}

pub async fn meddle() {
    let Some(id) = world(|world| {
        // Mostly with what an alert would name.
        let is_choosy = world.dice.u8(..4) > 0;
        let rows = world.judge.ledger.iter().filter(|(_, reason)| {
            !is_choosy || matches!(reason.state(), State::Sending | State::Unknown | State::Failed)
        });
        world.dice.choice(rows.map(|(id, _)| id.clone()).collect::<Vec<_>>())
    }) else {
        return;
    };
    match world(|world| world.dice.u8(..20)) {
        0..=2 => cancel(&id).await,
        3..=7 => resolve(&id).await,
        8..=9 => withdraw(&id).await,
        10..=14 => replay(&id).await,
        15..=16 => drop(act::<Reconcile>(json!({ "id": id })).await),
        17 => drop(act::<Ack>(json!({ "id": id, "for": "1s" })).await),
        18 => erase(&id).await,
        _ => pause_a_vendor().await,
    }
}

async fn cancel(id: &str) {
    world(|world| world.judge.letter(id).may_be_stopped = true);
    if act::<Cancel>(json!({ "id": id })).await == Some(true) {
        world(|world| world.was_cancelled(id));
    }
}

async fn erase(id: &str) {
    let to = world(|world| {
        world.say(format_args!("{id}: someone erases its recipient"));
        let letter = world.judge.letter(id);
        letter.may_be_stopped = true;
        letter.to.clone()
    });
    run::<Erase>(json!({ "to": to })).await;
}

/// By what the vendor's own console shows at this moment.
async fn resolve(id: &str) {
    let Some(Ok(shown)) = run::<Show<Notifications>>(json!({ "id": id })).await else { return };
    let was_sent = world(|world| world.judge.letter(id).deliveries.iter().any(|it| it == id));
    let finding = if was_sent { "sent" } else { "failed" };
    let pending = u32::from(!was_sent);
    world(|world| {
        let letter = world.judge.letter(id);
        letter.was_resolved = true;
        letter.findings_under_way += pending;
    });
    act::<Resolve>(json!({ "id": id, "as": finding, "if_revision": shown.revision })).await;
    world(|world| world.judge.letter(id).findings_under_way -= pending);
}

async fn withdraw(id: &str) {
    if act::<Resolve>(json!({ "id": id, "as": "unknown" })).await != Some(false) {
        world(|world| world.judge.letter(id).withdrawn_at = Some(world.now()));
    }
}

async fn replay(id: &str) {
    let (accepts_risk, despite_lookup) =
        world(|world| (world.dice.u8(..3) == 0, world.dice.bool()));
    let may = world(|world| {
        let letter = world.judge.letter(id);
        let may = letter.replays < MOST_REPLAYS && !letter.has_forgotten_replay;
        letter.replays += u32::from(may);
        letter.risks += usize::from(may && accepts_risk);
        may
    });
    if !may {
        return;
    }
    let parameters = json!({ "id": id, "accept_duplicate_risk": accepts_risk, "despite_lookup": despite_lookup });
    let (done, now) = (act::<Guarded<Replay>>(parameters).await, world(|world| world.now()));
    world(|world| {
        let letter = world.judge.letter(id);
        if done == Some(false) {
            letter.replays -= 1;
            letter.risks -= usize::from(accepts_risk);
        } else {
            letter.replayed_at = Some(now);
        }
    });
}

async fn pause_a_vendor() {
    let vendor = world(|world| {
        let names: Vec<_> = world.scenario.vendors.iter().map(|it| it.name).collect();
        one_of(&mut world.dice, &names)
    });
    world(|world| world.say(format_args!("someone pauses {vendor}")));
    run::<Pause>(json!({ "vendor": vendor })).await;
    pause(0..=3000).await;
    resume(vendor).await;
}

async fn resume(vendor: &str) {
    while !matches!(run::<Resume>(json!({ "vendor": vendor })).await, Some(Ok(_))) {
        pause(100..=500).await;
    }
    world(|world| world.say(format_args!("someone has resumed {vendor}")));
}

/// Takes a backup, loses the ledger some time later, and follows `docs/ledger.md`.
pub async fn restore(file: File) {
    pause(0..=5000).await;
    file.back_up().await;
    let since = world(|world| {
        world.say("a backup is taken");
        *world.judge.backed_up_at.insert(world.now())
    });
    pause(0..=6000).await;
    world(|world| {
        world.say("every gateway is killed, and the backup is put in place");
        world.is_restoring = true;
        world.kill_all();
    });
    // Those who were waiting for an answer learn that none will come.
    tokio::time::sleep(Duration::from_millis(1)).await;
    file.restore().await;
    while start_recovery(&file, since).await.is_none() {
        pause(1..=500).await;
    }
    let letters = world(|world| {
        world.recovery_has_begun();
        world.judge.letters.values().map(|letter| letter.json.clone()).collect::<Vec<_>>()
    });
    for json in letters {
        producer::submit(json).await;
    }
    while !matches!(run::<Status>(json!({})).await, Some(Ok(it)) if it.standing == Default::default())
    {
        run::<Recovered>(json!({ "note": "all is submitted again" })).await;
        pause(1..=500).await;
    }
    world(|world| world.say("the recovery is over"));
    // The backup may have a pause, and lack the end of it.
    for offer in world(|world| world.scenario.vendors.clone()) {
        resume(offer.name).await;
    }
}

async fn start_recovery(file: &File, since: Time) -> Option<()> {
    let since = world(|world| world.dice.bool()).then(|| since.to_string());
    let (process, restored) = (Pid::start(), Restored { since, note: None });
    let command = async { ops(&*process.open(file).await?).run(restored).await.ok() };
    let done = process.unless_dead(command).await.flatten();
    world(|world| process.end(world));
    done.map(drop)
}
