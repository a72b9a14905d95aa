//! Keeps from lapin the frames that it cannot parse.
//!
//! RabbitMQ passes on whatever bytes a producer put in a message ID, a header's name or a routing
//! key. lapin drops the connection over any that are not UTF-8, so one such message would block its
//! queue for good. lapin takes its stream's type from a runtime, hence the [`Reactor`] here.

use std::{
    io::{self, Read, Write},
    net::SocketAddr,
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

use super::PATIENCE;

/// The only header of a message whose own properties could not be read.
pub const UNREADABLE: &str = "didsend-unreadable-properties";

const METHOD: u8 = 1;
const CONTENT_HEADER: u8 = 2;
const BODY: u8 = 3;
const HEARTBEAT: u8 = 8;
/// A frame's type, channel and length.
const PREFIX: usize = 7;
const FRAME_END: u8 = 0xce;
const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];
const ONLY_HEADERS: [u8; 2] = [0x20, 0];

pub async fn connect(
    uri: AMQPUri,
    tls: OwnedTLSConfig,
    properties: ConnectionProperties,
) -> lapin::Result<Connection> {
    let open = async move |uri: AMQPUri, _| {
        let tokio = Runtime::tokio_current();
        let socket = pin!(uri.connect_with_config_async(tls.as_ref(), &tokio));
        let Either::Left((socket, _)) = select(socket, pin!(tokio.sleep(PATIENCE))).await else {
            return Err(io::Error::from(io::ErrorKind::TimedOut).into());
        };
        Ok(AsyncTcpStream::Plain(Screen {
            socket: socket?,
            raw: Vec::new(),
            screened: Default::default(),
        }))
    };
    let runtime = Runtime::new(RuntimeParts::new(Tokio::current(), Screening(Tokio::current())));
    Connection::connector(uri, runtime, open, properties).await
}

/// Moves the whole frames at the start of `raw` to `screened`.
fn screen(raw: &mut Vec<u8>, screened: &mut Vec<u8>) {
    let mut rest = &raw[..];
    while let [kind, _, _, a, b, c, d, ..] = *rest {
        let length = match kind {
            METHOD | CONTENT_HEADER | BODY | HEARTBEAT => {
                PREFIX + u32::from_be_bytes([a, b, c, d]) as usize + 1
            }
            // This is no AMQP, and lapin will say so.
            _ => rest.len(),
        };
        let Some((frame, after)) = rest.split_at_checked(length) else { break };
        let is_unreadable = matches!(kind, METHOD | CONTENT_HEADER) && parse_frame(frame).is_err();
        screened.extend_from_slice(
            is_unreadable.then(|| mend(frame)).flatten().as_deref().unwrap_or(frame),
        );
        rest = after;
    }
    raw.drain(..raw.len() - rest.len());
}

fn mend(frame: &[u8]) -> Option<Vec<u8>> {
    let (prefix, payload) = frame.split_at_checked(PREFIX)?;
    let payload = if prefix[0] == CONTENT_HEADER {
        let class_and_body_size = payload.get(..12)?;
        let flag =
            [&[u8::try_from(UNREADABLE.len()).ok()?], UNREADABLE.as_bytes(), b"t\x01"].concat();
        [class_and_body_size, &ONLY_HEADERS, &length(&flag)?, &flag].concat()
    } else {
        // After the consumer's tag, the delivery's tag and the redelivered flag come the exchange
        // and the routing key, which we do not need.
        let tag_length = usize::from(*payload.strip_prefix(&BASIC_DELIVER)?.first()?);
        [payload.get(..BASIC_DELIVER.len() + 1 + tag_length + 9)?, &[0, 0]].concat()
    };
    Some([&prefix[..3], &length(&payload)?, &payload, &[FRAME_END]].concat())
}

fn length(bytes: &[u8]) -> Option<[u8; 4]> {
    u32::try_from(bytes.len()).ok().map(u32::to_be_bytes)
}

struct Screen {
    socket: AsyncTcpStream<<Tokio as Reactor>::TcpStream>,
    raw: Vec<u8>,
    screened: io::Cursor<Vec<u8>>,
}

impl AsyncRead for Screen {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let Self { socket, raw, screened } = self.get_mut();
        loop {
            match screened.read(buffer)? {
                0 if !buffer.is_empty() => *screened = io::Cursor::default(),
                given => return Poll::Ready(Ok(given)),
            }
            match ready!(Pin::new(&mut *socket).poll_read(cx, buffer))? {
                0 => return Poll::Ready(Ok(0)),
                arrived => raw.extend_from_slice(&buffer[..arrived]),
            }
            screen(raw, screened.get_mut());
        }
    }
}

impl AsyncWrite for Screen {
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

/// Tokio's timers, and no sockets but the one that [`connect`] hands over.
#[derive(Clone, Debug)]
struct Screening(Tokio);

impl Reactor for Screening {
    type TcpStream = Screen;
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
        Err::<Screen, _>(io::ErrorKind::Unsupported.into())
    }

    fn tcp_connect_addr(
        &self,
        _: SocketAddr,
    ) -> impl Future<Output = io::Result<Screen>> + Send + 'static {
        std::future::ready(Err(io::ErrorKind::Unsupported.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_a_frame_that_is_whole_is_passed_on_however_the_bytes_arrive() {
        let frame = |kind, payload: &[u8]| {
            [&[kind, 0, 1][..], &length(payload).unwrap(), payload, &[FRAME_END]].concat()
        };
        let deliver = [&BASIC_DELIVER[..], b"\x01t", &[0; 9], b"\x01x\x03key"].concat();
        let header =
            [&[0, 60][..], &[0; 10], &[0x20, 0x80], b"\0\0\0\x04\x01at\x01\x02id"].concat();
        let frames = [frame(METHOD, &deliver), frame(CONTENT_HEADER, &header)];
        crate::fuzz::fuzz(&[&deliver, &header], |payload| {
            let sent =
                [frame(METHOD, payload), frame(CONTENT_HEADER, payload), frames.concat()].concat();
            let (mut raw, mut screened) = (Vec::new(), Vec::new());
            for piece in sent.chunks(7) {
                raw.extend_from_slice(piece);
                screen(&mut raw, &mut screened);
            }
            assert!(raw.is_empty() && screened.ends_with(&frames.concat()));
            true
        });
    }
}
