//! The TCP socket under a connection. It sits below TLS and every buffer of ours, so it alone
//! knows whether a byte of a call has left, and it writes none after the call's deadline.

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

/// Dropping it resets the connection, unless it was shut down first.
pub struct Socket {
    stream: TcpStream,
    monitor: Monitor,
}

/// Tells a socket which call it is serving, and shows how far that call has got.
#[derive(Clone, Default)]
pub struct Monitor(Arc<Mutex<Option<Call>>>);

struct Call {
    deadline: Instant,
    is_first: bool,
    has_written: bool,
    /// The latest write did not go through, so part of the request is still in our buffers.
    is_blocked: bool,
    /// A write failed, so a later one would leave a hole in the request.
    has_failed: bool,
}

impl Monitor {
    /// `is_first` is true for the first call on a connection.
    pub fn begin(&self, deadline: Instant, is_first: bool) {
        let call =
            Call { deadline, is_first, has_written: false, is_blocked: false, has_failed: false };
        *self.call() = Some(call);
    }

    pub fn end(&self) {
        *self.call() = None;
    }

    pub fn has_written(&self) -> bool {
        self.call().as_ref().is_some_and(|call| call.has_written)
    }

    pub fn has_written_all(&self) -> bool {
        self.call().as_ref().is_some_and(|call| call.has_written && !call.is_blocked)
    }

    fn call(&self) -> MutexGuard<'_, Option<Call>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Socket {
    pub fn new(stream: TcpStream, monitor: Monitor) -> io::Result<Self> {
        // After an ordinary close, the kernel would go on sending what it holds, however late.
        // This is set now so that it also applies if the process is killed.
        stream.set_zero_linger()?;
        // A frozen process cannot close its sockets, so the kernel is given little to hold.
        #[cfg(target_os = "linux")]
        SockRef::from(&stream).set_tcp_notsent_lowat(128 << 10)?;
        Ok(Self { stream, monitor })
    }
}

impl Call {
    fn check_before_write(&self, stream: &TcpStream) -> io::Result<()> {
        if !self.has_written {
            self.check_still_open(stream)?;
        }
        if Instant::now() >= self.deadline {
            return Err(io::Error::new(ErrorKind::TimedOut, "the call's deadline has passed"));
        }
        Ok(())
    }

    /// Asks the kernel, because tokio may not have heard of a close yet.
    fn check_still_open(&self, stream: &TcpStream) -> io::Result<()> {
        match SockRef::from(stream).peek(&mut [MaybeUninit::uninit()]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            Err(error) => Err(error),
            // Session tickets follow a TLS handshake. Later, an idle server speaks only to say
            // that it is closing, with a TLS alert or a 408.
            Ok(1..) if self.is_first => Ok(()),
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
        let Self { stream, monitor } = self.get_mut();
        let mut call = monitor.call();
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
            // A server that refuses an upload may answer and close at once. hyper would give up
            // on this error with that answer unread. So the write just never finishes, and the
            // call ends by what is read, or at its deadline.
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
