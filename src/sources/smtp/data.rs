//! Reads the message that follows DATA.
//!
//! Only CRLF, dot, CRLF ends it, so that no message can be smuggled inside another. The receiver in
//! `smtp-proto` accepts other endings too, and has no limit on size.

use std::{
    fs::File,
    io::{self, Read, Seek, Write},
};

use super::wire::Wire;
use crate::sources::budget::{BudgetShare, Reservation};

pub const SIZE_LIMIT: usize = 14 << 20;
pub const TOO_LARGE: &str =
    "552 5.3.4 A mail may be 14 MiB at most, which is enough for 10 MiB of files";
/// The standard allows 1,000 bytes, but real applications send HTML on one line.
pub const LINE_LIMIT: usize = 64 << 10;
/// A larger message waits in a temporary file until it is complete, so that slow clients take no
/// room in the budget.
const MEMORY_LIMIT: usize = 64 << 10;

/// Undoes dot-stuffing, and ends every line in CRLF.
#[derive(Default)]
pub struct Decoder {
    /// Whether the last line break was anything but CRLF, or has not come yet.
    is_within_line: bool,
    ended_in_cr: bool,
    size: usize,
    /// The reply that refuses the message. Nothing more of it is kept.
    pub refusal: Option<&'static str>,
}

impl Decoder {
    /// `piece` runs to the next LF, or has [`LINE_LIMIT`] bytes. Returns false at the end of the data.
    pub fn push(&mut self, piece: &[u8], output: &mut Vec<u8>) -> bool {
        let starts_line = !self.is_within_line;
        if starts_line && piece == b".\r\n" {
            return false;
        }
        self.is_within_line = !(piece.ends_with(b"\r\n") || (self.ended_in_cr && piece == b"\n"));
        self.ended_in_cr = piece.ends_with(b"\r");
        let Some(line) = piece.strip_suffix(b"\n") else {
            self.refusal
                .get_or_insert("500 5.6.0 A line is over 64 KiB; use quoted-printable or Base64");
            return true;
        };
        if line.contains(&0) {
            self.refusal
                .get_or_insert("554 5.6.0 The mail contains NUL; encode binary content as Base64");
        }
        if self.refusal.is_none() {
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            // Some clients, such as Python's, also double a dot that follows a bare LF.
            let is_stuffed = starts_line || line.starts_with(b"..");
            let line = if is_stuffed { line.strip_prefix(b".").unwrap_or(line) } else { line };
            for line in line.split(|&byte| byte == b'\r') {
                output.extend_from_slice(line);
                output.extend_from_slice(b"\r\n");
                self.size += line.len() + 2;
            }
            if self.size > SIZE_LIMIT {
                self.refusal = Some(TOO_LARGE);
            }
        }
        true
    }
}

/// Reads to the end of the data in any case. The inner error is the reply that refuses the message.
pub(super) async fn read(
    wire: &mut Wire,
    budget: &BudgetShare,
) -> io::Result<Result<(Vec<u8>, Reservation), &'static str>> {
    const NO_ROOM: &str = "452 4.3.1 The gateway cannot write a temporary file; try again later";
    let mut decoder = Decoder::default();
    let mut spool = None;
    let mut tail = Vec::new();
    let mut line = Vec::new();
    loop {
        wire.read_line(&mut line, LINE_LIMIT).await?;
        if !decoder.push(&line, &mut tail) {
            break;
        }
        if tail.len() > MEMORY_LIMIT && spill(&mut spool, &std::mem::take(&mut tail)).is_err() {
            decoder.refusal.get_or_insert(NO_ROOM);
        }
    }
    if let Some(refusal) = decoder.refusal {
        return Ok(Err(refusal));
    }
    let reservation = budget.reserve(decoder.size).await;
    let Some(mut file) = spool else { return Ok(Ok((tail, reservation))) };
    let mut bytes = Vec::with_capacity(decoder.size);
    if file.rewind().and_then(|()| file.read_to_end(&mut bytes)).is_err() {
        return Ok(Err(NO_ROOM));
    }
    bytes.extend(tail);
    Ok(Ok((bytes, reservation)))
}

/// The file has no name and is never synced, so a write only reaches the system's cache.
fn spill(spool: &mut Option<File>, bytes: &[u8]) -> io::Result<()> {
    match spool {
        Some(file) => file.write_all(bytes),
        None => spool.insert(tempfile::tempfile()?).write_all(bytes),
    }
}
