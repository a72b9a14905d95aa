//! What a comparison reports: each discrepancy as it is found, and a summary at the end.

use std::{collections::BTreeMap, io};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    intake::file::statement::StatementCells,
    model::{NotificationId, Record, State, Tenant},
};

// These are plain comments, because doc comments on the variants would change the shape of the
// OpenAPI schema.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DiscrepancyKind {
    // The notification is UNKNOWN, and the statement lists it as accepted.
    WentOut,
    // The notification is UNKNOWN, and the statement lists it as refused.
    Refused,
    // The notification was sent more than once.
    Duplicate,
    // The ledger says that the notification was not sent, and the statement lists it as accepted.
    FailedButSent,
    // The notification is SENT, and the statement lists only a refusal.
    SentButRefused,
    // The notification is SENT, and the statement does not list it.
    Missing,
    // The notification is UNKNOWN, and a statement that covers its calls does not list it.
    Absent,
    // The statement lists a message that this ledger never sent to that vendor.
    NeverSent,
    // The notification is UNKNOWN, and the statement has a message that may or may not be it.
    Hint,
    // A row, or its status word, cannot be understood.
    Unreadable,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Discrepancy {
    pub kind: DiscrepancyKind,
    /// The notification's idempotency key, or else the row's `reference` cell.
    pub reference: Option<String>,
    pub message_ids: Vec<String>,
    /// The line number in the export.
    pub line: Option<u64>,
    pub id: Option<NotificationId>,
    pub tenant: Option<Tenant>,
    /// The notification's state before the statement was applied.
    pub state: Option<State>,
    pub text: String,
    /// For a hint: it is the only one for this notification, and fits no other.
    #[serde(default)]
    pub is_unambiguous: bool,
}

impl Discrepancy {
    /// A discrepancy about a line of the statement. `cells` is `None` if the line has none to show.
    pub(super) fn for_line(
        kind: DiscrepancyKind,
        line: u64,
        cells: Option<&StatementCells>,
        text: &str,
    ) -> Self {
        Self {
            kind,
            reference: cells.and_then(|cells| cells.reference.clone()),
            message_ids: Vec::from_iter(cells.and_then(|cells| cells.message_id.clone())),
            line: Some(line),
            id: None,
            tenant: None,
            state: None,
            text: text.into(),
            is_unambiguous: false,
        }
    }

    pub(super) fn for_notification(kind: DiscrepancyKind, record: &Record, text: &str) -> Self {
        Self {
            kind,
            reference: Some(record.key.to_string()),
            message_ids: Vec::from_iter(record.vendor_message_id().map(String::from)),
            line: None,
            id: Some(record.id.clone()),
            tenant: Some(record.tenant.clone()),
            state: Some(record.state()),
            text: text.into(),
            is_unambiguous: false,
        }
    }
}

/// Receives each discrepancy as it is found. An error ends the comparison.
pub type DiscrepancyReporter<'a> = &'a mut (dyn FnMut(Discrepancy) -> io::Result<()> + Send);

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct StatementSummary {
    /// How many rows the export has.
    pub rows: u64,
    /// How many of the ledger's notifications the export lists.
    pub matched: u64,
    pub discrepancies: BTreeMap<DiscrepancyKind, u64>,
    /// How many notifications were changed.
    pub applied: u64,
    /// How many notifications `accept_hints` resolved as sent.
    #[serde(default)]
    pub accepted_hints: u64,
    /// Sentences that say what was left out, and why.
    #[serde(rename = "remarks")]
    pub notes: Vec<String>,
}

/// One line of the API's response.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StatementLine {
    Discrepancy(Discrepancy),
    Summary(StatementSummary),
}
