//! A lookup asks a vendor what it did with a notification. These are the answers that it can give,
//! and what can be concluded from them. `absence.rs` decides when "not found" is believed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    delivery::DeliveryReport,
    ids::{IdentityFingerprint, VendorName},
    retry::RetryAfter,
    time::Time,
};

/// One round of asking the vendor about one notification. It may take several requests.
#[derive(Clone, Debug, PartialEq)]
pub struct Lookup {
    /// No later than the start of the round's first request.
    pub began: Time,
    pub vendor: VendorName,
    /// The hash of the vendor identity, and so of the account, that was asked.
    pub fingerprint: IdentityFingerprint,
    pub status: Option<u16>,
    pub result: LookupResult,
    /// Whether the lookup searched for every message under our key, and understood every page.
    pub rules_out_duplicates: bool,
    pub canary: Canary,
    pub retry_after: Option<RetryAfter>,
}

/// Every record that the vendor has under one key. An empty list means that the message is absent.
pub type LookupResult = Result<Vec<VendorRecord>, LookupFault>;

/// What a vendor has on record about one message, in a lookup or a statement.
#[derive(Clone, Debug, PartialEq)]
pub enum VendorRecord {
    Accepted { message_id: Option<String>, delivery: DeliveryReport },
    Refused { code: String },
    PossibleMatch(PossibleMatch),
}

impl VendorRecord {
    pub fn is_accepted(&self) -> bool {
        matches!(self, Self::Accepted { .. })
    }
}

/// What a list of vendor records says as a whole.
#[derive(Default)]
pub struct LookupSummary {
    /// Whether any record shows an accepted message.
    pub found: bool,
    /// How many accepted messages the records show. Each record with no ID counts as a separate
    /// message.
    pub message_count: usize,
    pub message_ids: Vec<String>,
    /// Only the reports that have an outcome.
    pub deliveries: Vec<DeliveryReport>,
    /// The vendor's code, if a record shows a refusal.
    pub refusal_code: Option<String>,
    pub possible_matches: Vec<PossibleMatch>,
}

impl LookupSummary {
    /// Whether `message_ids` has reached its limit, so that some IDs may have been left out.
    pub fn is_full(&self) -> bool {
        self.message_ids.len() == MOST_MESSAGE_IDS
    }

    pub fn of(records: &[VendorRecord]) -> Self {
        let mut summary = Self::default();
        for record in records {
            match record {
                VendorRecord::Accepted { message_id, delivery } => {
                    summary.found = true;
                    let is_new = match message_id {
                        Some(id) => add_message_id(&mut summary.message_ids, id),
                        None => true,
                    };
                    summary.message_count += usize::from(is_new);
                    if delivery.outcome.is_some() {
                        summary.deliveries.push(*delivery);
                    }
                }
                VendorRecord::Refused { code } => summary.refusal_code = Some(code.clone()),
                VendorRecord::PossibleMatch(possible_match) => {
                    summary.possible_matches.push(possible_match.clone())
                }
            }
        }
        summary
    }
}

/// Two IDs already prove a duplicate, so a longer list would only cost more to store.
const MOST_MESSAGE_IDS: usize = 10;

/// An ID with no angle brackets. An e-mail's `Message-ID` is written both with and without them.
pub fn bare_message_id(id: &str) -> &str {
    id.trim_matches(['<', '>'])
}

/// Returns whether `id` was added. It is not added if the list has that message already, or is
/// full.
pub(super) fn add_message_id(ids: &mut Vec<String>, id: &str) -> bool {
    let is_new = ids.len() < MOST_MESSAGE_IDS
        && ids.iter().all(|known| bare_message_id(known) != bare_message_id(id));
    if is_new {
        ids.push(id.to_owned());
    }
    is_new
}

/// A vendor's message that resembles ours but lacks our key. It proves nothing, and is shown to an
/// operator to judge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Hint")]
pub struct PossibleMatch {
    pub message_id: String,
    pub status: String,
    pub created_at: Time,
}

/// Why a lookup gave no usable answer. None of these means that the message is absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LookupFault {
    NoReply,
    ErrorStatus,
    Unreadable,
    /// A record has a status that the config does not explain.
    UnknownStatusWord,
    /// A record is for another key than the one that was asked for.
    OtherReference,
    /// A record is for another recipient.
    OtherRecipient,
    /// The recipient is spelled in a way that the vendor's search may not match.
    InexactSearch,
    NoNextPage,
    TooManyPages,
    ForeignPage,
}

/// Whether the lookup could show the canary: another message, which the vendor is known to have
/// accepted. A lookup that cannot show it is behind or misconfigured.
///
/// Once the canary is seen, the notification is searched for again, and only that second answer
/// counts. The lookup could have caught up between the first search and the search for the canary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Canary {
    NotAsked,
    /// The ledger has no accepted message that could serve as a canary.
    NoneExists,
    Missing,
    Visible {
        first_call_began: Time,
    },
}

/// What a lookup proved. Stored in the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LookupConclusion {
    /// The vendor has an accepted message under our key.
    Found,
    /// The vendor has a record that it refused the message.
    Refused,
    /// The message is not listed, and that is believed.
    Absent,
    /// The message is not listed, and no call was in doubt.
    NotListed,
    /// Not listed, but the call could still take effect when the lookup began.
    TooEarly,
    /// Not listed, but there is no later canary yet, and the longer wait without one is not over.
    #[serde(rename = "awaiting_witness")]
    AwaitingCanary,
    /// Not listed, but the lookup did not show the canary either.
    LookupBehind,
    /// Not listed, but the call's reply was unreadable, and no canary has shown that the lookup
    /// works.
    Untested,
    /// Not listed, but the call is so old that the vendor may have dropped its record.
    PastRetention,
    /// Not listed, but the vendor identity has changed since the call.
    #[serde(rename = "config_changed")]
    IdentityChanged,
    /// Not listed, and `on_absent = "hold"` leaves the decision to an operator.
    #[serde(rename = "held")]
    LeftToOperator,
    /// The vendor's list does not hold our keys, but it has a message that resembles ours.
    #[serde(rename = "hinted")]
    PossibleMatch,
    /// The vendor's list does not hold our keys, and has no message that resembles ours.
    #[serde(rename = "no_hint")]
    NoPossibleMatch,
    Failed(LookupFault),
}
