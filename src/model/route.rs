//! Routes: the vendors that a notification may go through, in order of preference.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ids::VendorName;

#[derive(Clone, Debug)]
pub struct Route {
    /// In order of preference, and never empty.
    pub vendors: Vec<VendorName>,
    pub on_doubt: OnDoubt,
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
