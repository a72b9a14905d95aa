//! Refusal groups: sets of notifications that a vendor can refuse together while it accepts all
//! others, such as those from one unverified sender.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the notifications of a group have in common.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum GroupKind {
    /// A `from` that the notification supplied, or its domain if the vendor verifies domains.
    Sender,
    /// One of the vendor's message streams.
    Stream,
    /// A `vendor_template`.
    Template,
    /// A kind of message that has its own permission or quota, such as `international SMS`.
    Channel,
}

/// Notifications that a vendor can refuse together, such as all whose sender is
/// `news@shop.example`. The name is stored and shown in alerts, so it is never a recipient or
/// content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Group")]
pub struct RefusalGroup {
    pub kind: GroupKind,
    pub name: String,
}

/// What a temporary refusal (`Throttled` or `AccessRefused`) is about, and so what has to wait.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum RefusalScope {
    /// Our account or config. Only this scope can open the breaker or slow the whole vendor.
    #[default]
    Account,
    Group(RefusalGroup),
    /// The recipient. Only this notification waits.
    Recipient,
}
