//! The filters that select notifications, for a list or a bulk action.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::NotificationFilter,
    model::{Reason, RecipientQuery, State, VendorName},
    ops::{
        context::Ops,
        parameters::{AgeFilter, NameValue, parse_enum},
    },
};

/// The filters of a list of notifications. A notification must match every filter that is given.
#[derive(Clone, Default, PartialEq, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Notifications {
    /// PREPARED, PENDING, SENDING, SENT, UNKNOWN, FAILED or SKIPPED
    #[arg(long, value_parser = parse_enum::<State>)]
    pub state: Option<State>,
    /// With this reason code, such as `attempts_spent`
    #[arg(long, value_parser = parse_enum::<Reason>)]
    pub reason: Option<Reason>,
    /// To this recipient, however the address or number was typed. `list` also shows numbers that
    /// only might be the same, but commands that change notifications skip those
    #[arg(long, value_name = "RECIPIENT")]
    pub to: Option<String>,
    /// About this order
    #[arg(long, value_name = "ID")]
    pub order: Option<String>,
    /// With this label, as NAME=VALUE
    #[arg(long, value_name = "NAME=VALUE")]
    pub label: Option<NameValue>,
    /// Through this vendor
    #[arg(long, value_name = "NAME")]
    pub vendor: Option<VendorName>,
    /// With this message ID at the vendor
    #[arg(long, value_name = "ID")]
    pub vendor_message_id: Option<String>,
    /// Assigned to this person
    #[arg(long, value_name = "NAME")]
    pub assigned_to: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    pub age: AgeFilter,
    /// Show recipients unmasked. A viewer may not use this
    #[arg(skip)]
    #[serde(default)]
    pub reveal: bool,
}

impl Notifications {
    /// Converts these filters to the ledger's, limited to the caller's tenant. It matches only the
    /// recipients who are certainly the one in `to`.
    pub(super) fn ledger_filter(&self, ops: &Ops) -> NotificationFilter {
        let (created_before, created_after) = self.age.bounds(ops.ledger.now());
        let given = self.clone();
        NotificationFilter {
            tenant: ops.tenant.clone(),
            state: given.state,
            reason: given.reason,
            addresses: self.recipient(ops).map(|recipient| recipient.certain),
            order: given.order,
            label: given.label.map(|label| label.0),
            vendor: given.vendor,
            vendor_message_id: given.vendor_message_id,
            assignee: given.assigned_to.map(|name| ops.assignee_named(&name)),
            created_before,
            created_after,
            ..NotificationFilter::default()
        }
    }

    pub(super) fn recipient(&self, ops: &Ops) -> Option<RecipientQuery> {
        Some(ops.recipient(self.to.as_deref()?))
    }

    /// Whether no filter is given. `reveal` is not a filter.
    pub fn matches_everything(&self) -> bool {
        *self == Self { reveal: self.reveal, ..Self::default() }
    }
}
