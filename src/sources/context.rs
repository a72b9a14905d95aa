//! What a source needs from the rest of the gateway. `engine` implements it.

use std::{any::Any, net::IpAddr, sync::Arc};

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;

use super::{
    budget::BudgetShare,
    health::SourceStatus,
    message::{SourceMessage, SourceOutcome, SourceRejection},
};
use crate::{
    ledger::LedgerError,
    model::{NotificationId, ReceivedMail, Seq, SourceName, SourceReceipt, Tenant, Time},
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

    /// This source's settings in the config that is in use now, as its kind's own type.
    fn latest_config(&self) -> Option<Arc<dyn Any + Send + Sync>>;

    /// Whether this JSON may be a notification for a sensitive route.
    fn may_be_sensitive(&self, json: &[u8]) -> bool;

    fn mail_intake(&self) -> &dyn MailIntake;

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

/// What a listener needs. Its clients wait for an answer and have tenants of their own, so it does
/// not use the driver.
pub trait MailIntake: Sync {
    /// The tenant of a client that has not logged in. There is one only if no API key is needed.
    fn anonymous_tenant(&self) -> Option<Tenant>;

    fn tenant_with_key(&self, tenant: &str, api_key: &str) -> Option<Tenant>;

    /// Counts one try to log in, and returns whether the client has failed too often. `right_key` is
    /// the key that it gave, if that is right.
    fn is_login_limited<'a>(
        &'a self,
        client: IpAddr,
        right_key: Option<&'a str>,
    ) -> BoxFuture<'a, bool>;

    fn submit<'a>(&'a self, tenant: &'a Tenant, mail: ReceivedMail) -> BoxFuture<'a, MailOutcome>;
}

/// The texts may quote the mail, so they are never logged.
pub enum MailOutcome {
    /// These notifications are durable.
    Stored(Vec<NotificationId>),
    /// These notifications had every recipient already.
    Duplicate(Vec<NotificationId>),
    /// The mail can never be sent.
    Rejected(String),
    TryLater(String),
}
