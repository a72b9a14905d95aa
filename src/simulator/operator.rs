//! Simulated operators. They never report anything false, but they act at the worst moments.

use serde_json::json;

use super::{
    operations::{act, run},
    scenario::one_of,
    world::{pause, world},
};
use crate::{
    model::State,
    ops::{
        notifications::{
            Notifications,
            actions::{Ack, Cancel, Resolve},
            erase::Erase,
            reconcile::Reconcile,
        },
        replays::{approvals::CheckedReplay, replay::Replay},
        resource::Show,
        suppressions::AddSuppression,
        vendors::{Pause, Resume},
    },
};

/// After a restore, didsend looks up a forgotten replay and a replay of that, but no later ones.
const MAX_REPLAYS: u32 = 2;

pub async fn act_at_random() {
    let Some(id) = world(|world| {
        // Most of the time, pick a notification that an alert would name.
        let follows_alerts = world.rng.u8(..4) > 0;
        let rows = world.truth.ledger.iter().filter(|(_, reason)| {
            !follows_alerts
                || matches!(reason.state(), State::Sending | State::Unknown | State::Failed)
        });
        world.rng.choice(rows.map(|(id, _)| id.clone()).collect::<Vec<_>>())
    }) else {
        return;
    };
    match world(|world| world.rng.u8(..22)) {
        0..=2 => cancel(&id).await,
        3..=7 => resolve(&id).await,
        8..=9 => withdraw(&id).await,
        10..=14 => replay(&id).await,
        15..=16 => drop(act::<Reconcile>(json!({ "id": id })).await),
        17 => drop(act::<Ack>(json!({ "id": id, "for": "1s" })).await),
        18 => erase(&id).await,
        19..=20 => suppress(&id).await,
        _ => pause_a_vendor().await,
    }
}

async fn cancel(id: &str) {
    world(|world| world.truth.message(id).may_be_stopped = true);
    if act::<Cancel>(json!({ "id": id })).await == Some(true) {
        world(|world| world.was_cancelled(id));
    }
}

async fn erase(id: &str) {
    let to = world(|world| {
        world.log(format_args!("{id}: someone erases its recipient"));
        let message = world.truth.message(id);
        message.may_be_stopped = true;
        message.may_be_erased = true;
        message.to.clone()
    });
    run::<Erase>(json!({ "to": to })).await;
}

async fn suppress(id: &str) {
    let to = world(|world| {
        world.log(format_args!("{id}: someone suppresses its recipient"));
        let message = world.truth.message(id);
        message.may_be_suppressed = true;
        message.to.clone()
    });
    if matches!(run::<AddSuppression>(json!({ "address": to })).await, Some(Ok(_))) {
        world(|world| world.was_suppressed(id));
    }
}

/// Resolves the notification according to what the vendor has delivered at this moment.
async fn resolve(id: &str) {
    let Some(Ok(shown)) = run::<Show<Notifications>>(json!({ "id": id })).await else { return };
    let was_sent =
        world(|world| world.truth.message(id).deliveries.iter().any(|other| other == id));
    let resolution = if was_sent { "sent" } else { "failed" };
    let pending = u32::from(!was_sent);
    world(|world| {
        let message = world.truth.message(id);
        message.was_resolved = true;
        message.resolutions_under_way += pending;
    });
    act::<Resolve>(json!({ "id": id, "as": resolution, "if_revision": shown.revision })).await;
    world(|world| world.truth.message(id).resolutions_under_way -= pending);
}

async fn withdraw(id: &str) {
    if act::<Resolve>(json!({ "id": id, "as": "unknown" })).await != Some(false) {
        world(|world| world.truth.message(id).withdrawn_at = Some(world.now()));
    }
}

async fn replay(id: &str) {
    let (accepts_risk, despite_lookup) = world(|world| (world.rng.u8(..3) == 0, world.rng.bool()));
    let may = world(|world| {
        let message = world.truth.message(id);
        let may = message.replays < MAX_REPLAYS && !message.has_forgotten_replay;
        message.replays += u32::from(may);
        message.risks += usize::from(may && accepts_risk);
        may
    });
    if !may {
        return;
    }
    let parameters = json!({ "id": id, "accept_duplicate_risk": accepts_risk, "despite_lookup": despite_lookup });
    let done = act::<CheckedReplay<Replay>>(parameters).await;
    let now = world(|world| world.now());
    world(|world| {
        let message = world.truth.message(id);
        if done == Some(false) {
            message.replays -= 1;
            message.risks -= usize::from(accepts_risk);
        } else {
            message.replayed_at = Some(now);
        }
    });
}

async fn pause_a_vendor() {
    let vendor = world(|world| {
        let names: Vec<_> = world.scenario.vendors.iter().map(|vendor| vendor.name).collect();
        one_of(&mut world.rng, &names)
    });
    world(|world| world.log(format_args!("someone pauses {vendor}")));
    run::<Pause>(json!({ "vendor": vendor })).await;
    pause(0..=3000).await;
    resume(vendor).await;
}

pub async fn resume(vendor: &str) {
    while !matches!(run::<Resume>(json!({ "vendor": vendor })).await, Some(Ok(_))) {
        pause(100..=500).await;
    }
    world(|world| world.log(format_args!("someone has resumed {vendor}")));
}
