//! The bytes of one SMTP connection: commands, replies and the message's data.

use std::{fmt, io};

use futures_util::FutureExt;
use smtp_proto::response::parser::ResponseReceiver;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    time::{Instant, timeout_at},
};

use crate::providers::transport::{Stream, WriteTracker};

/// The most bytes in one reply.
const REPLY_LIMIT: usize = 16 << 10;
/// The message is written in pieces of about this size, so that it is never copied whole.
const PIECE: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Reply {
    pub code: u16,
    /// The enhanced status code of RFC 3463, such as `5.1.1`.
    pub enhanced: Option<String>,
    /// Every line of the reply, with its codes.
    pub text: String,
}

impl Reply {
    pub fn is_positive(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn is_refusal(&self) -> bool {
        (400..600).contains(&self.code)
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Dropping a connection resets it, and the server then discards a message that has no final dot.
pub struct Wire {
    stream: BufReader<Box<dyn Stream>>,
    tracker: WriteTracker,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, tracker: WriteTracker) -> Self {
        Self { stream: BufReader::new(stream), tracker }
    }

    /// Drops anything that was read ahead. Someone on the way could have put it after the reply to
    /// STARTTLS, to have it taken for a reply that came over TLS.
    pub fn into_parts(self) -> (Box<dyn Stream>, WriteTracker) {
        (self.stream.into_inner(), self.tracker)
    }

    pub async fn command(&mut self, line: &str) -> io::Result<Reply> {
        self.write(format!("{line}\r\n").as_bytes()).await?;
        self.read_reply().await
    }

    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stream.write_all(bytes).await?;
        self.stream.flush().await
    }

    /// Fails with `InvalidData` if what came is not a reply.
    pub async fn read_reply(&mut self) -> io::Result<Reply> {
        let mut receiver = ResponseReceiver::default();
        let mut raw = Vec::new();
        loop {
            let available = self.stream.fill_buf().await?;
            if available.is_empty() {
                let why = "the server closed the connection";
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, why));
            }
            let mut bytes = available.iter();
            let parsed = receiver.parse(&mut bytes);
            let used = available.len() - bytes.len();
            raw.extend_from_slice(&available[..used]);
            self.stream.consume(used);
            let text = || String::from_utf8_lossy(&raw).trim_end().to_owned();
            match parsed {
                Ok(response) => {
                    let [class, subject, detail] = response.esc;
                    let enhanced = (class != 0).then(|| format!("{class}.{subject}.{detail}"));
                    return Ok(Reply { code: response.code, enhanced, text: text() });
                }
                Err(smtp_proto::Error::NeedsMoreData { .. }) if raw.len() <= REPLY_LIMIT => {}
                Err(_) => {
                    let why = "the server's reply is not SMTP, or is too long";
                    return Err(io::Error::new(io::ErrorKind::InvalidData, why));
                }
            }
        }
    }

    /// Whether the server has said something, or hung up, although it was asked nothing.
    pub fn has_unread_input(&mut self) -> bool {
        self.stream.fill_buf().now_or_never().is_some()
    }

    /// Writes the message without its final dot. Every line ends in CRLF and a leading dot is
    /// doubled, so that no text can end the message early.
    pub async fn write_data(&mut self, mime: &[u8]) -> io::Result<()> {
        let mut piece = Vec::with_capacity(mime.len().min(PIECE) + 1024);
        for line in mime.split_inclusive(|&byte| byte == b'\n') {
            let line = line.strip_suffix(b"\n").unwrap_or(line);
            let line = line.strip_suffix(b"\r").unwrap_or(line);
            // Some servers take a carriage return alone for the end of a line.
            for line in line.split(|&byte| byte == b'\r') {
                if line.starts_with(b".") {
                    piece.push(b'.');
                }
                piece.extend_from_slice(line);
                piece.extend_from_slice(b"\r\n");
            }
            if piece.len() >= PIECE {
                self.stream.write_all(&piece).await?;
                piece.clear();
            }
        }
        self.write(&piece).await
    }

    /// Writes the final dot, unless the deadline has passed or the server has hung up. An error
    /// means that no byte of it left this process. The connection must then be dropped unused.
    pub async fn write_final_dot(&mut self, deadline: Instant) -> io::Result<()> {
        self.tracker.begin(deadline, false);
        let written = timeout_at(deadline, self.write(b".\r\n")).await;
        if !self.tracker.has_written() {
            return written.unwrap_or(Ok(())).and(Err(io::ErrorKind::TimedOut.into()));
        }
        // If part of the dot is still in our buffers, the deadline must go on holding it back.
        if matches!(written, Ok(Ok(()))) {
            self.tracker.end();
        }
        Ok(())
    }

    /// Says goodbye without waiting for the reply, so that the server does not log a lost client.
    pub fn quit(mut self) {
        drop(self.write(b"QUIT\r\n").now_or_never());
        drop(self.stream.shutdown().now_or_never());
    }
}
