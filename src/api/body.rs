//! Reads a request's body, within limits of size, time and memory.

use std::{ops::Deref, time::Duration};

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout, timeout_at},
};

use super::Problem;
use crate::{formats::json, intake::Rejection};

pub const SILENCE_LIMIT: Duration = Duration::from_secs(30);
/// In bytes a second, once the first `SILENCE_LIMIT` is used up.
const SLOWEST: f64 = 4096.0;
/// This much of a body needs no room. The limit on connections bounds it.
const FREE: usize = 64 << 10;
const ROOM_PATIENCE: Duration = Duration::from_secs(10);

pub static API: Room = Room::of(64 << 20);
/// Anyone can fill this one, so it is apart.
pub static CALLBACKS: Room = Room::of(16 << 20);

/// The memory that bodies share until they are answered.
pub struct Room {
    bytes: usize,
    /// Taken as the text arrives and never waited for, so that no two bodies wait for each other.
    text: Semaphore,
    /// Taken once it has all arrived, so that no slow client holds any.
    parsed: Semaphore,
}

pub struct Held {
    bytes: Vec<u8>,
    shares: Vec<SemaphorePermit<'static>>,
}

impl Room {
    const fn of(bytes: usize) -> Self {
        Self { bytes, text: Semaphore::const_new(bytes), parsed: Semaphore::const_new(bytes) }
    }

    fn permits(&self, bytes: usize) -> u32 {
        bytes.min(self.bytes).try_into().unwrap_or(u32::MAX)
    }
}

impl Deref for Held {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read(
    body: Body,
    limit: usize,
    what: &str,
    room: &'static Room,
) -> Result<Held, Problem> {
    let full = || {
        let why = "too many large requests are under way; nothing was done, so send it again";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, why)
    };
    let (mut held, mut chunks) =
        (Held { bytes: Vec::new(), shares: Vec::new() }, Chunks::of(body, limit, what)?);
    while let Some(chunk) = chunks.next().await? {
        held.bytes.extend_from_slice(&chunk);
        while held.bytes.len() > FREE * (held.shares.len() + 1) {
            held.shares.push(room.text.try_acquire_many(room.permits(FREE)).map_err(|_| full())?);
        }
    }
    // What is past the limit on values is refused without being parsed.
    let weight = json::weight(&held);
    if weight > FREE && json::count_values(&held) <= json::VALUE_LIMIT {
        let share = timeout(ROOM_PATIENCE, room.parsed.acquire_many(room.permits(weight))).await;
        held.shares.extend(share.map_err(|_| full())?);
    }
    Ok(held)
}

pub async fn copy(
    body: Body,
    limit: usize,
    what: &str,
    into: &mut (impl AsyncWrite + Unpin),
) -> Result<(), Problem> {
    let mut chunks = Chunks::of(body, limit, what)?;
    while let Some(chunk) = chunks.next().await? {
        into.write_all(&chunk).await?;
    }
    Ok(into.flush().await?)
}

struct Chunks<'a> {
    stream: axum::body::BodyDataStream,
    what: &'a str,
    /// The declared length, or else the limit.
    most: usize,
    received: usize,
    /// How long the next chunk may take.
    patience: Duration,
}

impl<'a> Chunks<'a> {
    /// Refuses on the declared length where there is one, before a byte is read.
    fn of(body: Body, limit: usize, what: &'a str) -> Result<Self, Problem> {
        let most = match body.size_hint().exact().map(usize::try_from) {
            None => limit,
            Some(Ok(declared)) if declared <= limit => declared,
            Some(_) => return Err(too_large(what, limit)),
        };
        Ok(Self {
            stream: body.into_data_stream(),
            what,
            most,
            received: 0,
            patience: SILENCE_LIMIT,
        })
    }

    async fn next(&mut self) -> Result<Option<axum::body::Bytes>, Problem> {
        let stalled = |_| {
            Problem::new(StatusCode::REQUEST_TIMEOUT, "the request's body stalled; send it again")
        };
        let cut = |_| Rejection::malformed("the request's body was cut short; send it again");
        let deadline = Instant::now() + self.patience;
        let chunk = timeout_at(deadline, self.stream.next()).await.map_err(stalled)?;
        let Some(chunk) = chunk.transpose().map_err(cut)? else { return Ok(None) };
        self.received += chunk.len();
        if self.received > self.most {
            return Err(too_large(self.what, self.most));
        }
        let earned = Duration::from_secs_f64(chunk.len() as f64 / SLOWEST);
        self.patience = SILENCE_LIMIT.min(deadline - Instant::now() + earned);
        Ok(Some(chunk))
    }
}

fn too_large(what: &str, limit: usize) -> Problem {
    Problem::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("{what} may be {} MiB at most", limit >> 20),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_large_or_intricate_body_needs_room_and_a_small_one_never_does() {
        static ROOM: Room = Room::of(1 << 20);
        let status = async |text: String| {
            read(text.into(), 1 << 20, "it", &ROOM)
                .await
                .map(drop)
                .map_err(|problem| problem.status)
        };
        let first = read("x".repeat(1 << 20).into(), 1 << 20, "it", &ROOM).await;

        assert_eq!(status("x".repeat(100_000)).await, Err(503));
        assert_eq!(status("0,".repeat(1000)).await, Err(503));
        assert_eq!(status("x".repeat(2000)).await, Ok(()));
        drop(first);
        assert_eq!(status("x".repeat(100_000)).await, Ok(()));
    }
}
