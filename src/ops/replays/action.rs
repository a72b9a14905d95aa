//! The trait that each kind of replay implements: `Replay` for a notification, and `Redrive` for an
//! archive entry.

use crate::{
    ledger::{AuditEntry, ResourceKind},
    model::{Authorization, Time},
    ops::{
        context::Ops,
        error::Result,
        operation::WireType,
        resource::{ActionResult, Listable, Resource},
    },
};

/// The stored notification or archive entry that a replay acts on.
pub(super) type Replayed<R> = <<R as ReplayAction>::Resource as Listable>::Stored;

/// A kind of replay. It is implemented by the struct of its parameters, and `CheckedReplay` turns
/// it into an `Action`.
pub trait ReplayAction: WireType + Clone {
    type Resource: Resource;
    const RESOURCE_KIND: ResourceKind;
    const SUMMARY: &str;

    /// The operator's reason for the replay.
    fn note(&self) -> &String;

    /// Fails if a request for approval made at `requested_at` no longer applies to the resource.
    fn require_still_wanted(
        ops: &Ops,
        stored: &Replayed<Self>,
        requested_at: Time,
    ) -> impl Future<Output = Result<()>> + Send;

    /// Runs the checks that contact no vendor, and describes what the replay would do.
    fn validate(
        &self,
        ops: &Ops,
        stored: &Replayed<Self>,
    ) -> impl Future<Output = Result<String>> + Send;

    /// Runs the checks that contact a vendor, and returns the resource with the answers recorded.
    /// It adds the history entries that it writes to `revision`, so that they are not mistaken for
    /// someone else's change.
    fn check_with_vendors(
        &self,
        _: &Ops,
        stored: Replayed<Self>,
        _revision: &mut Option<u32>,
    ) -> impl Future<Output = Result<Replayed<Self>>> + Send {
        async { Ok(stored) }
    }

    /// Commits the replay, after it has passed every check.
    fn execute(
        &self,
        ops: &Ops,
        stored: Replayed<Self>,
        revision: Option<u32>,
        authorization: Authorization,
        audit_entry: AuditEntry,
    ) -> impl Future<Output = Result<ActionResult<Replayed<Self>>>> + Send;
}
