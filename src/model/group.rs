//! Groups of notifications that a vendor can refuse together, while it takes all others.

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
    /// A kind of message with its own permission or quota, such as `international SMS`.
    Channel,
}

/// For example, every notification whose sender is `news@shop.example`. The name is stored and
/// shown in alerts, so it is never a recipient or content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub kind: GroupKind,
    pub name: String,
}

/// Whom a refusal that may pass (`Throttled` or `AccessRefused`) is about.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum RefusalScope {
    /// Our account or config. Only this scope can open the breaker or slow the whole vendor.
    #[default]
    Account,
    Group(Group),
    /// Only this notification waits.
    Recipient,
}
