//! The lines and replies of one connection.

use std::{io, pin::Pin, time::Duration};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_io_timeout::TimeoutStream;
use tokio_rustls::TlsAcceptor;

use crate::providers::transport::Stream;

/// RFC 5321 allows a reply 512 bytes.
const REPLY_LIMIT: usize = 500;
const COMMAND_LIMIT: usize = 4096;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

type BufferedStream = BufReader<Pin<Box<TimeoutStream<Box<dyn Stream>>>>>;

/// A read or a write fails with `TimedOut` once the client has been idle for too long.
pub struct Wire {
    stream: BufferedStream,
    /// The replies to pipelined commands are written together.
    unsent: String,
    idle_timeout: Duration,
}

impl Wire {
    pub fn new(stream: Box<dyn Stream>, idle_timeout: Duration) -> Self {
        let mut stream = TimeoutStream::new(stream);
        stream.set_read_timeout(Some(idle_timeout));
        stream.set_write_timeout(Some(idle_timeout));
        Self { stream: BufReader::new(Box::pin(stream)), unsent: String::new(), idle_timeout }
    }

    /// Drops whatever was read ahead. Someone on the way could have put commands after STARTTLS, to
    /// have them taken for the client's.
    pub async fn start_tls(mut self, tls: &TlsAcceptor) -> io::Result<Self> {
        self.flush().await?;
        let stream =
            tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(self.stream.into_inner())).await??;
        Ok(Self::new(Box::new(stream), self.idle_timeout))
    }

    /// Queues one line. The text may quote the client, so only printable ASCII is kept.
    pub fn reply(&mut self, line: &str) {
        let printable =
            line.chars().map(|c| if c == ' ' || c.is_ascii_graphic() { c } else { '?' });
        self.unsent.extend(printable.take(REPLY_LIMIT).chain(['\r', '\n']));
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        self.stream.write_all(std::mem::take(&mut self.unsent).as_bytes()).await?;
        self.stream.flush().await
    }

    /// Reads up to the next LF, or else `limit` bytes.
    pub async fn read_line(&mut self, line: &mut Vec<u8>, limit: usize) -> io::Result<()> {
        if !self.unsent.is_empty() && !self.stream.buffer().contains(&b'\n') {
            self.flush().await?;
        }
        line.clear();
        (&mut self.stream).take(limit as u64).read_until(b'\n', line).await?;
        if line.len() < limit && !line.ends_with(b"\n") {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// Fails with `InvalidData` if the line is too long.
    pub async fn read_command(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.read_line(&mut line, COMMAND_LIMIT).await?;
        if line.ends_with(b"\n") { Ok(line) } else { Err(io::ErrorKind::InvalidData.into()) }
    }

    pub async fn close(mut self) -> io::Result<()> {
        self.flush().await?;
        self.stream.shutdown().await
    }
}
