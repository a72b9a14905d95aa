//! A simulated vendor. It behaves as badly as it can without breaking the assumptions that the
//! promises rest on.

use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use serde_json::{Value, json};

use super::{
    faults::Fault,
    pid::Pid,
    process::ask,
    scenario::{MISTYPED_SENDER, OWN_SENDER, one_of},
    vendor_state::{Account, ListedRecord},
    world::{World, pause, spawn, world},
};
use crate::{
    model::RetryAfter,
    providers::{CallbackRequest, HttpReply},
};

/// Who makes a request, as told by its host and its Authorization header.
#[derive(Clone, Copy)]
pub struct Caller {
    pub process: Pid,
    pub vendor: usize,
    account: u32,
    is_authentic: bool,
    has_mistyped_sender: bool,
}

/// The body of a request to send.
pub struct SendRequest {
    pub id: String,
    pub to: String,
    from: String,
    reference: String,
    pub has_key: bool,
}

impl Caller {
    pub fn of(world: &World, host: &str, credentials: &str) -> Self {
        let [process, account, password, sender] = credentials.split(' ').collect::<Vec<_>>()[..]
        else {
            panic!("the scenario writes four words")
        };
        Self {
            process: Pid(process.parse().unwrap()),
            vendor: world.scenario.vendors.iter().position(|vendor| vendor.name == host).unwrap(),
            account: account.parse().unwrap(),
            is_authentic: password == "right",
            has_mistyped_sender: sender == MISTYPED_SENDER,
        }
    }
}

impl SendRequest {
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

pub fn reply(status: u16, body: impl ToString) -> HttpReply {
    HttpReply::new(status, body.to_string())
}

impl World {
    /// Tells the judge that a call was made, and returns whether the vendor refuses the connection.
    pub fn refuses_connection(&mut self, caller: Caller, send: &SendRequest) -> bool {
        let name = self.scenario.vendors[caller.vendor].name;
        self.log(format_args!("{}: {} calls {name}", send.id, caller.process));
        self.call_was_made(send);
        self.sender_was_used(&send.id, send.from == MISTYPED_SENDER, caller.has_mistyped_sender);
        if self.happens(Fault::Outage) {
            let time = self.millis(100..=6000);
            self.log(format_args!("{name} is down for {time:?}"));
            self.vendors[caller.vendor].down_until = Some(self.now() + time);
        }
        self.is_down(caller) && self.rng.bool()
    }

    pub fn answer_send(&mut self, caller: Caller, send: &SendRequest) -> HttpReply {
        let features = self.scenario.vendors[caller.vendor].clone();
        let now = self.now();
        let id = &send.id;
        let name = features.name;
        if let Some(reply) = self.refuse_caller(caller) {
            self.log(format_args!("{id}: {name} answers {}", reply.status));
            return reply;
        }
        if self.refuses_sender(caller, &send.from) {
            self.log(format_args!("{id}: {name} refuses the sender {}", send.from));
            return reply(403, "");
        }
        // A vendor may refuse today a message that it accepted yesterday, as after an opt-out.
        if self.happens(Fault::Refusal) {
            self.log(format_args!("{id}: {name} refuses it"));
            self.vendor_refused(send);
            if features.lookup.is_some_and(|lookup| lookup.lists_refusals) {
                self.list_record(
                    caller,
                    json!({ "reference": send.reference, "status": "rejected" }),
                );
            }
            return reply(422, json!({ "error": "invalid" }));
        }
        let window =
            if send.has_key { features.key_window.map(Duration::from_millis) } else { None };
        let known = self.account(caller).keys.get(&send.reference).cloned();
        if window.is_some()
            && let Some((expiry, first)) = known
            && now < expiry
        {
            self.log(format_args!("{id}: {name} knows the key"));
            return reply(200, json!({ "id": first }));
        }

        self.vendors[caller.vendor].messages += 1;
        let message = format!("{name}-{}", self.vendors[caller.vendor].messages);
        self.log(format_args!("{id}: {name} DELIVERS it as {message}"));
        self.vendor_delivered(send);
        if let Some(window) = window {
            self.account(caller)
                .keys
                .insert(send.reference.clone(), (now + window, message.clone()));
        }
        let record = json!({ "id": message, "reference": send.reference, "status": "sent" });
        if features.calls_back {
            self.plan_callbacks(name, id, &record);
        }
        self.list_record(caller, record);
        reply(200, json!({ "id": message }))
    }

    pub fn answer_lookup(&mut self, caller: Caller, reference: &str) -> HttpReply {
        if let Some(reply) = self.refuse_caller(caller) {
            return reply;
        }
        if self.happens(Fault::LookupBroken) {
            let odd = json!({ "messages": [{ "reference": reference, "status": "archived" }] });
            let none = json!({ "messages": [] });
            let replies =
                [(404, &none), (500, &none), (206, &none), (200, &json!({})), (200, &odd)];
            let (status, body) = one_of(&mut self.rng, &replies);
            return reply(status, body);
        }
        let now = self.now();
        let shown = self
            .account(caller)
            .listed
            .iter()
            .filter(|listed| listed.from <= now && now < listed.until);
        let found =
            shown.map(|listed| &listed.record).filter(|record| record["reference"] == reference);
        reply(200, json!({ "messages": found.collect::<Vec<_>>() }))
    }

    fn refuses_sender(&mut self, caller: Caller, sender: &str) -> bool {
        if sender != OWN_SENDER {
            return sender == MISTYPED_SENDER;
        }
        if self.happens(Fault::GroupRefusal) {
            let until = self.now() + self.millis(100..=6000);
            self.vendors[caller.vendor].refuses_own_sender_until = Some(until);
        }
        self.vendors[caller.vendor].refuses_own_sender_until > Some(self.now())
    }

    fn is_down(&self, caller: Caller) -> bool {
        self.vendors[caller.vendor].down_until > Some(self.now())
    }

    /// The reply, if the vendor is down, or refuses the credentials, or throttles the caller.
    fn refuse_caller(&mut self, caller: Caller) -> Option<HttpReply> {
        if self.is_down(caller) {
            return Some(reply(503, ""));
        }
        if !caller.is_authentic {
            return Some(reply(401, ""));
        }
        let retry_after =
            if self.rng.bool() { Some(RetryAfter::Delay(self.millis(0..=7000))) } else { None };
        if self.happens(Fault::Throttling) {
            return Some(HttpReply { retry_after, ..reply(429, "") });
        }
        None
    }

    fn account(&mut self, caller: Caller) -> &mut Account {
        self.vendors[caller.vendor].accounts.entry(caller.account).or_default()
    }

    /// Adds a record to the lookup. Records appear in the order in which they were accepted, and
    /// within `settle_unwitnessed` of the call's deadline.
    fn list_record(&mut self, caller: Caller, record: Value) {
        let features = self.scenario.vendors[caller.vendor].clone();
        let now = self.now();
        let Some(lookup) = features.lookup else { return };
        let longest = if self.happens(Fault::LookupLag) {
            lookup.settle_unwitnessed - features.settle
        } else {
            0
        };
        let due = now + self.millis(0..=longest);
        let listed = &mut self.account(caller).listed;
        let from = listed.last().map_or(due, |earlier| earlier.from.max(due));
        listed.push(ListedRecord {
            record,
            from,
            until: now + Duration::from_millis(lookup.retention),
        });
    }

    fn plan_callbacks(&mut self, vendor: &'static str, id: &str, record: &Value) {
        for status in ["sent", "delivered"] {
            let mut callback = record.clone();
            callback["status"] = status.into();
            if self.rng.u8(..4) == 0 {
                callback["reference"] = Value::Null;
            }
            let times = 1 + usize::from(self.happens(Fault::CallbackRepeated));
            if self.happens(Fault::CallbackLost) {
                continue;
            }
            for _ in 0..times {
                let latest = if self.happens(Fault::CallbackLate) { 8000 } else { 30 };
                self.truth.awaited += 1;
                spawn(call_back(vendor, id.to_owned(), callback.clone(), latest));
            }
        }
    }
}

async fn call_back(vendor: &'static str, id: String, callback: Value, latest: u64) {
    let token = HeaderValue::from_static("Bearer callback-token");
    let headers = HeaderMap::from_iter([(AUTHORIZATION, token)]);
    let body = callback.to_string();
    let request = &CallbackRequest { headers: &headers, query: None, body: body.as_bytes() };
    pause(0..=latest).await;
    let post = || {
        ask(async |gateway| {
            let config = gateway.config();
            let vendor = config.vendors.get(&vendor.parse().unwrap())?;
            gateway.receive_callback(vendor, request).await.ok()
        })
    };
    while post().await.flatten().is_none() {
        pause(200..=2000).await;
    }
    world(|world| {
        world.log(format_args!("{id}: {vendor}'s callback was taken: {body}"));
        world.callback_was_taken(&id, !callback["reference"].is_null());
    });
}
