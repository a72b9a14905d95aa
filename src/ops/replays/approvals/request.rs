//! Turns a stored request for approval back into the replay that it asks for.

use crate::{
    ledger::{ApprovalRequest, ResourceKind},
    ops::{
        archive::redrive::Redrive,
        context::Ops,
        error::{OpError, Result},
        replays::{
            action::{ReplayAction, Replayed},
            replay::Replay,
        },
        resource::Resource,
    },
};

/// Returns the requested replay, and the current state of the resource that it acts on. Fails if
/// the request no longer applies.
pub(super) async fn load_replay<R: ReplayAction>(
    ops: &Ops,
    approval: &ApprovalRequest,
) -> Result<(R, Replayed<R>)> {
    let unreadable =
        || OpError::Refused("the request cannot be read by this version; ask again".into());
    let replay = R::deserialize(&approval.request).map_err(|_| unreadable())?;
    let id = approval.id.parse().map_err(|_| unreadable())?;
    let ops = Ops { tenant: Some(approval.tenant.clone()), ..ops.clone() };
    let stored = R::Resource::find(&ops, &id).await?;
    R::require_still_wanted(&ops, &stored, approval.requested_at).await?;
    Ok((replay, stored))
}

/// Describes what the requested replay would do now.
pub(super) async fn dry_run_request(ops: &Ops, approval: &ApprovalRequest) -> Result<String> {
    match approval.subject {
        ResourceKind::Archive => load_and_validate::<Redrive>(ops, approval).await,
        _ => load_and_validate::<Replay>(ops, approval).await,
    }
}

async fn load_and_validate<R: ReplayAction>(
    ops: &Ops,
    approval: &ApprovalRequest,
) -> Result<String> {
    let (replay, stored) = load_replay::<R>(ops, approval).await?;
    replay.validate(ops, &stored).await
}

pub(super) fn request_not_waiting(number: i64) -> OpError {
    OpError::NotFound(format!(
        "no request {number} is waiting; if it was decided, `didsend log` says how"
    ))
}
