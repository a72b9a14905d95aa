//! Who acted on a notification, and what an operator can decide about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Who acted: an operator, a system user, or a tenant through the API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Actor(pub String);

/// An operator's own conclusion about whether a message went out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ManualResolution {
    Sent,
    Failed,
}

/// Who asked for a resend or a replay, who approved it, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Authorization {
    pub by: Actor,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved_by: Option<Actor>,
    pub note: String,
}
