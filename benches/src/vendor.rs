//! A vendor with a lookup and no idempotency key. Every send request delivers a message.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use axum::body::{Body, to_bytes};
use hyper::{Request, Response, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::{net::TcpSocket, task::JoinHandle};

use crate::until;

#[derive(Clone, Copy)]
pub enum VendorBehaviour {
    Prompt,
    Slow(Duration),
    /// It sends the message, and for this share of them then drops the connection.
    LosesReplies(f64),
    /// It sends the message, and answers 504.
    TimesOut,
}

pub struct Vendor {
    pub address: SocketAddr,
    record: Shared,
    listening: JoinHandle<()>,
}

#[derive(Clone)]
struct Shared(Arc<Mutex<Record>>);

pub struct Record {
    /// When the message with each reference arrived.
    pub arrivals: HashMap<String, Instant>,
    pub duplicates: usize,
    pub first_lookup: Option<Instant>,
    rng: fastrand::Rng,
}

impl Vendor {
    pub fn start(behaviour: VendorBehaviour) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let address = socket.local_addr()?;
        let listener = socket.listen(4096)?;
        let rng = fastrand::Rng::with_seed(1);
        let record = Record { arrivals: HashMap::new(), duplicates: 0, first_lookup: None, rng };
        let record = Shared(Arc::new(Mutex::new(record)));
        let shared = record.clone();
        let listening = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                drop(stream.set_nodelay(true));
                let shared = shared.clone();
                let service = service_fn(move |request| shared.clone().answer(request, behaviour));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(Self { address, record, listening })
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock()
    }

    /// Waits for `count` messages, and forgets them. Returns how many came a second, from the first
    /// to the last.
    pub async fn receive(&self, count: usize) -> Result<f64> {
        until("all have arrived", async || Ok(self.record().arrivals.len() >= count)).await?;
        let arrivals = std::mem::take(&mut self.record().arrivals);
        ensure!(arrivals.len() == count && self.record().duplicates == 0, "too many were sent");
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
    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn answer(
        self,
        request: Request<Incoming>,
        behaviour: VendorBehaviour,
    ) -> Result<Response<String>> {
        #[derive(Deserialize)]
        struct Message {
            reference: String,
        }

        if let Some(reference) = request.uri().query() {
            return Ok(Response::new(self.lock().look_up(reference)));
        }
        let body = to_bytes(Body::new(request.into_body()), usize::MAX).await?;
        let Message { reference } = serde_json::from_slice(&body)?;
        let luck = self.lock().send(reference);
        // Most vendors' IDs are random, and random IDs cost the most to index.
        let reply = format!(r#"{{"id":"{:032x}","status":"accepted"}}"#, fastrand::u128(..));
        match behaviour {
            VendorBehaviour::Slow(latency) => tokio::time::sleep(latency).await,
            VendorBehaviour::LosesReplies(share) if luck < share => bail!("the reply is lost"),
            VendorBehaviour::TimesOut => {
                return Ok(Response::builder().status(504).body(String::new())?);
            }
            VendorBehaviour::Prompt | VendorBehaviour::LosesReplies(_) => {}
        }
        Ok(Response::new(reply))
    }
}

impl Record {
    /// Records the message, and returns a random number that decides whether its reply is lost.
    fn send(&mut self, reference: String) -> f64 {
        self.duplicates += usize::from(self.arrivals.insert(reference, Instant::now()).is_some());
        self.rng.f64()
    }

    fn look_up(&mut self, reference: &str) -> String {
        self.first_lookup.get_or_insert_with(Instant::now);
        let found = self.arrivals.get(reference).map_or("", |_| r#"{"status":"accepted"}"#);
        format!(r#"{{"messages":[{found}]}}"#)
    }
}
