//! A vendor with a lookup and no idempotency key. Unless it is down, every send request delivers a
//! message.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use axum::body::{Body, to_bytes};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde_json::Value;
use tokio::{net::TcpSocket, task::JoinHandle};

use crate::{smtp, until};

/// If no message comes for this long, those that are still awaited count as missed.
const SILENCE_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub enum VendorBehaviour {
    Prompt,
    Slow(Duration),
    /// It sends the message, and for this share of them then drops the connection.
    LosesReplies(f64),
    /// It sends the message, and answers 504.
    TimesOut,
    /// It is a mail server that accepts every message at once.
    Smtp,
}

pub struct Vendor {
    pub address: SocketAddr,
    pub behaviour: VendorBehaviour,
    record: Shared,
    listening: JoinHandle<()>,
}

#[derive(Clone)]
pub struct Shared(Arc<Mutex<Record>>);

#[derive(Default)]
pub struct Record {
    /// When the message with each reference arrived.
    pub arrivals: HashMap<String, Instant>,
    pub duplicates: usize,
    /// The calls that named each tenant. Only some benchmarks put the tenant in the call.
    pub calls_by_tenant: HashMap<String, usize>,
    /// The size of all the calls' bodies.
    pub bytes: usize,
    /// Counted only for SMTP.
    pub connections: usize,
    pub first_lookup: Option<Instant>,
    /// While this is set, it answers 503 and sends nothing.
    pub is_down: bool,
    rng: fastrand::Rng,
}

#[derive(Deserialize)]
struct Message {
    reference: String,
    tenant: Option<String>,
}

impl Vendor {
    pub fn start(behaviour: VendorBehaviour) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let address = socket.local_addr()?;
        let listener = socket.listen(4096)?;
        let record = Record { rng: fastrand::Rng::with_seed(1), ..Record::default() };
        let record = Shared(Arc::new(Mutex::new(record)));
        let shared = record.clone();
        let listening = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                drop(stream.set_nodelay(true));
                let shared = shared.clone();
                if matches!(behaviour, VendorBehaviour::Smtp) {
                    tokio::spawn(smtp::converse(stream, shared));
                    continue;
                }
                let service = service_fn(move |request| shared.clone().answer(request, behaviour));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { address, behaviour, record, listening })
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock()
    }

    /// When the message arrived, if it has. `record` is the API's JSON for a notification.
    pub fn arrival_of(&self, record: &[u8]) -> Result<Option<Instant>> {
        let record: Value = serde_json::from_slice(record)?;
        let key = record["idempotency_key"].as_str().context("a record has no key")?;
        Ok(self.record().arrivals.get(key).copied())
    }

    pub fn millis_to_call(&self, began: Instant, record: &[u8]) -> Result<f64> {
        let called = self.arrival_of(record)?.context("a message never arrived")?;
        Ok((called - began).as_secs_f64() * 1000.0)
    }

    /// Waits until it has `count` messages or more, counting from the last `receive`.
    pub async fn until_arrived(&self, count: usize) -> Result<()> {
        let mut arrived = 0;
        let mut silent_since = Instant::now();
        until("all have arrived", async || {
            let record = self.record();
            ensure!(record.duplicates == 0, "the vendor got {} messages twice", record.duplicates);
            if record.arrivals.len() > arrived {
                arrived = record.arrivals.len();
                silent_since = Instant::now();
            }
            ensure!(silent_since.elapsed() < SILENCE_LIMIT, "the vendor got {arrived} of {count}");
            Ok(arrived >= count)
        })
        .await
    }

    /// Waits for `count` messages, and forgets them. Returns how many came a second, from the first
    /// to the last.
    pub async fn receive(&self, count: usize) -> Result<f64> {
        self.until_arrived(count).await?;
        let arrivals = std::mem::take(&mut self.record().arrivals);
        ensure!(arrivals.len() == count, "the vendor got {}, and not {count}", arrivals.len());
        let span = arrivals.values().min().zip(arrivals.values().max());
        Ok(span.map_or(0.0, |(first, last)| count as f64 / (*last - *first).as_secs_f64()))
    }
}

impl Drop for Vendor {
    fn drop(&mut self) {
        self.listening.abort();
    }
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        behaviour: VendorBehaviour,
    ) -> Result<Response<String>> {
        if let Some(reference) = request.uri().query() {
            return Ok(Response::new(self.lock().look_up(reference)));
        }
        let body = to_bytes(Body::new(request.into_body()), usize::MAX).await?;
        if self.lock().is_down {
            return Ok(Response::builder().status(503).body(String::new())?);
        }
        let message = serde_json::from_slice(&body)?;
        let luck = self.lock().send(message, body.len());
        // Most vendors' IDs are random, and random IDs cost the most to index.
        let reply = format!(r#"{{"id":"{:032x}","status":"accepted"}}"#, fastrand::u128(..));
        match behaviour {
            VendorBehaviour::Slow(latency) => tokio::time::sleep(latency).await,
            VendorBehaviour::LosesReplies(share) if luck < share => bail!("the reply is lost"),
            VendorBehaviour::TimesOut => {
                return Ok(Response::builder().status(504).body(String::new())?);
            }
            VendorBehaviour::Prompt | VendorBehaviour::LosesReplies(_) | VendorBehaviour::Smtp => {}
        }
        Ok(Response::new(reply))
    }
}

impl Record {
    /// Records the message, and returns a random number that decides whether its reply is lost.
    fn send(&mut self, Message { reference, tenant }: Message, bytes: usize) -> f64 {
        if let Some(tenant) = tenant {
            *self.calls_by_tenant.entry(tenant).or_default() += 1;
        }
        self.add(reference, bytes);
        self.rng.f64()
    }

    pub fn add(&mut self, reference: String, bytes: usize) {
        self.bytes += bytes;
        self.duplicates += usize::from(self.arrivals.insert(reference, Instant::now()).is_some());
    }

    fn look_up(&mut self, reference: &str) -> String {
        self.first_lookup.get_or_insert_with(Instant::now);
        let found = self.arrivals.get(reference).map_or("", |_| r#"{"status":"accepted"}"#);
        format!(r#"{{"messages":[{found}]}}"#)
    }
}
