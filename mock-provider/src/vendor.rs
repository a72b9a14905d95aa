//! Decides what happens to each request: whether the message is delivered, and what the reply is.
//! This part is the same for every dialect.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::{Instant, SystemTime},
};

use serde_json::json;
use wiremock::{Request, ResponseTemplate};

use crate::{
    Behaviour, Delivered, Faults, Post, Received, Record, Refusal, Stage, Wire,
    callback::CallbackSender,
    dialects::{header, reply},
    faults::Fault,
    message_log::{LoggedMessage, MessageLog},
};

/// What the vendor does with one send request.
#[derive(Clone)]
pub struct Act {
    delivers: bool,
    reply: Option<ResponseTemplate>,
    wire: Option<Wire>,
}

impl Act {
    /// Delivers the message, and gives the usual success reply.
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

    /// Gives this reply in place of the usual one.
    #[must_use]
    pub fn saying(self, reply: ResponseTemplate) -> Self {
        Self { reply: Some(reply), ..self }
    }

    /// Adds a fault of the connection, which damages or holds back the reply.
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
    /// Gives this reply to every lookup.
    Answering(Box<ResponseTemplate>),
}

pub(crate) struct Vendor {
    pub behaviour: Behaviour,
    pub record: Record,
    pub received: Vec<Received>,
    pub request_times: Vec<Instant>,
    pub scripts: HashMap<String, VecDeque<Act>>,
    pub callback_sender: Option<CallbackSender>,
    log: MessageLog,
    lookup: Lookup,
    /// How many entries there were when the lookup was last set.
    stalled_at: usize,
    calls: HashMap<String, u32>,
    /// For each idempotency key, the body of its first request and the position of that message.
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
            callback_sender: None,
            log: MessageLog::default(),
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
        self.lookup = lookup;
        self.stalled_at = self.log.entries.len();
    }

    pub fn bounce(&mut self, to: &str) {
        self.bouncing.insert(to.into());
        for index in self.log.positions(to).to_vec() {
            self.log.entries[index].bounced = true;
        }
    }

    pub fn add_stranger(&mut self, to: &str, body: &str) -> String {
        let mut entry = LoggedMessage::new("", to, body);
        entry.message.id = self.next_id();
        let index = self.log.add(entry, Instant::now());
        self.log.entries[index].message.id.clone()
    }

    pub fn callback(
        &self,
        to: &str,
        stage: Stage,
        change: impl FnOnce(&mut Delivered),
    ) -> Option<Post> {
        let mut entry = self.log.entries[*self.log.positions(to).last()?].clone();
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
            _ => {
                let public = self.behaviour.dialect.api().answer_anyone(request);
                public.or_else(|| self.look_up(request)).unwrap_or_else(|| error(404, "not_found"))
            }
        }
    }

    fn send(&mut self, request: &Request) -> ResponseTemplate {
        let api = self.behaviour.dialect.api();
        let entry = api.read(request);
        self.record.calls += 1;
        self.request_times.push(Instant::now());
        self.received.push(received(request, entry.as_ref().map_or("", |entry| &entry.message.to)));
        if !api.is_authentic(request) {
            return api.refusal(Refusal::Credentials);
        }
        let Some(entry) = entry else { return api.refusal(Refusal::Invalid) };
        let key = api.key_header().map(|name| header(request, name));
        let key = key.filter(|key| self.behaviour.key && !key.is_empty());
        if key.is_some_and(|key| self.running.remove(key)) {
            return api.refusal(Refusal::KeyInUse);
        }
        let scripted = self.scripts.get_mut(&entry.message.to).and_then(VecDeque::pop_front);
        let Act { delivers, reply, wire } = scripted.unwrap_or_else(|| self.draw(&entry.message));
        if wire == Some(Wire::Held) && api.refuses_a_key_in_use() {
            self.running.extend(key.map(str::to_owned));
        }
        let usual = delivers.then(|| self.accept(entry, key, &request.body));
        let reply = reply.or(usual).unwrap_or_else(|| error(500, "internal"));
        match wire {
            Some(wire) => wire.mark(reply),
            None => reply,
        }
    }

    /// Chooses what happens to a send request that no script covers.
    fn draw(&mut self, message: &Delivered) -> Act {
        let identity = format!("{} {}", message.reference, message.to);
        let dialect = self.behaviour.dialect;
        if self.behaviour.rng(&identity).f64() < self.behaviour.faults.refuse {
            self.record.refused.insert(message.reference.clone());
            return Act::answer(dialect.refusal(Refusal::Invalid));
        }
        let calls = self.calls.entry(identity.clone()).or_default();
        *calls += 1;
        let mut rng = self.behaviour.rng((identity, *calls));
        match self.behaviour.faults.pick(rng.f64()) {
            None => Act::deliver(),
            Some(Fault::ReplyLost) => {
                self.record.replies_lost.insert(message.reference.clone());
                Act::deliver().over([Wire::Closed, Wire::Reset, Wire::Cut][rng.usize(..3)])
            }
            Some(Fault::RequestLost) => Act::lose_request(),
            Some(Fault::Timeout) => Act::deliver().over(Wire::Held),
            Some(Fault::ServerError) => {
                Act::deliver().saying(error([500, 502, 503, 504][rng.usize(..4)], "internal"))
            }
            Some(Fault::Unavailable) => Act::answer(error(503, "unavailable")),
            Some(Fault::Throttle) => Act::answer(dialect.refusal(Refusal::Throttled)),
        }
    }

    fn accept(
        &mut self,
        mut entry: LoggedMessage,
        key: Option<&str>,
        bytes: &[u8],
    ) -> ResponseTemplate {
        let api = self.behaviour.dialect.api();
        match key.and_then(|key| self.keys.get(key)) {
            Some((first, _)) if first != bytes => return api.refusal(Refusal::KeyReused),
            Some((_, index)) => return api.accepted(&self.log.entries[*index]),
            // At some vendors the sender chooses the ID.
            None if !entry.message.id.is_empty() => {}
            None => entry.message.id = self.next_id(),
        }
        let reply = api.accepted(&entry);
        if api.delivers_to(&entry.message.to) {
            let index = self.deliver(entry);
            self.keys.extend(key.map(|key| (key.to_owned(), (bytes.to_vec(), index))));
        }
        reply
    }

    fn deliver(&mut self, mut entry: LoggedMessage) -> usize {
        entry.bounced = self.bouncing.contains(&entry.message.to);
        let reference = &entry.message.reference;
        let faults = self.behaviour.faults;
        self.record.duplicates += u64::from(!self.log.positions(reference).is_empty());
        self.record.delivered.push(entry.message.clone());
        let mut rng = self.behaviour.rng(("callback", reference));
        if let Some(callback_sender) = &self.callback_sender
            && rng.f64() >= faults.callback_lost
        {
            let last = if entry.bounced { Stage::Bounced } else { Stage::Delivered };
            let posts = [Stage::Sent, last]
                .map(|stage| self.behaviour.dialect.api().callback(&entry, stage));
            posts.iter().flatten().for_each(|post| callback_sender.post_soon(post, &mut rng));
        }
        let lags = self.behaviour.rng(("lag", reference)).f64() < faults.lookup_lag;
        self.log.add(entry, Instant::now() + self.behaviour.lag * u32::from(lags))
    }

    fn next_id(&mut self) -> String {
        self.messages += 1;
        self.behaviour.dialect.api().message_id(self.messages)
    }

    fn look_up(&mut self, request: &Request) -> Option<ResponseTemplate> {
        if !self.behaviour.lookup {
            return None;
        }
        let api = self.behaviour.dialect.api();
        self.log.shown = match self.lookup {
            Lookup::Stalled => self.stalled_at,
            _ => self.log.visible_count(),
        };
        let usual = api.look_up(request, &self.log)?;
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
