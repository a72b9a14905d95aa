//! An operator's action, as the audit log records it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Actor, Tenant};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schemars(rename = "About")]
pub enum ResourceKind {
    Notification,
    Archive,
    Vendor,
    Recipient,
    Ledger,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Deed")]
pub struct AuditEntry {
    pub by: Actor,
    pub action: String,
    pub subject: ResourceKind,
    pub tenant: Option<Tenant>,
    /// A notification's ID, an archive entry's number, a vendor's name, or a masked recipient.
    pub id: Option<String>,
    pub detail: Option<String>,
    pub note: Option<String>,
    #[serde(skip)]
    pub approval_effect: ApprovalEffect,
}

/// What an action does to a waiting request to replay its subject. The effect is part of the commit
/// that logs the action.
#[derive(Clone, Default)]
pub enum ApprovalEffect {
    #[default]
    Nothing,
    /// The action is the requested replay. It is refused unless the request is still waiting.
    Consume { number: i64, approval: Box<AuditEntry> },
    /// The action means that its subject will not be sent, so the request is dropped.
    Drop,
}

impl AuditEntry {
    /// Marks this action as the replay that request `number` asked for, and that `approval` allows.
    pub fn consuming_request(self, number: i64, approval: Self) -> Self {
        Self {
            approval_effect: ApprovalEffect::Consume { number, approval: approval.into() },
            ..self
        }
    }

    pub fn dropping_request(self) -> Self {
        Self { approval_effect: ApprovalEffect::Drop, ..self }
    }

    pub fn drops_request(&self) -> bool {
        matches!(self.approval_effect, ApprovalEffect::Drop)
    }
}
