//! The application, which submits each notification until it is accepted.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    faults::Fault,
    judge::Letter,
    operator::act,
    process::ask,
    scenario::one_of,
    vendor::{OWN_SENDER, reply},
    world::{World, now, pause, spawn, world},
};
use crate::{
    intake,
    intake::{Arrival, Outcome},
    model::{Decision, Receipt, Tenant},
    ops::notifications::actions::{Commit, Rollback},
    providers::Reply,
};

pub fn write(world: &mut World) -> Letter {
    let mut letter = Letter { is_jinxed: world.strikes(Fault::Jinx), ..Letter::plain(world) };
    letter.json["priority"] = one_of(&mut world.dice, &["high", "normal", "normal", "low"]).into();
    if world.dice.u8(..3) == 0 {
        let vendor = world.dice.usize(..world.scenario.vendors.len());
        letter.keep_to(world, vendor);
    }
    if world.dice.u8(..3) == 0 {
        letter.json["from"] = OWN_SENDER.into();
    }
    match world.dice.u8(..10) {
        0 => letter.send_at = Some(world.clock() + world.millis(0..=6000)),
        1 => {
            letter.expires_at =
                Some(world.clock() + Duration::from_millis(1) + world.millis(0..=6000))
        }
        2 => letter.half = Some(one_of(&mut world.dice, &[Decision::Commit, Decision::Rollback])),
        // After a restore, rivals must be submitted in their first order, which these are not.
        3 => letter.has_rival = !world.judge.will_be_restored,
        _ => {}
    }
    let (json, to) = (&mut letter.json, &letter.to);
    (json["send_at"], json["expires_at"]) = (json!(letter.send_at), json!(letter.expires_at));
    json["prepare"] = letter.half.is_some().into();
    if letter.has_rival {
        (json["order"], json["effect"]) = (json!({ "id": to, "version": 1 }), json!("receipt"));
    }
    letter
}

impl Letter {
    /// Each has a recipient of its own, which is also its ID, so that the vendor's record names it.
    pub fn plain(world: &World) -> Self {
        let to = format!("n{:03}", world.judge.letters.len());
        Self { json: json!({ "id": to, "to": to, "body": "Hello" }), to, ..Self::default() }
    }

    pub fn keep_to(&mut self, world: &World, vendor: usize) {
        (self.vendor, self.json["route"]) =
            (Some(vendor), world.scenario.vendors[vendor].name.into());
    }
}

pub fn post(world: &mut World, letter: Letter) {
    let (to, json, half) = (letter.to.clone(), letter.json.clone(), letter.half);
    if letter.has_rival {
        let mut rival = json.clone();
        rival["id"] = format!("{to}~rival").into();
        errand(world, async {
            pause(0..=5000).await;
            submit(rival).await;
        });
    }
    world.judge.letters.insert(to.clone(), letter);
    errand(world, async move {
        submit(json.clone()).await;
        if let Some(decision) = half {
            decide(&to, decision).await;
        }
        while self::world(|world| world.strikes(Fault::Redelivery)) {
            pause(0..=4000).await;
            submit(json.clone()).await;
        }
    });
}

/// The run does not end before it does.
pub fn errand(world: &mut World, work: impl Future<Output = ()> + 'static) {
    world.judge.awaited += 1;
    spawn(async {
        work.await;
        self::world(|world| world.judge.awaited -= 1);
    });
}

pub async fn submit(json: Value) {
    let (id, bytes) = (json["id"].as_str().unwrap(), json.to_string());
    for tries in 0.. {
        let receipt = Receipt {
            source: "orders".parse().unwrap(),
            message_id: None,
            redelivered: tries > 0,
            delivery_count: Some(tries),
            received_at: now(),
        };
        let receipt = world(|world| world.dice.bool()).then_some(receipt);
        let arrival = Arrival { receipt, ..intake::parse(bytes.as_bytes()).into() };
        let outcome = ask(async |it| {
            intake::submit(&it.config, &it.ledger, &Tenant::default(), vec![arrival])
                .await
                .ok()?
                .pop()
        });
        match outcome.await.flatten() {
            Some(Outcome::New(_) | Outcome::Duplicate(..)) => break,
            // A bad deploy may have left its vendor out.
            Some(Outcome::Rejected(why)) if why.field.as_deref() != Some("route") => {
                return world(|world| world.fail(id, format_args!("{id} was rejected: {why}")));
            }
            _ => pause(50..=1000).await,
        }
    }
    world(|world| world.was_accepted(id));
}

/// It says so once at most, and leaves the rest to the check-back.
async fn decide(id: &str, decision: Decision) {
    pause(0..=3000).await;
    world(|world| {
        world.say(format_args!("{id}: its producer decides on {decision:?}"));
        world.judge.letter(id).is_decided = true;
    });
    match decision {
        _ if world(|world| world.dice.bool()) => {}
        Decision::Commit => drop(act::<Commit>(json!({ "id": id })).await),
        Decision::Rollback => drop(act::<Rollback>(json!({ "id": id })).await),
    }
}

pub fn answer(world: &mut World, question: &Value) -> Reply {
    let letter = world.judge.letter(question["id"].as_str().unwrap());
    match letter.half.filter(|_| letter.is_decided) {
        Some(Decision::Commit) => reply(200, "COMMIT"),
        Some(Decision::Rollback) => reply(200, "ROLLBACK"),
        None => reply(200, "UNKNOWN"),
    }
}
