//! A vendor that keeps its word as narrowly as the assumptions allow.

use std::{collections::BTreeMap, time::Duration};

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::{
    faults::Fault,
    process::{Pid, ask},
    scenario::one_of,
    world::{World, pause, spawn, world},
};
use crate::{
    model::{RetryAfter, Time},
    providers::{Incoming, Reply},
};

/// The sender that some notifications supply, which a vendor refuses now and then.
pub const OWN_SENDER: &str = "news";
/// The sender of a bad config, which every vendor refuses.
pub const MISTYPED_SENDER: &str = "shpo";

#[derive(Default)]
pub struct Vendor {
    /// Each has its own keys and records.
    accounts: BTreeMap<u32, Account>,
    down_until: Option<Time>,
    refuses_own_sender_until: Option<Time>,
    messages: u32,
}

#[derive(Default)]
struct Account {
    /// When each key expires, and the message that it stands for.
    keys: BTreeMap<String, (Time, String)>,
    listed: Vec<Listed>,
}

struct Listed {
    record: Value,
    from: Time,
    until: Time,
}

#[derive(Clone, Copy)]
pub struct Caller {
    pub process: Pid,
    pub vendor: usize,
    account: u32,
    is_authentic: bool,
    has_mistyped_sender: bool,
}

/// A send request.
pub struct Posted {
    pub id: String,
    pub to: String,
    from: String,
    reference: String,
    has_key: bool,
}

impl Caller {
    pub fn of(world: &World, host: &str, credentials: &str) -> Self {
        let [process, account, password, sender] = credentials.split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("the scenario writes four words")
        };
        Self {
            process: Pid(process.parse().unwrap()),
            vendor: world.scenario.vendors.iter().position(|it| it.name == host).unwrap(),
            account: account.parse().unwrap(),
            is_authentic: password == "right",
            has_mistyped_sender: sender == MISTYPED_SENDER,
        }
    }
}

impl Posted {
    pub fn new(body: &Value, has_key: bool) -> Self {
        let text = |name: &str| body[name].as_str().unwrap().to_owned();
        Self {
            id: text("id"),
            to: text("to"),
            from: text("from"),
            reference: text("reference"),
            has_key,
        }
    }
}

pub fn reply(status: u16, body: impl ToString) -> Reply {
    Reply { status, retry_after: None, body: body.to_string().into() }
}

impl World {
    /// Returns whether the vendor refuses the connection.
    pub fn call_leaves(&mut self, caller: Caller, posted: &Posted) -> bool {
        let name = self.scenario.vendors[caller.vendor].name;
        self.say(format_args!("{}: {} calls {name}", posted.id, caller.process));
        self.call_was_made(posted);
        self.sender_was_used(
            &posted.id,
            posted.from == MISTYPED_SENDER,
            caller.has_mistyped_sender,
        );
        if self.strikes(Fault::Outage) {
            let time = self.millis(100..=6000);
            self.say(format_args!("{name} is down for {time:?}"));
            self.vendors[caller.vendor].down_until = Some(self.now() + time);
        }
        self.is_down(caller) && self.dice.bool()
    }

    pub fn take(&mut self, caller: Caller, posted: &Posted) -> Reply {
        let (offer, now) = (self.scenario.vendors[caller.vendor].clone(), self.now());
        let (id, name) = (&posted.id, offer.name);
        if let Some(reply) = self.turn_away(caller) {
            self.say(format_args!("{id}: {name} answers {}", reply.status));
            return reply;
        }
        if self.refuses_sender(caller, &posted.from) {
            self.say(format_args!("{id}: {name} refuses the sender {}", posted.from));
            return reply(403, "");
        }
        // It may refuse today what it took yesterday, as after an opt-out.
        if self.strikes(Fault::Refusal) {
            self.say(format_args!("{id}: {name} refuses it"));
            self.vendor_refused(posted);
            if offer.lookup.is_some_and(|lookup| lookup.lists_refusals) {
                self.list(caller, json!({ "reference": posted.reference, "status": "rejected" }));
            }
            return reply(422, json!({ "error": "invalid" }));
        }
        let window = offer.key_window.filter(|_| posted.has_key).map(Duration::from_millis);
        let known = self.account(caller).keys.get(&posted.reference).cloned();
        if let Some((_, first)) = known.filter(|(expiry, _)| window.is_some() && now < *expiry) {
            self.say(format_args!("{id}: {name} knows the key"));
            return reply(200, json!({ "id": first }));
        }

        self.vendors[caller.vendor].messages += 1;
        let message = format!("{name}-{}", self.vendors[caller.vendor].messages);
        self.say(format_args!("{id}: {name} DELIVERS it as {message}"));
        self.vendor_delivered(posted);
        let key = window.map(|window| (posted.reference.clone(), (now + window, message.clone())));
        self.account(caller).keys.extend(key);
        let record = json!({ "id": message, "reference": posted.reference, "status": "sent" });
        if offer.calls_back {
            self.plan_callbacks(name, id, &record);
        }
        self.list(caller, record);
        reply(200, json!({ "id": message }))
    }

    pub fn look_up(&mut self, caller: Caller, reference: &str) -> Reply {
        if let Some(reply) = self.turn_away(caller) {
            return reply;
        }
        if self.strikes(Fault::LookupBroken) {
            let odd = json!({ "messages": [{ "reference": reference, "status": "archived" }] });
            let none = json!({ "messages": [] });
            let replies =
                [(404, &none), (500, &none), (206, &none), (200, &json!({})), (200, &odd)];
            let (status, body) = one_of(&mut self.dice, &replies);
            return reply(status, body);
        }
        let now = self.now();
        let shown =
            self.account(caller).listed.iter().filter(|it| it.from <= now && now < it.until);
        let found = shown.map(|it| &it.record).filter(|it| it["reference"] == reference);
        reply(200, json!({ "messages": found.collect::<Vec<_>>() }))
    }

    fn refuses_sender(&mut self, caller: Caller, sender: &str) -> bool {
        if sender != OWN_SENDER {
            return sender == MISTYPED_SENDER;
        }
        if self.strikes(Fault::GroupRefusal) {
            let until = self.now() + self.millis(100..=6000);
            self.vendors[caller.vendor].refuses_own_sender_until = Some(until);
        }
        self.vendors[caller.vendor].refuses_own_sender_until > Some(self.now())
    }

    fn is_down(&self, caller: Caller) -> bool {
        self.vendors[caller.vendor].down_until > Some(self.now())
    }

    fn turn_away(&mut self, caller: Caller) -> Option<Reply> {
        if self.is_down(caller) {
            return Some(reply(503, ""));
        }
        if !caller.is_authentic {
            return Some(reply(401, ""));
        }
        let wait = self.dice.bool().then(|| RetryAfter::Delay(self.millis(0..=7000)));
        self.strikes(Fault::Throttling).then(|| Reply { retry_after: wait, ..reply(429, "") })
    }

    fn account(&mut self, caller: Caller) -> &mut Account {
        self.vendors[caller.vendor].accounts.entry(caller.account).or_default()
    }

    /// In the order accepted, and within `settle_unwitnessed` of the call's deadline.
    fn list(&mut self, caller: Caller, record: Value) {
        let (offer, now) = (self.scenario.vendors[caller.vendor].clone(), self.now());
        let Some(lookup) = offer.lookup else { return };
        let longest = if self.strikes(Fault::LookupLag) {
            lookup.settle_unwitnessed - offer.settle
        } else {
            0
        };
        let due = now + self.millis(0..=longest);
        let listed = &mut self.account(caller).listed;
        let from = listed.last().map_or(due, |earlier| earlier.from.max(due));
        listed.push(Listed { record, from, until: now + Duration::from_millis(lookup.retention) });
    }

    fn plan_callbacks(&mut self, vendor: &'static str, id: &str, record: &Value) {
        for status in ["sent", "delivered"] {
            let mut callback = record.clone();
            callback["status"] = status.into();
            if self.dice.u8(..4) == 0 {
                callback["reference"] = Value::Null;
            }
            let times = 1 + usize::from(self.strikes(Fault::CallbackRepeated));
            for _ in 0..if self.strikes(Fault::CallbackLost) { 0 } else { times } {
                let latest = if self.strikes(Fault::CallbackLate) { 8000 } else { 30 };
                self.judge.awaited += 1;
                spawn(call_back(vendor, id.to_owned(), callback.clone(), latest));
            }
        }
    }
}

async fn call_back(vendor: &'static str, id: String, callback: Value, latest: u64) {
    let token = HeaderValue::from_static("Bearer callback-token");
    let (headers, body) = (HeaderMap::from_iter([(AUTHORIZATION, token)]), callback.to_string());
    let incoming = &Incoming { headers: &headers, query: None, body: body.as_bytes() };
    pause(0..=latest).await;
    let post = || {
        ask(async |gateway| {
            let config = gateway.config();
            let vendor = config.vendors.get(&vendor.parse().unwrap())?;
            gateway.hear(vendor, incoming).await.ok()
        })
    };
    while post().await.flatten().is_none() {
        pause(200..=2000).await;
    }
    world(|world| {
        world.say(format_args!("{id}: {vendor}'s callback was taken: {body}"));
        world.callback_was_taken(&id, !callback["reference"].is_null());
    });
}
