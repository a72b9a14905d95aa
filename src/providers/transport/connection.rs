//! One HTTP/1.1 connection, which carries one call at a time.
//!
//! No background task drives it: it reads and writes only while its caller polls it. So once a
//! caller has given up and dropped it, nothing is left that could write the rest of the request.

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
    time::{Instant, timeout_at},
};
use url::Url;

use super::{
    Exchange, REPLY_LIMIT,
    connector::{Connector, Stream},
    describe,
    keep_alive::KeepAlive,
    outgoing::Outgoing,
    socket::Monitor,
};
use crate::{
    model::{Doubt, RetryAfter},
    providers::Reply,
};

/// A body up to this size fits in TCP's first window, so it leaves the kernel at once.
const SMALL_BODY: usize = 8 << 10;

/// Dropping it resets the connection. [`Self::close`] ends it in an orderly way.
pub struct Connection {
    sender: http1::SendRequest<Full<Bytes>>,
    /// hyper's half of the connection, until hyper has finished with it.
    driver: Option<Box<Driver>>,
    /// The stream, after that.
    finished: Option<Box<dyn Stream>>,
    monitor: Monitor,
    keep_alive: KeepAlive,
    latest_call: Option<Span>,
}

type Driver = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

#[derive(Clone, Copy)]
struct Span {
    began: Instant,
    ended: Instant,
}

impl Connection {
    pub async fn open(connector: &Connector, url: &Url) -> anyhow::Result<Self> {
        let monitor = Monitor::default();
        let stream = connector.connect(url, monitor.clone()).await?;
        let (sender, driver) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            driver: Some(Box::new(driver)),
            finished: None,
            monitor,
            keep_alive: KeepAlive::default(),
            latest_call: None,
        })
    }

    /// Returns the connection too, unless it had to be reset.
    pub async fn call(mut self, request: &Outgoing, deadline: Instant) -> (Exchange, Option<Self>) {
        let began = Instant::now();
        self.monitor.begin(deadline, self.latest_call.is_none());
        let mut status = None;
        let result = timeout_at(deadline, self.send_and_read(request, &mut status)).await;
        let (doubt, cause) = match result {
            Ok(Ok(reply)) if self.monitor.has_written() => {
                let is_reusable = self.has_sent_all(request, &reply);
                self.monitor.end();
                self.latest_call = Some(Span { began, ended: Instant::now() });
                return (Exchange::Replied(reply), is_reusable.then_some(self));
            }
            Ok(Ok(_)) => (Doubt::ConnectionLost, "the server spoke before it was asked".into()),
            Ok(Err(error)) if status.is_some() => (Doubt::UnreadableReply, describe(&error)),
            Ok(Err(error)) => (Doubt::ConnectionLost, self.describe_loss(&error, began)),
            Err(_) if status.is_some() => (Doubt::Timeout, "the body never ended".into()),
            Err(_) if self.monitor.has_written() => (Doubt::Timeout, String::new()),
            Err(_) => (Doubt::Timeout, "the deadline passed before anything was written".into()),
        };
        if self.monitor.has_written() {
            (Exchange::Broken { doubt, status, cause }, None)
        } else {
            (Exchange::NotConnected { cause }, None)
        }
    }

    /// Sets `status` as soon as it is known, since the body may fail.
    async fn send_and_read(
        &mut self,
        request: &Outgoing,
        status: &mut Option<u16>,
    ) -> anyhow::Result<Reply> {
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
        Ok(Reply { status: head.status.as_u16(), retry_after: retry_after(&head.headers), body })
    }

    /// A server may refuse a request before it has read it all. The rest must then not follow.
    fn has_sent_all(&self, request: &Outgoing, reply: &Reply) -> bool {
        let is_success = (200..300).contains(&reply.status);
        self.monitor.has_written_all() && (is_success || request.body_length() <= SMALL_BODY)
    }

    /// The idle time lets an operator see that `idle_timeout` is too long for this server.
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

    /// hyper passes an error on to the request or body that it concerns, so none is lost here.
    fn drive(&mut self, cx: &mut Context<'_>) {
        // A shutdown would write a TLS alert, which would count as a byte of the call.
        if self.driver.as_mut().is_some_and(|driver| driver.poll_without_shutdown(cx).is_ready()) {
            self.finish();
        }
    }

    fn finish(&mut self) {
        if let Some(driver) = self.driver.take() {
            self.finished = Some(driver.into_parts().io.into_inner());
        }
    }

    /// Whether the server has left it open, and will for long enough to take another request.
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

    /// For an idle connection, so that the server does not log a reset.
    pub fn close(mut self) {
        self.finish();
        if let Some(mut stream) = self.finished {
            // Nothing else is waiting to be written, so this does not block.
            drop(stream.shutdown().now_or_never());
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<RetryAfter> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    match text.parse::<i64>() {
        Ok(seconds) => Some(RetryAfter::Delay(Duration::from_secs(seconds.try_into().ok()?))),
        Err(_) => Some(RetryAfter::Date(httpdate::parse_http_date(text).ok()?.into())),
    }
}
