//! Routes: the vendors that a notification may go through, in order of preference.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Priority, Time, ids::VendorName};

#[derive(Clone, Debug)]
pub struct Route {
    /// In order of preference, and never empty.
    pub vendors: Vec<VendorName>,
    pub on_doubt: OnDoubt,
    /// For a notification that has no `priority`.
    pub priority: Priority,
    /// For a notification that has no `expires_at`.
    pub expires_after: Option<Duration>,
    /// Whether its notifications' content is hidden, and removed as soon as no call needs it.
    pub is_sensitive: bool,
    pub during_recovery: DuringRecovery,
}

/// What happens to a new notification while a restored ledger is recovering.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DuringRecovery {
    /// It is in doubt, because it may have been sent before the restore.
    #[default]
    Wait,
    /// It is sent at once, at the risk of a duplicate.
    Send,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnDoubt {
    #[default]
    Wait,
    /// Send one more time without waiting, at the risk of a duplicate.
    Resend,
}

/// A resend is one more call although an earlier call is in doubt. This says who accepted the risk
/// of a duplicate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PendingResend {
    /// The route's config says `on_doubt = "resend"`.
    ByRoute,
    #[serde(rename = "by_person")]
    ByOperator,
}

impl Route {
    /// A route with every other setting at its default.
    pub fn through(vendors: Vec<VendorName>) -> Self {
        Self {
            vendors,
            on_doubt: OnDoubt::Wait,
            priority: Priority::default(),
            expires_after: None,
            is_sensitive: false,
            during_recovery: DuringRecovery::Wait,
        }
    }

    /// The expiry of a notification that names none. It counts from when the first call may start.
    pub fn default_expiry(&self, now: Time, send_at: Option<Time>) -> Option<Time> {
        Some(send_at.map_or(now, |send_at| send_at.max(now)) + self.expires_after?)
    }

    pub fn position(&self, vendor: &VendorName) -> Option<usize> {
        self.vendors.iter().position(|candidate| candidate == vendor)
    }

    /// Every vendor once, starting after `vendor` and wrapping round, so that `vendor` comes last.
    pub fn after(&self, vendor: &VendorName) -> impl Iterator<Item = &VendorName> {
        let start = self.position(vendor).map_or(0, |position| position + 1);
        let (earlier, later) = self.vendors.split_at(start);
        later.iter().chain(earlier)
    }
}
