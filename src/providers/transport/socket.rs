//! The TCP socket under a connection. It is below TLS and all of didsend's buffers, so only the
//! socket knows whether a byte of a call has been written. It writes nothing after the deadline.

use std::{
    io::{self, ErrorKind, IoSlice},
    mem::MaybeUninit,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    task::{Context, Poll},
};

use socket2::SockRef;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
    time::Instant,
};

/// Dropping the socket resets the connection, unless the socket was shut down first.
pub struct Socket {
    stream: TcpStream,
    tracker: WriteTracker,
}

/// Shared by a connection and its socket. The connection sets the call's deadline, and the socket
/// records whether it has written. Writes outside a call, such as the TLS handshake, do not count.
#[derive(Clone, Default)]
pub struct WriteTracker(Arc<Mutex<Option<CallProgress>>>);

struct CallProgress {
    deadline: Instant,
    is_first_on_connection: bool,
    has_written: bool,
    /// The latest write did not go through, so part of the request is still in this process.
    is_blocked: bool,
    /// A write failed. Any later write would leave a hole in the request, so none is made.
    has_failed: bool,
}

impl WriteTracker {
    pub fn begin(&self, deadline: Instant, is_first_on_connection: bool) {
        let call = CallProgress {
            deadline,
            is_first_on_connection,
            has_written: false,
            is_blocked: false,
            has_failed: false,
        };
        *self.call() = Some(call);
    }

    pub fn end(&self) {
        *self.call() = None;
    }

    /// Whether at least one byte of the current call has been given to the kernel.
    pub fn has_written(&self) -> bool {
        self.call().as_ref().is_some_and(|call| call.has_written)
    }

    /// Whether the call has written something, and no write is left waiting.
    pub fn has_written_all(&self) -> bool {
        self.call().as_ref().is_some_and(|call| call.has_written && !call.is_blocked)
    }

    fn call(&self) -> MutexGuard<'_, Option<CallProgress>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Socket {
    pub fn new(stream: TcpStream, tracker: WriteTracker) -> io::Result<Self> {
        // After an ordinary close, the kernel would keep sending its buffered bytes, however late.
        // With zero linger it discards them. Set now, this applies even if the process is killed.
        stream.set_zero_linger()?;
        // A frozen process cannot close its sockets, so limit the unsent bytes in the kernel.
        #[cfg(target_os = "linux")]
        SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10)?;
        Ok(Self { stream, tracker })
    }
}

impl CallProgress {
    fn check_before_write(&self, stream: &TcpStream) -> io::Result<()> {
        if !self.has_written {
            self.check_still_open(stream)?;
        }
        if Instant::now() >= self.deadline {
            return Err(io::Error::new(ErrorKind::TimedOut, "the call's deadline has passed"));
        }
        Ok(())
    }

    /// Fails if the server has closed the connection, because a write would then cause needless
    /// doubt. This asks the kernel directly, because tokio may not have noticed the close yet.
    fn check_still_open(&self, stream: &TcpStream) -> io::Result<()> {
        match SockRef::from(stream).peek(&mut [MaybeUninit::uninit()]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
            // Unread bytes on a new connection are TLS session tickets. On a reused connection they
            // are a TLS alert or a 408, by which the server says that it is closing.
            Ok(1..) if self.is_first_on_connection => Ok(()),
            Ok(_) => Err(io::Error::other("the server closed the connection")),
        }
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self { stream, tracker } = self.get_mut();
        let mut call = tracker.call();
        let Some(call) = call.as_mut() else {
            return Pin::new(stream).poll_write_vectored(cx, slices);
        };
        if call.has_failed {
            return Poll::Pending;
        }
        let result = match call.check_before_write(stream) {
            Ok(()) => Pin::new(stream).poll_write_vectored(cx, slices),
            Err(error) => Poll::Ready(Err(error)),
        };
        call.is_blocked = !matches!(result, Poll::Ready(Ok(_)));
        match &result {
            Poll::Ready(Ok(1..)) => call.has_written = true,
            // A server that refuses an upload may reply and close at once, so that our write fails.
            // Given that error, hyper would stop without reading the reply. So the write stays
            // pending, and the call ends when a read finishes or fails, or at its deadline.
            Poll::Ready(Err(_)) if call.has_written => {
                call.has_failed = true;
                return Poll::Pending;
            }
            _ => {}
        }
        result
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        SockRef::from(&self.stream).set_linger(None)?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
