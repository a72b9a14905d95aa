//! Reads and writes STOMP 1.2 frames.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use crate::{
    model::SMALL_MESSAGE,
    sources::budget::{BudgetShare, MAX_BATCH_BYTES, Reservation},
};

/// The most bytes that are kept of a frame's headers. A producer's other properties are skipped.
const HEAD_LIMIT: usize = 256 << 10;
const LINE_LIMIT: u64 = 8 << 10;
/// The archive keeps a message that is too large to send, so this is above ActiveMQ's own limit.
const BODY_LIMIT: usize = 128 << 20;

pub struct Frame {
    pub command: String,
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub reservation: Reservation,
}

impl Frame {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Skips heartbeats. It waits for room in the budget before it reads the body.
    pub async fn read(
        stream: &mut (impl AsyncBufRead + Unpin),
        budget: &BudgetShare,
    ) -> anyhow::Result<Self> {
        let mut command = String::new();
        while command.is_empty() {
            command = read_line(stream).await?.unwrap_or_default();
        }
        ensure!(
            command.bytes().all(|byte| byte.is_ascii_uppercase()),
            "the server does not speak STOMP; check the port in `url`"
        );
        let mut headers = BTreeMap::new();
        let mut kept = 0;
        loop {
            let Some(line) = read_line(stream).await? else { continue };
            if line.is_empty() {
                break;
            }
            let Some((name, value)) = line.split_once(':') else { continue };
            kept += line.len() + 64;
            // The first of two headers with one name counts.
            if kept <= HEAD_LIMIT || matches!(name, "content-length" | "ack") {
                headers.entry(unescape(name)).or_insert_with(|| unescape(value));
            }
        }
        let length = headers.get("content-length").and_then(|length| length.parse().ok());
        let (body, reservation) = read_body(stream, length, budget).await?;
        Ok(Self { command, headers, body, reservation })
    }
}

/// `None` if the line is too long. It has then been skipped.
async fn read_line(stream: &mut (impl AsyncBufRead + Unpin)) -> anyhow::Result<Option<String>> {
    let mut line = Vec::new();
    let mut is_whole = true;
    loop {
        ensure!(
            (&mut *stream).take(LINE_LIMIT).read_until(b'\n', &mut line).await? > 0,
            "the broker closed the connection"
        );
        if let Some(text) = line.strip_suffix(b"\n") {
            let text = String::from_utf8_lossy(text.strip_suffix(b"\r").unwrap_or(text));
            return Ok(is_whole.then(|| text.into()));
        }
        is_whole = false;
        line.clear();
    }
}

/// A JMS TextMessage comes with no length, and ends at the first NUL.
async fn read_body(
    stream: &mut (impl AsyncBufRead + Unpin),
    length: Option<usize>,
    budget: &BudgetShare,
) -> anyhow::Result<(Vec<u8>, Reservation)> {
    let too_large = "a message is over 128 MiB; remove it from the queue";
    ensure!(length.unwrap_or(0) <= BODY_LIMIT, too_large);
    let mut room = budget.reserve(length.unwrap_or(SMALL_MESSAGE)).await;
    let mut body = Vec::new();
    match length {
        Some(length) => (&mut *stream).take(length as u64 + 1).read_to_end(&mut body).await?,
        None => (&mut *stream).take(SMALL_MESSAGE as u64).read_until(0, &mut body).await?,
    };
    if length.is_none() && body.last() != Some(&0) {
        drop(room);
        room = budget.reserve(MAX_BATCH_BYTES).await;
        (&mut *stream).take((BODY_LIMIT - body.len()) as u64).read_until(0, &mut body).await?;
    }
    match body.pop() {
        Some(0) if length.is_none_or(|length| length == body.len()) => {}
        _ if body.len() + 1 >= BODY_LIMIT => bail!(too_large),
        _ => bail!("the broker's frame was cut off"),
    }
    body.shrink_to_fit();
    let reservation = budget.charge(body.len());
    drop(room);
    Ok((body, reservation))
}

fn unescape(text: &str) -> String {
    let decode = |piece: &str| piece.replace("\\c", ":").replace("\\n", "\n").replace("\\r", "\r");
    text.split("\\\\").map(decode).collect::<Vec<_>>().join("\\")
}

/// A frame with no body. The values of a CONNECT frame are not escaped.
pub fn encode(command: &str, headers: &[(&str, &str)]) -> String {
    let escape = |value: &str| match command {
        "CONNECT" => value.into(),
        _ => value
            .replace('\\', "\\\\")
            .replace(':', "\\c")
            .replace('\n', "\\n")
            .replace('\r', "\\r"),
    };
    let lines: String =
        headers.iter().map(|(name, value)| format!("{name}:{}\n", escape(value))).collect();
    format!("{command}\n{lines}\n\0")
}
