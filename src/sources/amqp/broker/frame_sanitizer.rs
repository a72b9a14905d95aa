//! Repairs the incoming frames that lapin cannot parse, before lapin sees them.
//!
//! RabbitMQ passes on whatever bytes a producer put in a message ID, a header's name or a routing
//! key. lapin drops the connection over any that are not UTF-8, so one such message would block its
//! queue for good.
//!
//! This is the only place that sees frames, so it also holds each message back for
//! [`FlowControl`].

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
    ops::Range,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::{Duration, Instant},
};

use amq_protocol::{frame::parse_frame, tcp::AMQPUriTcpExt};
use async_rs::{Runtime, Tokio, traits::Reactor, util::RuntimeParts};
use futures_util::{
    AsyncRead, AsyncWrite, Stream,
    future::{Either, select},
};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties, tcp::OwnedTLSConfig, uri::AMQPUri};

use super::{
    flow_control::{FlowControl, Reserver},
    headers::UNREADABLE_HEADER,
    timeout::TIMEOUT,
};

// The types of frame.
const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;

/// A frame starts with its type, its channel and the length of its payload.
const PREFIX_LENGTH: usize = 7;
const FRAME_END: u8 = 0xce;
const HEARTBEAT_FRAME: [u8; 8] = [HEARTBEAT, 0, 0, 0, 0, 0, 0, FRAME_END];
/// Where a content header gives the size of the body, after a class ID and an unused field.
const BODY_SIZE: Range<usize> = PREFIX_LENGTH + 4..PREFIX_LENGTH + 12;
/// The class ID and method ID of `basic.deliver`.
const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];
/// The property flags of a message that has headers and no other property.
const ONLY_HEADERS: [u8; 2] = [0x20, 0];

/// Connects through a [`FrameSanitizer`]. Only a consumer's connection has a `reserver`.
pub async fn connect(
    uri: AMQPUri,
    tls: OwnedTLSConfig,
    properties: ConnectionProperties,
    reserver: Option<Reserver>,
) -> lapin::Result<Connection> {
    let open = async move |uri: AMQPUri, _| {
        let tokio = Runtime::tokio_current();
        let socket = pin!(uri.connect_with_config_async(tls.as_ref(), &tokio));
        let Either::Left((socket, _)) = select(socket, pin!(tokio.sleep(TIMEOUT))).await else {
            return Err(io::Error::from(io::ErrorKind::TimedOut).into());
        };
        Ok(AsyncTcpStream::Plain(FrameSanitizer {
            socket: socket?,
            raw: Vec::new(),
            sanitized: Default::default(),
            flow: reserver.clone().map(FlowControl::new),
        }))
    };
    let runtime =
        Runtime::new(RuntimeParts::new(Tokio::current(), SanitizingReactor(Tokio::current())));
    Connection::connector(uri, runtime, open, properties).await
}

/// Moves the whole frames at the start of `raw` to `sanitized`, and repairs those that need it.
/// Returns `Pending` if it stopped at a message for which the budget has no room.
fn sanitize(
    cx: &mut Context,
    raw: &mut Vec<u8>,
    sanitized: &mut Vec<u8>,
    flow: &mut Option<FlowControl>,
) -> Poll<()> {
    let mut rest = &raw[..];
    let mut polled = Poll::Ready(());
    while let [frame_type, _, _, a, b, c, d, ..] = *rest {
        let frame_length = match frame_type {
            METHOD | CONTENT_HEADER | BODY | HEARTBEAT => {
                PREFIX_LENGTH + u32::from_be_bytes([a, b, c, d]) as usize + 1
            }
            // These bytes are not AMQP. They are passed on, and lapin reports the error.
            _ => rest.len(),
        };
        let Some((frame, after)) = rest.split_at_checked(frame_length) else { break };
        if frame_type == CONTENT_HEADER
            && let Some(flow) = flow
        {
            polled = flow.poll_reserve(cx, message_size(frame));
            if polled.is_pending() {
                break;
            }
        }
        rest = after;
        let is_discarding = flow.as_ref().is_some_and(FlowControl::is_discarding);
        if is_discarding && frame_type == BODY {
            continue;
        }
        let start = sanitized.len();
        if matches!(frame_type, METHOD | CONTENT_HEADER)
            && parse_frame(frame).is_err()
            && let Some(repaired) = repair(frame)
        {
            sanitized.extend_from_slice(&repaired);
        } else {
            sanitized.extend_from_slice(frame);
        }
        // lapin has seen the `basic.deliver` already, so a discarded message becomes an empty one.
        if is_discarding
            && frame_type == CONTENT_HEADER
            && let Some(body_size) = sanitized[start..].get_mut(BODY_SIZE)
        {
            body_size.fill(0);
        }
    }
    raw.drain(..raw.len() - rest.len());
    polled
}

/// The bytes of the properties and the body of the message that has this content header.
fn message_size(header: &[u8]) -> usize {
    let body_size = header.get(BODY_SIZE).and_then(|bytes| bytes.try_into().ok());
    let body_size = body_size.map_or(0, u64::from_be_bytes);
    // No broker allows a larger body, and the cap keeps the budget's sums from overflowing.
    header.len() + body_size.min(u32::MAX.into()) as usize
}

/// Rebuilds a content header or a `basic.deliver` frame without the text that a producer chose.
fn repair(frame: &[u8]) -> Option<Vec<u8>> {
    let (prefix, payload) = frame.split_at_checked(PREFIX_LENGTH)?;
    let payload = if prefix[0] == CONTENT_HEADER {
        // All the properties are replaced by one header, whose value is the boolean true.
        let class_and_body_size = payload.get(..12)?;
        let name_length = u8::try_from(UNREADABLE_HEADER.len()).ok()?;
        let header = [&[name_length], UNREADABLE_HEADER.as_bytes(), b"t\x01"].concat();
        [class_and_body_size, &ONLY_HEADERS, &encode_length(&header)?, &header].concat()
    } else {
        // The consumer tag, the delivery tag (8 bytes) and the redelivered flag (1 byte) are kept.
        // The exchange and the routing key follow them. We need neither, so both are left empty.
        let tag_length = usize::from(*payload.strip_prefix(&BASIC_DELIVER)?.first()?);
        [payload.get(..BASIC_DELIVER.len() + 1 + tag_length + 9)?, &[0, 0]].concat()
    };
    Some([&prefix[..3], &encode_length(&payload)?, &payload, &[FRAME_END]].concat())
}

fn encode_length(bytes: &[u8]) -> Option<[u8; 4]> {
    u32::try_from(bytes.len()).ok().map(u32::to_be_bytes)
}

/// A socket whose incoming bytes pass through [`sanitize`].
struct FrameSanitizer {
    socket: AsyncTcpStream<<Tokio as Reactor>::TcpStream>,
    /// The start of a frame whose end has not arrived, or of a message that waits for room.
    raw: Vec<u8>,
    /// Whole frames that lapin has yet to read.
    sanitized: io::Cursor<Vec<u8>>,
    flow: Option<FlowControl>,
}

impl AsyncRead for FrameSanitizer {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, raw, sanitized, flow } = self.get_mut();
        loop {
            match sanitized.read(buffer)? {
                0 if !buffer.is_empty() => *sanitized = io::Cursor::default(),
                count => return Poll::Ready(Ok(count)),
            }
            let is_paused = sanitize(cx, raw, sanitized.get_mut(), flow).is_pending();
            if !sanitized.get_ref().is_empty() {
                continue;
            }
            let socket = Pin::new(&mut *socket);
            let polled = match flow {
                Some(flow) if is_paused => {
                    ready!(flow.poll_paused(cx, socket))?;
                    sanitized.get_mut().extend_from_slice(&HEARTBEAT_FRAME);
                    continue;
                }
                Some(flow) => flow.poll_read(cx, socket, buffer),
                None => socket.poll_read(cx, buffer),
            };
            match ready!(polled)? {
                0 => return Poll::Ready(Ok(0)),
                arrived => raw.extend_from_slice(&buffer[..arrived]),
            }
        }
    }
}

impl AsyncWrite for FrameSanitizer {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_close(cx)
    }
}

/// lapin takes its stream's type from a [`Reactor`], so this one names [`FrameSanitizer`]. It has
/// Tokio's timers, and opens no socket, because [`connect`] supplies the only one.
#[derive(Clone, Debug)]
struct SanitizingReactor(Tokio);

impl Reactor for SanitizingReactor {
    type TcpStream = FrameSanitizer;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn register<H: Read + Write + Send + 'static>(
        &self,
        _: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        Err::<FrameSanitizer, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<FrameSanitizer>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_frame_that_is_whole_is_passed_on_however_the_bytes_arrive() {
        let frame = |kind, payload: &[u8]| {
            [&[kind, 0, 1][..], &encode_length(payload).unwrap(), payload, &[FRAME_END]].concat()
        };
        let deliver = [&BASIC_DELIVER[..], b"\x01t", &[0; 9], b"\x01x\x03key"].concat();
        let header =
            [&[0, 60][..], &[0; 10], &[0x20, 0x80], b"\0\0\0\x04\x01at\x01\x02id"].concat();
        let frames = [frame(METHOD, &deliver), frame(CONTENT_HEADER, &header)];
        crate::fuzz::fuzz(&[&deliver, &header], |payload| {
            let sent =
                [frame(METHOD, payload), frame(CONTENT_HEADER, payload), frames.concat()].concat();
            let mut raw = Vec::new();
            let mut sanitized = Vec::new();
            for piece in sent.chunks(7) {
                raw.extend_from_slice(piece);
                let mut cx = Context::from_waker(std::task::Waker::noop());
                let _ = sanitize(&mut cx, &mut raw, &mut sanitized, &mut None);
            }
            assert!(raw.is_empty() && sanitized.ends_with(&frames.concat()));
            true
        });
    }
}
