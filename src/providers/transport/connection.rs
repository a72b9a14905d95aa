//! One HTTP/1.1 connection, which carries one call at a time.
//!
//! **This is where a timeout or a reset becomes doubt, and so UNKNOWN.** When a call ends without a
//! whole reply, [`Connection::call`] asks whether any byte of the request was written:
//!
//! | A byte was written | Result | The call's verdict | The notification |
//! |---|---|---|---|
//! | Yes, so the vendor may have acted | `Exchange::Broken` | doubt | is UNKNOWN |
//! | No, so the vendor cannot have acted | `Exchange::NotConnected` | no effect | can be retried |
//!
//! `socket.rs` tracks the writes. `providers/http/vendor.rs` turns the `Exchange` into the
//! verdict, and `Record::state` in `model` derives UNKNOWN from a call that is in doubt.
//!
//! No background task drives the connection: it reads and writes only while its caller polls it.
//! So once the caller has given up and dropped it, nothing can write the rest of the request.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Context, Poll, Waker},
    time::Duration,
};

use futures_util::FutureExt;
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Bytes,
    client::conn::http1,
    header::{HeaderMap, RETRY_AFTER},
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, error::Elapsed, timeout_at},
};
use url::Url;

use super::{
    connector::{Connector, Stream},
    exchange::{Exchange, HttpReply, REPLY_LIMIT, describe},
    keep_alive::KeepAlive,
    outgoing::WireRequest,
    socket::WriteTracker,
};
use crate::model::{Doubt, RetryAfter};

/// A body up to this size fits in TCP's first window, so it leaves the kernel at once.
const SMALL_BODY: usize = 8 << 10;
const BODY_NEVER_ENDED: &str = "the body never ended";

/// Dropping a connection resets it. [`Self::close`] closes it cleanly.
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// Does the reading and writing when polled. It owns the stream until hyper is finished.
    driver: Option<Box<Driver>>,
    /// The stream once the driver has released it, which is kept so that it can be closed cleanly.
    released_stream: Option<Box<dyn Stream>>,
    tracker: WriteTracker,
    keep_alive: KeepAlive,
    latest_call: Option<CallTimes>,
}

type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

#[derive(Clone, Copy)]
struct CallTimes {
    began: Instant,
    ended: Instant,
}

impl Connection {
    pub async fn open(connector: &Connector, url: &Url) -> anyhow::Result<Self> {
        let tracker = WriteTracker::default();
        let stream = connector.connect(url, tracker.clone()).await?;
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            driver: Some(Box::new(driver)),
            released_stream: None,
            tracker,
            keep_alive: KeepAlive::default(),
            latest_call: None,
        })
    }

    /// Sends the request, and reads the reply until the deadline. The connection is returned too if
    /// it may carry another call. Otherwise it is dropped here, which resets it.
    pub async fn call(
        mut self,
        request: &WireRequest,
        deadline: Instant,
    ) -> (Exchange, Option<Self>) {
        let began = Instant::now();
        self.tracker.begin(deadline, self.latest_call.is_none());
        let mut status = None;
        let result = timeout_at(deadline, self.send_and_read(request, &mut status)).await;

        // Nothing was written, so the vendor cannot have sent the message. There is no doubt,
        // however the call ended.
        if !self.tracker.has_written() {
            let cause = match result {
                Ok(Ok(_)) => "the server spoke before it was asked".into(),
                Ok(Err(error)) if status.is_some() => describe(&error),
                Ok(Err(error)) => self.describe_loss(&error, began),
                Err(Elapsed { .. }) if status.is_some() => BODY_NEVER_ENDED.into(),
                Err(Elapsed { .. }) => "the deadline passed before anything was written".into(),
            };
            return (Exchange::NotConnected { cause }, None);
        }

        // At least one byte was written, so the vendor may have sent the message. Anything but a
        // whole reply leaves the call in doubt, which makes the notification UNKNOWN.
        let (doubt, cause) = match result {
            Ok(Ok(reply)) => {
                let is_reusable = self.has_sent_all(request, &reply);
                self.tracker.end();
                self.latest_call = Some(CallTimes { began, ended: Instant::now() });
                let connection = if is_reusable { Some(self) } else { None };
                return (Exchange::Replied(reply), connection);
            }
            // The status arrived, but the body was cut off, malformed or too long.
            Ok(Err(error)) if status.is_some() => (Doubt::UnreadableReply, describe(&error)),
            // The connection was reset or closed before a valid status arrived.
            Ok(Err(error)) => (Doubt::ConnectionLost, self.describe_loss(&error, began)),
            // The deadline passed, either during the body or before any reply.
            Err(Elapsed { .. }) if status.is_some() => (Doubt::Timeout, BODY_NEVER_ENDED.into()),
            Err(Elapsed { .. }) => (Doubt::Timeout, String::new()),
        };
        (Exchange::Broken { doubt, status, cause }, None)
    }

    /// Sets `status` as soon as it is known, so that the caller has it even if the body then fails.
    async fn send_and_read(
        &mut self,
        request: &WireRequest,
        status: &mut Option<u16>,
    ) -> anyhow::Result<HttpReply> {
        let response = self.sender.send_request(request.to_hyper());
        let (head, mut incoming) = self.drive_until(response).await?.into_parts();
        *status = Some(head.status.as_u16());
        self.keep_alive.update(&head.headers);
        let mut body = Vec::new();
        while let Some(frame) = self.drive_until(incoming.frame()).await {
            if let Some(chunk) = frame?.data_ref() {
                anyhow::ensure!(body.len() + chunk.len() <= REPLY_LIMIT, "longer than 4 MiB");
                body.extend_from_slice(chunk);
            }
        }
        Ok(HttpReply {
            status: head.status.as_u16(),
            retry_after: retry_after(&head.headers),
            headers: head.headers,
            body,
        })
    }

    /// Whether the whole request is known to have left this machine. A server may refuse a request
    /// before it has read all of it. The connection must then be reset, so the rest is never sent.
    fn has_sent_all(&self, request: &WireRequest, reply: &HttpReply) -> bool {
        let is_success = (200..300).contains(&reply.status);
        self.tracker.has_written_all() && (is_success || request.body_length() <= SMALL_BODY)
    }

    /// Describes a lost connection. For a reused connection it adds the idle time, which shows an
    /// operator whether `idle_timeout` is too long for this server.
    fn describe_loss(&self, error: &anyhow::Error, began: Instant) -> String {
        let cause = describe(error);
        match self.latest_call {
            Some(latest) => {
                let idle = (began - latest.ended).as_millis();
                format!("{cause} (the connection had been idle for {idle} ms)")
            }
            None => cause,
        }
    }

    /// Polls the connection until `event` is ready.
    async fn drive_until<T>(&mut self, event: impl Future<Output = T>) -> T {
        let mut event = pin!(event);
        poll_fn(|cx| {
            if let Poll::Ready(output) = event.as_mut().poll(cx) {
                return Poll::Ready(output);
            }
            self.drive(cx);
            event.as_mut().poll(cx)
        })
        .await
    }

    /// Polls the connection once. Its error is ignored here, because hyper also passes that error
    /// to the request or body that it concerns.
    fn drive(&mut self, cx: &mut Context<'_>) {
        // A shutdown would write a TLS alert, which would count as a byte of the call.
        if self.driver.as_mut().is_some_and(|driver| driver.poll_without_shutdown(cx).is_ready()) {
            self.release_stream();
        }
    }

    fn release_stream(&mut self) {
        if let Some(driver) = self.driver.take() {
            self.released_stream = Some(driver.into_parts().io.into_inner());
        }
    }

    /// Whether the connection is still open, and should stay open long enough for another request.
    pub fn is_reusable(&mut self, idle_timeout: Duration) -> bool {
        let Some(latest) = self.latest_call else { return false };
        if latest.ended.elapsed() >= idle_timeout {
            return false;
        }
        if self.keep_alive.reusable_for().is_some_and(|limit| latest.began.elapsed() >= limit) {
            return false;
        }
        self.drive(&mut Context::from_waker(Waker::noop()));
        self.driver.is_some() && self.sender.is_ready()
    }

    /// Closes an idle connection cleanly, so that the server does not log a reset.
    pub fn close(mut self) {
        self.release_stream();
        if let Some(mut stream) = self.released_stream {
            // Nothing else is waiting to be written, so this does not block.
            drop(stream.shutdown().now_or_never());
        }
    }
}

/// Reads `Retry-After`, which is either a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<RetryAfter> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse::<i64>() {
        Ok(seconds) => Some(RetryAfter::Delay(Duration::from_secs(seconds.try_into().ok()?))),
        Err(_) => Some(RetryAfter::Date(httpdate::parse_http_date(text).ok()?.into())),
    }
}
