//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::time::timeout;

use super::Problem;
use crate::intake::Rejection;

const SILENCE_LIMIT: Duration = Duration::from_secs(30);

/// Refuses on the declared length where there is one, before a byte is read.
pub async fn read(body: Body, limit: usize, what: &str) -> Result<Vec<u8>, Problem> {
    let too_large = || {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("{what} may be {} MiB at most", limit >> 20),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let stalled =
        |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the request's body stalled; send it again");
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    while let Some(chunk) = timeout(SILENCE_LIMIT, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk
            .map_err(|_| Rejection::malformed("the request's body was cut short; send it again"))?;
        if bytes.len() + chunk.len() > limit {
            return Err(too_large());
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(bytes)
}
