//! The `Source` trait: what the driver needs from a queue or a table.

use super::{
    budget::Reservation,
    message::{SourceMessage, SourceOutcome},
};
use crate::ledger::ArchiveReason;

/// Speaks one protocol. The driver decides when each method is called, and does all the
/// committing, archiving, retrying and health reporting.
///
/// The driver calls `connect`, and then repeats `wait_for_messages`, `receive` and `acknowledge`.
/// After an error it calls `disconnect`, backs off, and starts again. Whatever was not acknowledged
/// must then be delivered again.
pub trait Source: Send {
    /// What the source needs to acknowledge one message, such as a delivery tag.
    type Handle: Send + Sync;

    /// The driver drops this future if the gateway stops.
    fn connect(&mut self) -> impl Future<Output = anyhow::Result<Connected>> + Send;

    /// Returns when it is worth calling `receive`. The driver drops this future if the gateway
    /// stops.
    fn wait_for_messages(&mut self) -> impl Future<Output = anyhow::Result<()>> + Send;

    /// Returns the next batch, in order. It may be empty. It should hold a single message, or at
    /// most `MAX_BATCH_BYTES`. This future always runs to its end, so it must wait neither for new
    /// messages nor for room in the budget.
    fn receive(
        &mut self,
    ) -> impl Future<Output = Result<Vec<Delivery<Self::Handle>>, ReceiveError>> + Send;

    /// Keeps the connection open, for example with heartbeats, while the driver waits for the
    /// ledger or for a limit to lift. It returns only if the connection is lost. The driver drops
    /// the future when its wait is over, so the time of the next heartbeat belongs in `self`.
    fn keep_alive(&mut self) -> impl Future<Output = anyhow::Error> + Send {
        std::future::pending()
    }

    /// Whether a rejected message should go to [`Self::defer`] instead of the archive, because a
    /// later try may succeed.
    fn should_retry(&self, _handle: &Self::Handle, _reason: ArchiveReason) -> bool {
        false
    }

    /// Takes back the messages that [`Self::should_retry`] has chosen, to return them from a later
    /// `receive`. It must not acknowledge them.
    fn defer(
        &mut self,
        _deferred: Vec<Processed<Self::Handle>>,
    ) -> impl Future<Output = anyhow::Result<()>> + Send {
        async { Err(anyhow::anyhow!("this source cannot defer a message")) }
    }

    /// Tells the sender that these messages are committed, as notifications or in the archive.
    ///
    /// Returns the indexes of the messages whose acknowledgement could not be sent, and each of
    /// those gets an `ack_failed` history entry. An error adds no entries.
    fn acknowledge(
        &mut self,
        committed: &[Processed<Self::Handle>],
    ) -> impl Future<Output = anyhow::Result<Vec<usize>>> + Send;

    /// Closes the connection, and forgets the messages that were not acknowledged.
    fn disconnect(&mut self) -> impl Future<Output = ()> + Send;
}

/// What a successful `connect` has shown.
#[derive(Clone, Copy, PartialEq)]
pub enum Connected {
    /// The connection is open, so the source is reported as up.
    Now,
    /// The source connects with its first request. It is reported as up after its first batch.
    OnFirstUse,
}

pub enum ReceiveError {
    /// The source is down. The driver backs off and connects again.
    Disconnected(anyhow::Error),
    /// The connection is fine, but something else that the batch needs has failed. The driver keeps
    /// the connection, backs off, and calls `receive` again.
    Blocked(anyhow::Error),
}

/// A message that is not acknowledged yet.
pub struct Delivery<H> {
    pub message: SourceMessage,
    pub handle: H,
    /// The message's room in the budget. Reserve it before the message is read into memory.
    pub reservation: Reservation,
}

/// A delivery, and what intake did with it.
pub struct Processed<H> {
    pub delivery: Delivery<H>,
    pub outcome: SourceOutcome,
}
