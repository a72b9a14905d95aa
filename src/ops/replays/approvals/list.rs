//! Requests for approval as a resource: lists those that wait, and shows one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::request::{dry_run_request, request_not_waiting};
use crate::{
    config::Role,
    ledger::{ApprovalFilter, ApprovalRequest, ResourceKind, ResultPage},
    model::{Actor, Tenant, Time},
    ops::{
        context::Ops,
        error::Result,
        resource::{Listable, Resource, ResourceInfo},
    },
};

/// The filters of a list of requests for approval.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Approvals {
    /// Requested by this person
    #[arg(long, value_name = "NAME")]
    pub requested_by: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Approval")]
pub struct ApprovalView {
    pub number: i64,
    pub subject: ResourceKind,
    pub tenant: Tenant,
    /// A notification's ID, or an archive entry's number.
    pub id: String,
    pub requested_by: Actor,
    pub requested_at: Time,
    /// The replay's parameters. A corrected `payload` is included only when an operator fetches a
    /// single request.
    pub request: Value,
    /// What approving would do. Present only when a single request is fetched.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would: Option<String>,
}

impl Listable for Approvals {
    const PATH: &str = "approvals";
    const NOUN: &str = "request for approval";
    const EXPORT_COLUMNS: &str = "number subject tenant id requested_by requested_at request.note \
        request.accept_duplicate_risk request.despite_lookup";
    type Stored = ApprovalRequest;
    type Item = ApprovalView;

    async fn fetch_page(
        &self,
        ops: &Ops,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<ApprovalRequest>> {
        let filter = ApprovalFilter {
            tenant: ops.tenant.clone(),
            requested_by: self.requested_by.clone(),
            ..Default::default()
        };
        Ok(ops.ledger.list_approvals(&filter, before, limit).await?)
    }

    /// Leaves out a corrected `payload`, which is personal data.
    fn to_item(&self, _: &Ops, mut approval: ApprovalRequest) -> ApprovalView {
        if let Some(parameters) = approval.request.as_object_mut() {
            parameters.remove("payload");
        }
        ApprovalView {
            number: approval.number,
            subject: approval.subject,
            tenant: approval.tenant,
            id: approval.id,
            requested_by: approval.requested_by,
            requested_at: approval.requested_at,
            request: approval.request,
            would: None,
        }
    }
}

impl Resource for Approvals {
    type Id = i64;
    type Detail = ApprovalView;

    async fn find(ops: &Ops, &number: &i64) -> Result<ApprovalRequest> {
        let filter = ApprovalFilter {
            number: Some(number),
            tenant: ops.tenant.clone(),
            ..Default::default()
        };
        let approval = ops.ledger.list_approvals(&filter, None, 1).await?.items.pop();
        approval.ok_or_else(|| request_not_waiting(number))
    }

    async fn detail(ops: &Ops, approval: ApprovalRequest) -> Result<ApprovalView> {
        let role = ops.principal.role;
        let would = match dry_run_request(ops, &approval).await {
            Ok(description) => description,
            // The error may quote the archived message, which a viewer must not see.
            Err(_) if role == Role::Viewer && approval.subject == ResourceKind::Archive => {
                "it would be refused".into()
            }
            Err(error) => error.to_string(),
        };
        let mut view = Self::default().to_item(ops, approval.clone());
        view.would = Some(would);
        if role == Role::Operator {
            view.request = approval.request;
        }
        Ok(view)
    }

    /// A request never changes while it waits, so it has one revision and no state.
    fn info(approval: &ApprovalRequest) -> ResourceInfo<i64> {
        ResourceInfo {
            id: approval.number,
            tenant: approval.tenant.clone(),
            revision: 1,
            state: String::new(),
            reason: format!("{} {}", approval.subject, approval.id),
        }
    }
}
