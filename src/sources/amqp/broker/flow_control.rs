//! Keeps a consumer's deliveries within the sources' byte budget.
//!
//! RabbitMQ limits only the number of unacknowledged messages, and lapin reads whatever arrives. So
//! each message waits here, before lapin sees it, until the budget has room for it.
//!
//! At first the socket is simply not read. But RabbitMQ closes a connection on which a write has
//! been blocked for 30 s, and that counts against the delivery limit of every prefetched message.
//! So in a longer wait the socket is read into a [`Spool`].

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use futures_util::{AsyncRead, FutureExt, future::BoxFuture};
use tokio::{
    sync::mpsc::UnboundedSender,
    time::{Instant, Interval, MissedTickBehavior},
};

use super::spool::Spool;
use crate::sources::budget::{BudgetShare, Reservation};

/// How long the broker may be kept waiting before the spool is used.
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// After this much has been read, the broker's blocked write has finished, and a new pause begins.
const PROGRESS_BYTES: usize = 8 << 20;
/// Short enough for the lowest heartbeat setting, with which lapin gives up after 2 s of silence.
const TICK: Duration = Duration::from_millis(500);
const SPOOL_CHUNK_BYTES: usize = 64 << 10;

/// Reserves room for each message, and passes the reservations to the consumer in order.
#[derive(Clone)]
pub struct Reserver {
    pub budget: BudgetShare,
    pub consumer: UnboundedSender<Reservation>,
}

impl Reserver {
    /// Returns false if the consumer has gone.
    async fn reserve(self, bytes: usize) -> bool {
        tokio::select! {
            biased;
            reservation = self.budget.reserve(bytes) => self.consumer.send(reservation).is_ok(),
            () = self.consumer.closed() => false,
        }
    }
}

pub struct FlowControl {
    reserver: Reserver,
    /// The wait for room for the next message.
    reserving: Option<BoxFuture<'static, bool>>,
    is_discarding: bool,
    spool: Spool,
    /// When we began to keep the broker waiting.
    paused_at: Option<Instant>,
    /// The bytes that have been read straight from the socket since `paused_at` was last cleared.
    progress: usize,
    ticks: Interval,
}

impl FlowControl {
    pub fn new(reserver: Reserver) -> Self {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            reserver,
            reserving: None,
            is_discarding: false,
            spool: Spool::default(),
            paused_at: None,
            progress: 0,
            ticks,
        }
    }

    /// Ready once the next message, which has this size, is either reserved for or to be discarded.
    pub fn poll_reserve(&mut self, cx: &mut Context, bytes: usize) -> Poll<()> {
        let reserving =
            self.reserving.get_or_insert_with(|| self.reserver.clone().reserve(bytes).boxed());
        self.is_discarding = !ready!(reserving.poll_unpin(cx));
        self.reserving = None;
        Poll::Ready(())
    }

    /// Whether the current message came after the consumer had gone. The broker will deliver it
    /// again, and we read on only to reach the broker's reply to our close.
    pub fn is_discarding(&self) -> bool {
        self.is_discarding
    }

    /// Reads the broker's next bytes, from the spool if it has any.
    pub fn poll_read(
        &mut self,
        cx: &mut Context,
        socket: Pin<&mut impl AsyncRead>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let spooled = self.spool.pop(buffer)?;
        if spooled > 0 {
            return Poll::Ready(Ok(spooled));
        }
        let polled = socket.poll_read(cx, buffer)?;
        if let Poll::Ready(count) = polled {
            self.progress += count;
        }
        if polled.is_pending() || self.progress >= PROGRESS_BYTES {
            self.paused_at = None;
            self.progress = 0;
        }
        polled.map(Ok)
    }

    /// Call this instead of `poll_read` while `poll_reserve` is pending. It is ready each time that
    /// lapin needs a heartbeat, because the broker's own are behind the message that waits.
    pub fn poll_paused(
        &mut self,
        cx: &mut Context,
        socket: Pin<&mut impl AsyncRead>,
    ) -> Poll<io::Result<()>> {
        let paused_at = self.paused_at.get_or_insert_with(Instant::now);
        if paused_at.elapsed() >= MAX_PAUSE && self.spool.has_room() {
            let mut chunk = vec![0; SPOOL_CHUNK_BYTES];
            match socket.poll_read(cx, &mut chunk)? {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into())),
                Poll::Ready(count) => {
                    self.spool.push(&chunk[..count]);
                    // Returning after each chunk lets lapin write its acks and heartbeats.
                    cx.waker().wake_by_ref();
                }
                Poll::Pending => {}
            }
        }
        self.ticks.poll_tick(cx).map(|_| Ok(()))
    }
}
