//! The vendor's decisions: what it delivers, and what it says.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::{Instant, SystemTime},
};

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use crate::{
    Behaviour, Delivered, Dialect, Faults, Post, Received, Record, Refusal, Stage, Wire,
    callback::Caller,
    dialects::{header, reply},
    faults::Fault,
    shelf::{Entry, Shelf},
};

/// What the vendor does with one send.
#[derive(Clone)]
pub struct Act {
    delivers: bool,
    reply: Option<ResponseTemplate>,
    wire: Option<Wire>,
}

impl Act {
    /// Delivers, and says so.
    pub fn deliver() -> Self {
        Self { delivers: true, reply: None, wire: None }
    }

    /// Delivers nothing, and gives this reply.
    pub fn answer(reply: ResponseTemplate) -> Self {
        Self { delivers: false, reply: Some(reply), wire: None }
    }

    /// Delivers nothing, and hangs up.
    pub fn lose_request() -> Self {
        Self::answer(ResponseTemplate::new(500)).over(Wire::Closed)
    }

    #[must_use]
    pub fn saying(self, reply: ResponseTemplate) -> Self {
        Self { reply: Some(reply), ..self }
    }

    #[must_use]
    pub fn over(self, wire: Wire) -> Self {
        Self { wire: Some(wire), ..self }
    }
}

/// How the lookup behaves.
#[derive(Clone)]
pub enum Lookup {
    Working,
    /// Shows only what was delivered before this was set.
    Stalled,
    /// Gives this reply to every question.
    Answering(Box<ResponseTemplate>),
}

pub(crate) struct Vendor {
    pub behaviour: Behaviour,
    pub record: Record,
    pub received: Vec<Received>,
    pub request_times: Vec<Instant>,
    pub scripts: HashMap<String, VecDeque<Act>>,
    pub caller: Option<Caller>,
    shelf: Shelf,
    lookup: Lookup,
    /// How many entries there were when the lookup was last set.
    stalled_at: usize,
    calls: HashMap<String, u32>,
    /// The request that first used each key, and its entry.
    keys: HashMap<String, (Vec<u8>, usize)>,
    /// The keys whose first request has not been answered.
    running: HashSet<String>,
    bouncing: HashSet<String>,
    messages: usize,
}

impl Vendor {
    pub fn new(behaviour: Behaviour) -> Self {
        Self {
            behaviour,
            record: Record::default(),
            received: Vec::new(),
            request_times: Vec::new(),
            scripts: HashMap::new(),
            caller: None,
            shelf: Shelf::default(),
            lookup: Lookup::Working,
            stalled_at: 0,
            calls: HashMap::new(),
            keys: HashMap::new(),
            running: HashSet::new(),
            bouncing: HashSet::new(),
            messages: 0,
        }
    }

    pub fn set_lookup(&mut self, lookup: Lookup) {
        (self.lookup, self.stalled_at) = (lookup, self.shelf.entries.len());
    }

    pub fn bounce(&mut self, to: &str) {
        self.bouncing.insert(to.into());
        for index in self.shelf.positions(to).to_vec() {
            self.shelf.entries[index].bounced = true;
        }
    }

    pub fn add_stranger(&mut self, to: &str, body: &str) -> String {
        let mut entry = Entry::new("", to, body);
        entry.message.id = self.next_id();
        let index = self.shelf.add(entry, Instant::now());
        self.shelf.entries[index].message.id.clone()
    }

    /// About the latest message to this recipient, after `change`.
    pub fn callback(
        &self,
        to: &str,
        stage: Stage,
        change: impl FnOnce(&mut Delivered),
    ) -> Option<Post> {
        let mut entry = self.shelf.entries[*self.shelf.positions(to).last()?].clone();
        change(&mut entry.message);
        self.behaviour.dialect.api().callback(&entry, stage)
    }

    pub fn answer(&mut self, request: &Request) -> ResponseTemplate {
        match (request.method.as_str(), request.url.path()) {
            ("GET", "/record") => ResponseTemplate::new(200).set_body_json(&self.record),
            ("PUT", "/faults") => match request.body_json::<Faults>().map(Faults::check) {
                Ok(Ok(faults)) => {
                    self.behaviour.faults = faults;
                    ResponseTemplate::new(200).set_body_json(faults)
                }
                Ok(Err(why)) => error(400, why),
                Err(why) => error(400, &why.to_string()),
            },
            _ if self.behaviour.dialect.api().is_send(request) => self.send(request),
            _ => self.look_up(request).unwrap_or_else(|| error(404, "not_found")),
        }
    }

    fn send(&mut self, request: &Request) -> ResponseTemplate {
        let api = self.behaviour.dialect.api();
        let entry = api.read(request);
        self.record.calls += 1;
        self.request_times.push(Instant::now());
        self.received.push(received(request, entry.as_ref().map_or("", |it| &it.message.to)));
        let entry = match entry {
            _ if !api.is_authentic(request) => return api.refusal(Refusal::Credentials),
            None => return api.refusal(Refusal::Invalid),
            Some(entry) => entry,
        };
        let key = api.key_header().map(|name| header(request, name));
        let key = key.filter(|key| self.behaviour.key && !key.is_empty());
        if key.is_some_and(|key| self.running.remove(key)) {
            return api.refusal(Refusal::KeyInUse);
        }
        let scripted = self.scripts.get_mut(&entry.message.to).and_then(VecDeque::pop_front);
        let Act { delivers, reply, wire } = scripted.unwrap_or_else(|| self.draw(&entry.message));
        if wire == Some(Wire::Held) && self.behaviour.dialect == Dialect::Resend {
            self.running.extend(key.map(str::to_owned));
        }
        let usual = delivers.then(|| self.accept(entry, key, &request.body));
        let reply = reply.or(usual).unwrap_or_else(|| error(500, "internal"));
        match wire {
            Some(wire) => wire.mark(reply),
            None => reply,
        }
    }

    fn draw(&mut self, message: &Delivered) -> Act {
        let (identity, dialect) =
            (format!("{} {}", message.reference, message.to), self.behaviour.dialect);
        if self.behaviour.dice(&identity).f64() < self.behaviour.faults.refuse {
            self.record.refused.insert(message.reference.clone());
            return Act::answer(dialect.refusal(Refusal::Invalid));
        }
        let calls = self.calls.entry(identity.clone()).or_default();
        *calls += 1;
        let mut dice = self.behaviour.dice((identity, *calls));
        match self.behaviour.faults.pick(dice.f64()) {
            None => Act::deliver(),
            Some(Fault::ReplyLost) => {
                self.record.replies_lost.insert(message.reference.clone());
                Act::deliver().over([Wire::Closed, Wire::Reset, Wire::Cut][dice.usize(..3)])
            }
            Some(Fault::RequestLost) => Act::lose_request(),
            Some(Fault::Timeout) => Act::deliver().over(Wire::Held),
            Some(Fault::ServerError) => {
                Act::deliver().saying(error([500, 502, 503, 504][dice.usize(..4)], "internal"))
            }
            Some(Fault::Unavailable) => Act::answer(error(503, "unavailable")),
            Some(Fault::Throttle) => Act::answer(dialect.refusal(Refusal::Throttled)),
        }
    }

    fn accept(&mut self, mut entry: Entry, key: Option<&str>, bytes: &[u8]) -> ResponseTemplate {
        let api = self.behaviour.dialect.api();
        match key.and_then(|key| self.keys.get(key)) {
            Some((first, _)) if first != bytes => return api.refusal(Refusal::KeyReused),
            Some((_, index)) => return api.accepted(&self.shelf.entries[*index]),
            None => entry.message.id = self.next_id(),
        }
        let reply = api.accepted(&entry);
        if api.keeps(&entry.message.to) {
            let index = self.deliver(entry);
            self.keys.extend(key.map(|key| (key.to_owned(), (bytes.to_vec(), index))));
        }
        reply
    }

    fn deliver(&mut self, mut entry: Entry) -> usize {
        entry.bounced = self.bouncing.contains(&entry.message.to);
        let (reference, faults) = (&entry.message.reference, self.behaviour.faults);
        self.record.duplicates += u64::from(!self.shelf.positions(reference).is_empty());
        self.record.delivered.push(entry.message.clone());
        let mut dice = self.behaviour.dice(("callback", reference));
        if let Some(caller) = self.caller.as_ref().filter(|_| dice.f64() >= faults.callback_lost) {
            let last = if entry.bounced { Stage::Bounced } else { Stage::Delivered };
            let posts = [Stage::Sent, last]
                .map(|stage| self.behaviour.dialect.api().callback(&entry, stage));
            posts.iter().flatten().for_each(|post| caller.post_soon(post, &mut dice));
        }
        let lags = self.behaviour.dice(("lag", reference)).f64() < faults.lookup_lag;
        self.shelf.add(entry, Instant::now() + self.behaviour.lag * u32::from(lags))
    }

    fn next_id(&mut self) -> String {
        self.messages += 1;
        self.behaviour.dialect.api().message_id(self.messages)
    }

    fn look_up(&mut self, request: &Request) -> Option<ResponseTemplate> {
        let api = Some(self.behaviour.dialect.api()).filter(|_| self.behaviour.lookup)?;
        self.shelf.shown = match self.lookup {
            Lookup::Stalled => self.stalled_at,
            _ => self.shelf.due_by_now(),
        };
        let usual = api.look_up(request, &self.shelf)?;
        self.record.lookups += 1;
        self.request_times.push(Instant::now());
        Some(match &self.lookup {
            Lookup::Answering(reply) => ResponseTemplate::clone(reply),
            _ if self.behaviour.faults.unavailable >= 1.0 => error(503, "unavailable"),
            _ if !api.is_authentic(request) => api.refusal(Refusal::Credentials),
            _ => usual,
        })
    }
}

fn received(request: &Request, to: &str) -> Received {
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let headers =
        request.headers.iter().map(|(name, value)| (name.to_string(), text(value.as_bytes())));
    let query = request.url.query().map(|query| format!("?{query}")).unwrap_or_default();
    Received {
        at: SystemTime::now(),
        to: to.to_owned(),
        target: format!("{}{query}", request.url.path()),
        headers: headers.collect(),
        body: text(&request.body),
    }
}

fn error(status: u16, code: &str) -> ResponseTemplate {
    reply(status, json!({ "error": code }))
}
