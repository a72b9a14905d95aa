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

use super::problem::Problem;
use crate::{formats::json, intake::Rejection};

/// How long a client may send nothing of a body, or read nothing of a response.
pub const MAX_SILENCE: Duration = Duration::from_secs(30);
/// A client that sends a body more slowly than this uses up its `MAX_SILENCE`, and is cut off.
const MIN_BYTES_PER_SECOND: f64 = 4096.0;
/// This much of each body takes nothing from the budget. The limit on connections bounds the total.
const FREE_BYTES: usize = 64 << 10;
const MAX_BUDGET_WAIT: Duration = Duration::from_secs(10);
/// The budget for parsed bodies is smaller than the one for raw text, because a parsed message is
/// copied several times on its way to the database.
const MAX_PARSED_BYTES: usize = 16 << 20;

pub static API_BUDGET: MemoryBudget = MemoryBudget::new(64 << 20);
/// Callbacks are read before they are authenticated, so anyone can use up their budget. That must
/// not stop the API.
pub static CALLBACK_BUDGET: MemoryBudget = MemoryBudget::new(16 << 20);
/// The same holds for the console's forms from someone who is not signed in.
pub static SIGN_IN_BUDGET: MemoryBudget = MemoryBudget::new(16 << 20);

/// The memory that request bodies share. A body keeps its part until the request is answered.
pub struct MemoryBudget {
    parsed_bytes: usize,
    /// For the raw text, as it arrives. A body never waits for these permits, because two half-read
    /// bodies could then wait for each other.
    text: Semaphore,
    /// For the parsed JSON. These permits are taken only once the whole body has arrived, so that a
    /// slow client holds none.
    parsed: Semaphore,
}

/// A whole body, with its part of the memory budget.
pub struct BufferedBody {
    bytes: Vec<u8>,
    permits: Vec<SemaphorePermit<'static>>,
}

impl MemoryBudget {
    const fn new(bytes: usize) -> Self {
        let parsed_bytes = if bytes < MAX_PARSED_BYTES { bytes } else { MAX_PARSED_BYTES };
        let parsed = Semaphore::const_new(parsed_bytes);
        Self { parsed_bytes, text: Semaphore::const_new(bytes), parsed }
    }

    /// Never more than the whole budget, so that even the largest body can be read.
    fn permits_for(&self, bytes: usize) -> u32 {
        bytes.min(self.parsed_bytes).try_into().unwrap_or(u32::MAX)
    }
}

impl Deref for BufferedBody {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Reads a body of at most `limit` bytes into memory. `what` names it in errors, as in "a batch".
pub async fn read(
    body: Body,
    limit: usize,
    what: &str,
    budget: &'static MemoryBudget,
) -> Result<BufferedBody, Problem> {
    let out_of_budget = || {
        let why = "too many large requests are under way; nothing was done, so send it again";
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, why)
    };
    let mut buffered = BufferedBody { bytes: Vec::new(), permits: Vec::new() };
    let mut chunks = ChunkReader::new(body, limit, what)?;
    while let Some(chunk) = chunks.next().await? {
        buffered.bytes.extend_from_slice(&chunk);
        while buffered.bytes.len() > FREE_BYTES * (buffered.permits.len() + 1) {
            let permit = budget.text.try_acquire_many(budget.permits_for(FREE_BYTES));
            buffered.permits.push(permit.map_err(|_| out_of_budget())?);
        }
    }
    // A body with too many values needs no budget for parsing, because it will be refused unparsed.
    let weight = json::weight(&buffered);
    if weight > FREE_BYTES && json::count_values(&buffered) <= json::VALUE_LIMIT {
        let permit =
            timeout(MAX_BUDGET_WAIT, budget.parsed.acquire_many(budget.permits_for(weight))).await;
        buffered.permits.extend(permit.map_err(|_| out_of_budget())?);
    }
    Ok(buffered)
}

/// Like [`read`], but streams the body into a writer, and so needs no memory budget.
pub async fn copy(
    body: Body,
    limit: usize,
    what: &str,
    into: &mut (impl AsyncWrite + Unpin),
) -> Result<(), Problem> {
    let mut chunks = ChunkReader::new(body, limit, what)?;
    while let Some(chunk) = chunks.next().await? {
        into.write_all(&chunk).await?;
    }
    Ok(into.flush().await?)
}

/// Yields a body's chunks, and fails if the body is too large or too slow.
struct ChunkReader<'a> {
    stream: axum::body::BodyDataStream,
    what: &'a str,
    /// The length that the request declared, or else the limit.
    max_bytes: usize,
    received: usize,
    next_chunk_timeout: Duration,
}

impl<'a> ChunkReader<'a> {
    /// If the request declares a length above the limit, this fails before a byte is read.
    fn new(body: Body, limit: usize, what: &'a str) -> Result<Self, Problem> {
        let max_bytes = match body.size_hint().exact().map(usize::try_from) {
            None => limit,
            Some(Ok(declared)) if declared <= limit => declared,
            Some(_) => return Err(too_large(what, limit)),
        };
        Ok(Self {
            stream: body.into_data_stream(),
            what,
            max_bytes,
            received: 0,
            next_chunk_timeout: MAX_SILENCE,
        })
    }

    async fn next(&mut self) -> Result<Option<axum::body::Bytes>, Problem> {
        let stalled = |_| {
            Problem::new(StatusCode::REQUEST_TIMEOUT, "the request's body stalled; send it again")
        };
        let cut_short = |_| Rejection::malformed("the request's body was cut short; send it again");
        let deadline = Instant::now() + self.next_chunk_timeout;
        let chunk = timeout_at(deadline, self.stream.next()).await.map_err(stalled)?;
        let Some(chunk) = chunk.transpose().map_err(cut_short)? else { return Ok(None) };
        self.received += chunk.len();
        if self.received > self.max_bytes {
            return Err(too_large(self.what, self.max_bytes));
        }
        // Each chunk earns the client some more time, up to `MAX_SILENCE`.
        let earned = Duration::from_secs_f64(chunk.len() as f64 / MIN_BYTES_PER_SECOND);
        self.next_chunk_timeout = MAX_SILENCE.min(deadline - Instant::now() + earned);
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
    async fn a_body_with_many_bytes_or_values_needs_budget_and_a_small_one_never_does() {
        static BUDGET: MemoryBudget = MemoryBudget::new(1 << 20);
        let status = async |text: String| {
            read(text.into(), 1 << 20, "it", &BUDGET)
                .await
                .map(drop)
                .map_err(|problem| problem.status)
        };
        let first = read("x".repeat(1 << 20).into(), 1 << 20, "it", &BUDGET).await;

        assert_eq!(status("x".repeat(100_000)).await, Err(503));
        assert_eq!(status("0,".repeat(1000)).await, Err(503));
        assert_eq!(status("x".repeat(2000)).await, Ok(()));
        drop(first);
        assert_eq!(status("x".repeat(100_000)).await, Ok(()));
    }
}
