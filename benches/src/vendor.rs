//! A vendor with a lookup and no idempotency key. Every send is one effect.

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
pub enum Manner {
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
    /// By reference.
    pub arrivals: HashMap<String, Instant>,
    pub duplicates: usize,
    pub first_lookup: Option<Instant>,
    dice: fastrand::Rng,
}

impl Vendor {
    pub fn start(manner: Manner) -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let (address, listener) = (socket.local_addr()?, socket.listen(4096)?);
        let dice = fastrand::Rng::with_seed(1);
        let record = Record { arrivals: HashMap::new(), duplicates: 0, first_lookup: None, dice };
        let record = Shared(Arc::new(Mutex::new(record)));
        let shared = record.clone();
        let listening = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                drop(stream.set_nodelay(true));
                let shared = shared.clone();
                let service = service_fn(move |request| shared.clone().answer(request, manner));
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

    async fn answer(self, request: Request<Incoming>, manner: Manner) -> Result<Response<String>> {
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
        // Most vendors' IDs are random, which is the dearest kind to index.
        let reply = format!(r#"{{"id":"{:032x}","status":"accepted"}}"#, fastrand::u128(..));
        match manner {
            Manner::Slow(latency) => tokio::time::sleep(latency).await,
            Manner::LosesReplies(share) if luck < share => bail!("the reply is lost"),
            Manner::TimesOut => return Ok(Response::builder().status(504).body(String::new())?),
            Manner::Prompt | Manner::LosesReplies(_) => {}
        }
        Ok(Response::new(reply))
    }
}

impl Record {
    /// Returns a throw of the dice.
    fn send(&mut self, reference: String) -> f64 {
        self.duplicates += usize::from(self.arrivals.insert(reference, Instant::now()).is_some());
        self.dice.f64()
    }

    fn look_up(&mut self, reference: &str) -> String {
        self.first_lookup.get_or_insert_with(Instant::now);
        let found = self.arrivals.get(reference).map_or("", |_| r#"{"status":"accepted"}"#);
        format!(r#"{{"messages":[{found}]}}"#)
    }
}
