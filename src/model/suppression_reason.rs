//! Why a recipient gets no further messages.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

// These are plain comments, because doc comments on the variants would change the shape of the
// OpenAPI schema.
/// Why an address is on a tenant's suppression list.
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
    strum::EnumString,
    strum::EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum SuppressionReason {
    HardBounce,
    // The recipient marked a message as spam.
    Complaint,
    // The recipient told the vendor to stop, as by replying STOP.
    OptOut,
    // The recipient used one of our unsubscribe links.
    Unsubscribe,
    Manual,
}

/// How a recipient has said that they do not want our messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ComplaintOrOptOut {
    Complaint,
    OptOut,
}
