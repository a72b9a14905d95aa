//! Approves or rejects a request for a replay.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    list::Approvals,
    request::{dry_run_request, load_replay, request_not_waiting},
};
use crate::{
    ledger::{ApprovalRequest, AuditEntry, ResourceKind},
    model::Authorization,
    ops::{
        archive::redrive::Redrive,
        context::Ops,
        error::{OpError, Result},
        parameters::validate_note,
        principal::Principal,
        replays::{action::ReplayAction, checked::run_checks, replay::Replay},
        resource::{Action, ActionResult},
    },
};

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Approve {
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

impl Action<Approvals> for Approve {
    const NAME: &str = "approve";
    const SUMMARY: &str = "Approve another operator's replay, and run its checks again";

    async fn dry_run(&self, ops: &Ops, approval: &ApprovalRequest) -> Result<String> {
        require_second_operator(&ops.principal, approval)?;
        match dry_run_request(ops, approval).await {
            Err(OpError::Refused(why) | OpError::NotFound(why)) => {
                Ok(format!("It would be dropped, as {why}."))
            }
            result => result,
        }
    }

    async fn perform(
        &self,
        ops: &Ops,
        approval: ApprovalRequest,
        _: Option<u32>,
    ) -> Result<ActionResult<ApprovalRequest>> {
        require_second_operator(&ops.principal, &approval)?;
        let audit_entry = decision_audit_entry(ops, &approval, "approve", self.note.as_ref())?;
        let replayed = match approval.subject {
            ResourceKind::Archive => {
                execute_or_drop::<Redrive>(ops, &approval, audit_entry).await?
            }
            _ => execute_or_drop::<Replay>(ops, &approval, audit_entry).await?,
        };
        Ok(replayed.with_resource(approval))
    }
}

/// Fails unless the approver is not the requester, and has proved their identity with a token.
fn require_second_operator(approver: &Principal, approval: &ApprovalRequest) -> Result<()> {
    if approver.actor == approval.requested_by {
        return Err(OpError::Forbidden(
            "you asked for this replay, so another operator must approve it".into(),
        ));
    }
    if !approver.has_token {
        return Err(OpError::Forbidden(
            "only one of the config's operators can approve; pass your --token".into(),
        ));
    }
    Ok(())
}

/// Executes the requested replay. If the replay can never be made, the request is dropped. After
/// any other failure the request keeps waiting.
async fn execute_or_drop<R: ReplayAction>(
    ops: &Ops,
    approval: &ApprovalRequest,
    approve_entry: AuditEntry,
) -> Result<ActionResult<()>> {
    let number = approval.number;
    match execute_request::<R>(ops, approval, approve_entry.clone()).await {
        Err(OpError::Refused(why) | OpError::NotFound(why)) => {
            let drop_entry = AuditEntry { action: "drop".into(), note: None, ..approve_entry };
            if !ops.ledger.decide_approval(number, &drop_entry).await? {
                return Err(request_not_waiting(number));
            }
            Err(OpError::Refused(format!("request {number} is dropped, as {why}")))
        }
        Err(OpError::NotYet(why) | OpError::Changed(why)) => {
            Err(OpError::NotYet(format!("request {number} still waits, as {why}")))
        }
        result => result,
    }
}

/// Checks the replay again, and executes it in the requester's name. One commit makes the replay
/// and consumes the request, so a request cannot be both rejected and sent.
async fn execute_request<R: ReplayAction>(
    ops: &Ops,
    approval: &ApprovalRequest,
    approve_entry: AuditEntry,
) -> Result<ActionResult<()>> {
    let (replay, stored) = load_replay::<R>(ops, approval).await?;
    let stored = run_checks(&replay, ops, stored, &mut None).await?;
    let replay_entry = AuditEntry {
        by: approval.requested_by.clone(),
        action: "replay".into(),
        note: Some(replay.note().clone()),
        ..approve_entry.clone()
    };
    let replay_entry = replay_entry.consuming_request(approval.number, approve_entry);
    let authorization = Authorization {
        by: approval.requested_by.clone(),
        approved_by: Some(ops.actor()),
        note: replay.note().clone(),
    };
    Ok(replay.execute(ops, stored, None, authorization, replay_entry).await?.with_resource(()))
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Reject {
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

impl Action<Approvals> for Reject {
    const NAME: &str = "reject";
    const SUMMARY: &str = "Reject a replay, or withdraw your own";

    async fn dry_run(&self, _: &Ops, _: &ApprovalRequest) -> Result<String> {
        validate_note(&self.note)?;
        Ok("It would be rejected.".into())
    }

    async fn perform(
        &self,
        ops: &Ops,
        approval: ApprovalRequest,
        _: Option<u32>,
    ) -> Result<ActionResult<ApprovalRequest>> {
        let audit_entry = decision_audit_entry(ops, &approval, "reject", Some(&self.note))?;
        if !ops.ledger.decide_approval(approval.number, &audit_entry).await? {
            return Err(request_not_waiting(approval.number));
        }
        Ok(ActionResult::new("It was rejected, and nothing is sent.", approval))
    }
}

/// Builds the audit entry for a decision. It is filed under the resource that was to be replayed.
fn decision_audit_entry(
    ops: &Ops,
    approval: &ApprovalRequest,
    action: &str,
    note: Option<&String>,
) -> Result<AuditEntry> {
    Ok(AuditEntry {
        tenant: Some(approval.tenant.clone()),
        id: Some(approval.id.clone()),
        detail: Some(format!("request {} by {}", approval.number, approval.requested_by.0)),
        ..ops.audit_entry(action, approval.subject, note)?
    })
}
