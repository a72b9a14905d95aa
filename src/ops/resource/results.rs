//! What the generic operations return, and how they identify a resource.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{AuditEntry, ResourceKind},
    model::{NotificationId, Tenant, TransitionError},
    ops::{context::Ops, error::Result, parameters::PageCursor},
};

/// The fields that every kind of resource has. Results and audit entries are built from them.
pub struct ResourceInfo<Id> {
    pub id: Id,
    pub tenant: Tenant,
    pub revision: u32,
    /// Empty for a kind of resource that has no states.
    pub state: String,
    pub reason: String,
}

impl<Id: Display> ResourceInfo<Id> {
    /// Fails if a revision is expected, and the resource is at another.
    pub fn require_revision(&self, expected: Option<u32>) -> Result<()> {
        if expected.is_some_and(|expected| expected != self.revision) {
            return Err(TransitionError::Changed(self.revision).into());
        }
        Ok(())
    }

    /// Builds an audit entry for an action on this resource.
    pub fn audit_entry(
        &self,
        ops: &Ops,
        action: &str,
        resource_kind: ResourceKind,
        note: Option<&String>,
    ) -> Result<AuditEntry> {
        Ok(AuditEntry {
            tenant: Some(self.tenant.clone()),
            id: Some(self.id.to_string()),
            ..ops.audit_entry(action, resource_kind, note)?
        })
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct ListPage<T> {
    pub items: Vec<T>,
    /// The `cursor` for the next page, if there is one.
    pub next: Option<PageCursor>,
}

/// What an action did, and the resource as it is afterwards.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Result")]
pub struct ActionResult<T> {
    /// What was done, in words.
    pub result: String,
    /// The number of the request for approval, if the action waits for a second operator.
    pub approval: Option<i64>,
    /// The ID of the new notification, if a replay created one.
    pub replay: Option<NotificationId>,
    #[serde(flatten)]
    pub resource: T,
}

impl<T> ActionResult<T> {
    pub fn new(result: impl Into<String>, resource: T) -> Self {
        Self { result: result.into(), approval: None, replay: None, resource }
    }

    pub fn with_resource<U>(self, resource: U) -> ActionResult<U> {
        ActionResult { result: self.result, approval: self.approval, replay: self.replay, resource }
    }
}

/// A resource to act on. The items that a preview returns can be passed unchanged.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Target<Id> {
    pub id: Id,
    pub tenant: Option<Tenant>,
    /// Refuse the action if the resource is no longer at this revision.
    pub revision: Option<u32>,
}

impl<Id> Target<Id> {
    pub fn with_id<Other>(&self, id: Other) -> Target<Other> {
        Target { id, tenant: self.tenant.clone(), revision: self.revision }
    }
}

/// What a bulk action did to one resource, or what a preview says that it would do.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct ItemResult<Id> {
    #[serde(flatten)]
    pub target: Target<Id>,
    pub state: Option<String>,
    pub reason: Option<String>,
    pub ok: bool,
    /// What was done, or why it was refused, in words.
    pub result: String,
    /// The number of the request for approval, if the action waits for a second operator.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<i64>,
}

impl<Id> ItemResult<Id> {
    /// The result for a resource that was read, with its state and current revision.
    pub(in crate::ops) fn for_resource(info: ResourceInfo<Id>, result: Result<String>) -> Self {
        let ResourceInfo { id, tenant, revision, state, reason } = info;
        let target = Target { id, tenant: Some(tenant), revision: Some(revision) };
        Self {
            state: if state.is_empty() { None } else { Some(state) },
            reason: Some(reason),
            ..Self::for_target(target, result)
        }
    }

    /// The result for a resource whose state is not known, as when it was not found.
    pub fn for_target(target: Target<Id>, result: Result<String>) -> Self {
        Self {
            target,
            state: None,
            reason: None,
            ok: result.is_ok(),
            result: result.unwrap_or_else(|error| error.to_string()),
            approval: None,
        }
    }

    pub fn with_text_id(self) -> ItemResult<String>
    where
        Id: Display,
    {
        let Self { target, state, reason, ok, result, approval } = self;
        let target = target.with_id(target.id.to_string());
        ItemResult { target, state, reason, ok, result, approval }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct BulkResult<Id> {
    pub items: Vec<ItemResult<Id>>,
    /// In a preview, the items whose recipient may or may not be the one in `to`. They are left alone.
    #[serde(default = "Vec::<ItemResult<Id>>::new")]
    #[schemars(!default)]
    pub near_matches: Vec<ItemResult<Id>>,
    /// In a preview, the `cursor` for the next page.
    pub next: Option<PageCursor>,
}
