//! What the driver needs from the rest of the gateway. `engine/sources.rs` implements it.

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{
    budget::BudgetShare,
    health::SourceStatus,
    message::{SourceMessage, SourceOutcome, SourceRejection},
};
use crate::{
    ledger::LedgerError,
    model::{Seq, SourceName, SourceReceipt, Tenant, Time},
};

/// One source's view of the gateway. A source may use its name, its tenant, the time and its
/// budget. The other methods are for the driver.
///
/// Each write is tried once, and is durable when it returns `Ok`.
pub trait SourceContext: Sync {
    fn name(&self) -> &SourceName;

    fn tenant(&self) -> &Tenant;

    /// The time by the ledger's clock.
    fn now(&self) -> Time;

    /// Where the source reserves room for the messages that it reads.
    fn budget(&self) -> &BudgetShare;

    /// Cancelled when the source must stop.
    fn stop(&self) -> &CancellationToken;

    fn report_health(&self, status: SourceStatus, error: Option<String>);

    /// Validates the messages against one snapshot of the config, and commits the valid ones.
    /// Returns one outcome for each message, in order.
    fn submit<'a>(
        &'a self,
        messages: &'a [&'a SourceMessage],
    ) -> BoxFuture<'a, Result<Vec<SourceOutcome>, LedgerError>>;

    fn archive<'a>(
        &'a self,
        rejected: &'a [(&'a SourceMessage, &'a SourceRejection)],
    ) -> BoxFuture<'a, Result<(), LedgerError>>;

    /// Adds `ack_failed` to the history of each notification.
    fn record_failed_acks<'a>(
        &'a self,
        failed: &'a [(Seq, &'a SourceReceipt)],
    ) -> BoxFuture<'a, Result<(), LedgerError>>;
}
