//! Prepared messages, also called half messages. They are stored at once, but sent only after their
//! producer commits them. If the producer stays silent, a *check-back* asks it for its decision.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{ids::Tenant, time::Time};

/// A prepared message's decision, and the progress of its check-backs. Stored as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PreparedMessage {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    #[serde(rename = "asked")]
    pub check_backs_started: u32,
    /// The end of the latest check-back's lease or, once that is answered, when the next is due.
    #[serde(rename = "ask_after", skip_serializing_if = "Option::is_none")]
    pub next_check_back_at: Option<Time>,
    /// Every check-back was made and none brought a decision, so an operator is needed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub abandoned: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Commit,
    Rollback,
}

/// The result of asking the producer for its decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckBackAnswer {
    Decided(Decision),
    /// The producer answered that it does not know yet.
    Unknown,
    NoReply,
    /// An error, or a reply that says neither commit, rollback nor unknown.
    Unreadable,
}

/// When, and how often, a tenant's producer is asked.
#[derive(Clone, Debug)]
pub struct CheckBackPolicy {
    pub first_after: Duration,
    pub every: Duration,
    pub times: u32,
    pub timeout: Duration,
}

/// The policy of each tenant whose producer can be asked.
pub type CheckBackPolicies = Arc<BTreeMap<Tenant, CheckBackPolicy>>;
