//! Reads a request's body, within limits of size and time.

use std::time::Duration;

use axum::{
    body::{Body, HttpBody},
    http::StatusCode,
};
use futures_util::StreamExt;
use tokio::{
    io::{AsyncWrite, AsyncWriteExt},
    time::timeout,
};

use super::Problem;
use crate::intake::Rejection;

const SILENCE_LIMIT: Duration = Duration::from_secs(30);

pub async fn read(body: Body, limit: usize, what: &str) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    copy(body, limit, what, &mut bytes).await.map(|()| bytes)
}

/// Refuses on the declared length where there is one, before a byte is read.
pub async fn copy(
    body: Body,
    limit: usize,
    what: &str,
    into: &mut (impl AsyncWrite + Unpin),
) -> Result<(), Problem> {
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
    let (mut chunks, mut room) = (body.into_data_stream(), limit);
    while let Some(chunk) = timeout(SILENCE_LIMIT, chunks.next()).await.map_err(stalled)? {
        let chunk = chunk
            .map_err(|_| Rejection::malformed("the request's body was cut short; send it again"))?;
        room = room.checked_sub(chunk.len()).ok_or_else(too_large)?;
        into.write_all(&chunk).await?;
    }
    Ok(into.flush().await?)
}
