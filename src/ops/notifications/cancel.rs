//! The parameters of a cancel, which `actions` and `cancel_all` carry out.
//!
//! They have their own file so that the `Action` trait can name `CancelAll` without importing the
//! code that implements that trait.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::filter::Notifications;

/// Stops any further call for a notification.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Cancel {
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
}

/// Cancels every notification that matches a filter.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct CancelAll {
    #[serde(flatten)]
    pub filter: Notifications,
    /// Must be true if no filter is given, to confirm that every notification is to be cancelled.
    #[serde(default)]
    pub all: bool,
    #[serde(flatten)]
    pub cancel: Cancel,
}
