//! The vendor's decisions: what it delivers, and what it says.

use std::{
    collections::{HashMap, VecDeque},
    time::{Instant, SystemTime},
};

use serde_json::{Map, Value, json};
use wiremock::{Request, ResponseTemplate};

use crate::{Behaviour, Delivered, Faults, Received, Record, Wire, faults::Fault};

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
    pub scripts: HashMap<String, VecDeque<Act>>,
    lookup: Lookup,
    /// How many deliveries there were when the lookup was last set.
    stalled_at: usize,
    /// For each delivery, when the lookup first shows it. It never shows one before an earlier one.
    visible_at: Vec<Instant>,
    calls: HashMap<String, u32>,
    deliveries: HashMap<String, Vec<usize>>,
    /// The request that first used each key, and its delivery.
    keys: HashMap<Vec<u8>, (Vec<u8>, usize)>,
}

impl Vendor {
    pub fn new(behaviour: Behaviour) -> Self {
        Self {
            behaviour,
            record: Record::default(),
            received: Vec::new(),
            scripts: HashMap::new(),
            lookup: Lookup::Working,
            stalled_at: 0,
            visible_at: Vec::new(),
            calls: HashMap::new(),
            deliveries: HashMap::new(),
            keys: HashMap::new(),
        }
    }

    pub fn set_lookup(&mut self, lookup: Lookup) {
        (self.lookup, self.stalled_at) = (lookup, self.record.delivered.len());
    }

    pub fn answer(&mut self, request: &Request) -> ResponseTemplate {
        match (request.method.as_str(), request.url.path()) {
            ("POST" | "PUT" | "GET", "/send") => self.send(request),
            ("GET", "/messages") if self.behaviour.lookup => self.look_up(request),
            ("GET", "/record") => ResponseTemplate::new(200).set_body_json(&self.record),
            ("PUT", "/faults") => match request.body_json::<Faults>().map(Faults::check) {
                Ok(Ok(faults)) => {
                    self.behaviour.faults = faults;
                    ResponseTemplate::new(200).set_body_json(faults)
                }
                Ok(Err(why)) => error(400, why),
                Err(why) => error(400, &why.to_string()),
            },
            _ => error(404, "no_such_route"),
        }
    }

    fn send(&mut self, request: &Request) -> ResponseTemplate {
        let message = read(request);
        self.record.calls += 1;
        self.received.push(received(request, &message.to));
        if message.to.is_empty() {
            return error(400, "missing_to");
        }
        let scripted = self.scripts.get_mut(&message.to).and_then(VecDeque::pop_front);
        let Act { delivers, reply, wire } = scripted.unwrap_or_else(|| self.draw(&message));
        let usual = delivers.then(|| self.accept(request, message));
        let reply = reply.or(usual).unwrap_or_else(|| error(500, "internal"));
        match wire {
            Some(wire) => wire.mark(reply),
            None => reply,
        }
    }

    fn draw(&mut self, message: &Delivered) -> Act {
        let identity = format!("{} {}", message.reference, message.to);
        if self.behaviour.dice(&identity).f64() < self.behaviour.faults.refuse {
            self.record.refused.insert(message.reference.clone());
            return Act::answer(error(422, "invalid_recipient"));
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
            Some(Fault::Throttle) => {
                Act::answer(error(429, "slow_down").insert_header("retry-after", "1"))
            }
        }
    }

    fn accept(&mut self, request: &Request, message: Delivered) -> ResponseTemplate {
        let key = request.headers.get("idempotency-key").filter(|_| self.behaviour.key);
        let index = match key.and_then(|key| self.keys.get(key.as_bytes())) {
            Some((first, _)) if *first != request.body => return error(409, "key_reused"),
            Some((_, index)) => *index,
            None => self.deliver(message),
        };
        if let Some(key) = key {
            self.keys.insert(key.as_bytes().to_vec(), (request.body.clone(), index));
        }
        ResponseTemplate::new(200)
            .set_body_json(json!({ "id": self.record.delivered[index].id, "status": "accepted" }))
    }

    fn deliver(&mut self, message: Delivered) -> usize {
        let index = self.record.delivered.len();
        let lags = self.behaviour.dice(("lag", &message.reference)).f64()
            < self.behaviour.faults.lookup_lag;
        let due = Instant::now() + self.behaviour.lag * u32::from(lags);
        self.visible_at.push(self.visible_at.last().map_or(due, |&earlier| earlier.max(due)));
        let under_reference = self.deliveries.entry(message.reference.clone()).or_default();
        self.record.duplicates +=
            u64::from(!under_reference.is_empty() && !message.reference.is_empty());
        under_reference.push(index);
        self.record.delivered.push(Delivered { id: format!("msg-{}", index + 1), ..message });
        index
    }

    fn look_up(&mut self, request: &Request) -> ResponseTemplate {
        self.record.lookups += 1;
        let shown = match &self.lookup {
            Lookup::Answering(reply) => return ResponseTemplate::clone(reply),
            Lookup::Stalled => self.stalled_at,
            Lookup::Working => {
                self.visible_at.partition_point(|&visible| visible <= Instant::now())
            }
        };
        let Some((_, reference)) = request.url.query_pairs().find(|(name, _)| name == "reference")
        else {
            return error(400, "missing_reference");
        };
        let indexes =
            self.deliveries.get(&*reference).into_iter().flatten().filter(|&&index| index < shown);
        let messages = indexes.map(|&index| {
            let Delivered { id, reference, to, .. } = &self.record.delivered[index];
            json!({ "id": id, "reference": reference, "to": to, "status": "delivered" })
        });
        ResponseTemplate::new(200)
            .set_body_json(json!({ "messages": messages.collect::<Vec<_>>() }))
    }
}

/// The message in a JSON body, a form, or the query. It has no ID yet.
fn read(request: &Request) -> Delivered {
    let fields = request.body_json::<Map<String, Value>>().unwrap_or_else(|_| {
        let pairs = form_urlencoded::parse(&request.body).chain(request.url.query_pairs());
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    });
    let text = |name| fields.get(name).and_then(Value::as_str).map(str::to_owned);
    let key = request.headers.get("idempotency-key").and_then(|key| key.to_str().ok());
    Delivered {
        id: String::new(),
        reference: text("reference").or(key.map(str::to_owned)).unwrap_or_default(),
        to: text("to").unwrap_or_default(),
        body: text("body").or_else(|| text("text")).unwrap_or_default(),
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
    ResponseTemplate::new(status).set_body_json(json!({ "error": code }))
}
