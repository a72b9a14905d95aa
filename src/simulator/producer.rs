//! The simulated application. It submits each notification again and again until it is accepted.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    faults::Fault,
    ground_truth::{TrackedMessage, tenant_of},
    operations::act,
    process::ask,
    scenario::{OWN_SENDER, one_of},
    vendor::reply,
    world::{World, now, pause, spawn, world},
};
use crate::{
    intake,
    intake::{IntakeItem, IntakeOutcome},
    model::{Decision, SourceReceipt},
    ops::notifications::actions::{Commit, Rollback},
    providers::HttpReply,
};

pub fn draw_message(world: &mut World) -> TrackedMessage {
    let mut message = TrackedMessage {
        gets_no_replies: world.happens(Fault::NoReplies),
        ..TrackedMessage::plain(world)
    };
    message.json["priority"] = one_of(&mut world.rng, &["high", "normal", "normal", "low"]).into();
    if world.rng.u8(..3) == 0 {
        let vendor = world.rng.usize(..world.scenario.vendors.len());
        message.route_only_to(world, vendor);
    }
    if world.rng.u8(..3) == 0 {
        message.json["from"] = OWN_SENDER.into();
    }
    match world.rng.u8(..10) {
        0 => message.send_at = Some(world.clock() + world.millis(0..=6000)),
        1 => {
            message.expires_at =
                Some(world.clock() + Duration::from_millis(1) + world.millis(0..=6000))
        }
        2 => {
            message.decision = Some(one_of(&mut world.rng, &[Decision::Commit, Decision::Rollback]))
        }
        // After a restore, rivals must be submitted again in their original sequence. This
        // producer does not do that, so a run with a restore has no rivals.
        3 => message.has_rival = !world.truth.will_be_restored,
        _ => {}
    }
    let json = &mut message.json;
    let to = &message.to;
    json["send_at"] = json!(message.send_at);
    json["expires_at"] = json!(message.expires_at);
    json["prepare"] = message.decision.is_some().into();
    if message.has_rival {
        json["order"] = json!({ "id": to, "version": 1 });
        json["effect"] = json!("receipt");
    }
    message
}

impl TrackedMessage {
    /// Each message has its own recipient, which is also its ID, so that the vendor's record shows
    /// which message was delivered.
    pub fn plain(world: &World) -> Self {
        let to = format!("n{:03}", world.truth.messages.len());
        Self { json: json!({ "id": to, "to": to, "body": "Hello" }), to, ..Self::default() }
    }

    pub fn route_only_to(&mut self, world: &World, vendor: usize) {
        (self.vendor, self.json["route"]) =
            (Some(vendor), world.scenario.vendors[vendor].name.into());
    }
}

pub fn start_submitting(world: &mut World, message: TrackedMessage) {
    let to = message.to.clone();
    let json = message.json.clone();
    let decision = message.decision;
    if message.has_rival {
        let mut rival = json.clone();
        rival["id"] = format!("{to}~rival").into();
        spawn_awaited(world, async {
            pause(0..=5000).await;
            submit(rival).await;
        });
    }
    world.truth.messages.insert(to.clone(), message);
    spawn_awaited(world, async move {
        submit(json.clone()).await;
        if let Some(decision) = decision {
            decide(&to, decision).await;
        }
        while self::world(|world| world.happens(Fault::Redelivery)) {
            pause(0..=4000).await;
            submit(json.clone()).await;
        }
    });
}

/// Starts a task that the run must wait for before it ends.
pub fn spawn_awaited(world: &mut World, work: impl Future<Output = ()> + 'static) {
    world.truth.awaited += 1;
    spawn(async {
        work.await;
        self::world(|world| world.truth.awaited -= 1);
    });
}

pub async fn submit(json: Value) {
    let id = json["id"].as_str().unwrap();
    let bytes = json.to_string();
    for tries in 0.. {
        let receipt = SourceReceipt {
            source: "orders".parse().unwrap(),
            message_id: None,
            redelivered: tries > 0,
            delivery_count: Some(tries),
            received_at: now(),
        };
        let receipt = if world(|world| world.rng.bool()) { Some(receipt) } else { None };
        let item = IntakeItem { receipt, ..intake::parse(bytes.as_bytes()).into() };
        let outcome = ask(async |gateway| {
            intake::submit(&gateway.config(), &gateway.ledger, &tenant_of(id), vec![item])
                .await
                .ok()?
                .pop()
        });
        match outcome.await.flatten() {
            Some(IntakeOutcome::New(_) | IntakeOutcome::Duplicate(..)) => break,
            // A rejected `route` is expected, since a bad deploy may have left the vendor out.
            Some(IntakeOutcome::Rejected(why)) if why.field.as_deref() != Some("route") => {
                return world(|world| world.fail(id, format_args!("{id} was rejected: {why}")));
            }
            _ => pause(50..=1000).await,
        }
    }
    world(|world| world.was_accepted(id));
}

/// The producer decides, and tells didsend at most once. Otherwise the check-back must find out.
async fn decide(id: &str, decision: Decision) {
    pause(0..=3000).await;
    world(|world| {
        world.log(format_args!("{id}: its producer decides on {decision:?}"));
        world.truth.message(id).is_decided = true;
    });
    match decision {
        _ if world(|world| world.rng.bool()) => {}
        Decision::Commit => drop(act::<Commit>(json!({ "id": id })).await),
        Decision::Rollback => drop(act::<Rollback>(json!({ "id": id })).await),
    }
}

/// Answers a check-back.
pub fn answer(world: &mut World, question: &Value) -> HttpReply {
    let message = world.truth.message(question["id"].as_str().unwrap());
    let decision = if message.is_decided { message.decision } else { None };
    match decision {
        Some(Decision::Commit) => reply(200, "COMMIT"),
        Some(Decision::Rollback) => reply(200, "ROLLBACK"),
        None => reply(200, "UNKNOWN"),
    }
}
