//! Finds damage in the ledger, and repairs a notification that cannot be read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{AuditEntry, IntegrityProblem, ResourceKind},
    model::{NotificationId, Seq, State, Tenant},
    ops::{
        context::Ops,
        error::{OpError, Result},
        operation::{EndpointSpec, Operation},
        parameters::PageCursor,
        principal::{OPERATORS, STAFF},
    },
};

/// Verifies one page of notifications. The last page has none, and verifies the stored counts.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Verify {
    /// The previous page's `next`.
    pub cursor: Option<PageCursor>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Verified")]
pub struct VerifyReport {
    /// How many notifications were checked for this page.
    pub checked: u64,
    pub flaws: Vec<IntegrityProblem>,
    pub next: Option<PageCursor>,
}

impl Operation for Verify {
    type Output = VerifyReport;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::get(
            "/v1/ledger/verify",
            "Check every notification against didsend's guarantees, a page at a time",
            STAFF,
        )
    }

    async fn run(self, ops: &Ops) -> Result<VerifyReport> {
        ops.require_all_tenants("`verify`")?;
        let after = Seq(self.cursor.map_or(i64::MIN, |cursor| cursor.0));
        let (checked, mut problems) = ops.ledger.verify(after).await?;
        if checked.is_empty() {
            problems = ops.ledger.verify_counts().await?;
        }
        Ok(VerifyReport {
            checked: checked.len() as u64,
            flaws: problems,
            next: checked.last().map(|last| PageCursor(last.0)),
        })
    }
}

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    /// The ID of a notification that cannot be read
    pub id: NotificationId,
    /// What happened to the notification. This note stays in its history
    #[arg(long, value_name = "TEXT")]
    pub note: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Repaired")]
pub struct RepairReport {
    pub id: NotificationId,
    pub tenant: Tenant,
    pub state: State,
}

impl Operation for Repair {
    type Output = RepairReport;

    fn endpoint() -> EndpointSpec {
        let summary = "Rebuild an unreadable notification from its history. It is never sent again";
        EndpointSpec::post("/v1/ledger/repair", summary, OPERATORS)
    }

    async fn run(self, ops: &Ops) -> Result<RepairReport> {
        let Self { id, note } = self;
        // Several tenants may each have a notification with this ID.
        let mut candidates = ops.ledger.repair_candidates(&id).await?;
        if let Some(tenant) = &ops.tenant {
            candidates.retain(|candidate| candidate.tenant == *tenant);
        }
        if candidates.is_empty() {
            return Err(OpError::unknown_notification(&id));
        }
        let Some(damaged) = candidates.into_iter().find(|candidate| !candidate.is_readable) else {
            let why = "nothing was changed: the notification can be read, so it needs no repair; \
                       to stop it, run `didsend cancel`";
            return Err(OpError::Refused(why.into()));
        };
        let audit_entry = AuditEntry {
            tenant: Some(damaged.tenant.clone()),
            id: Some(id.to_string()),
            ..ops.audit_entry("repair", ResourceKind::Notification, Some(&note))?
        };
        let state = ops.ledger.repair(&damaged, &audit_entry).await?.state();
        Ok(RepairReport { id, tenant: damaged.tenant, state })
    }
}
