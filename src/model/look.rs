//! What a vendor's lookup can say.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, RetryAfter, Time, VendorName};

/// One round of asking the vendor about one notification.
#[derive(Clone, Debug, PartialEq)]
pub struct Look {
    /// No later than the first request of the round.
    pub began: Time,
    pub vendor: VendorName,
    /// The account that was asked.
    pub terms: Fingerprint,
    pub status: Option<u16>,
    pub listing: Listing,
    /// Whether it searched for every message under our key, and understood every page.
    pub is_complete: bool,
    pub witness: Witness,
    pub retry_after: Option<RetryAfter>,
}

/// Every record that the vendor holds under one key. Empty means absent.
pub type Listing = Result<Vec<Listed>, LookupFault>;

#[derive(Clone, Debug, PartialEq)]
pub enum Listed {
    Accepted { message_id: Option<String>, delivery: Option<Delivery> },
    Refused { code: String },
    Likely(Hint),
}

impl Listed {
    pub fn is_accepted(&self) -> bool {
        matches!(self, Self::Accepted { .. })
    }
}

/// What some records say together.
#[derive(Default)]
pub struct Gist {
    pub found: bool,
    /// How many accepted messages they show. A record with no ID counts as one of its own.
    pub messages: usize,
    pub message_ids: Vec<String>,
    pub delivery: Option<Delivery>,
    /// Of a refusal.
    pub code: Option<String>,
    pub hints: Vec<Hint>,
}

impl Gist {
    /// Whether there may be more IDs than it holds.
    pub fn is_full(&self) -> bool {
        self.message_ids.len() == MOST_MESSAGE_IDS
    }

    pub fn of(listing: &[Listed]) -> Self {
        let mut gist = Self::default();
        for listed in listing {
            match listed {
                Listed::Accepted { message_id, delivery } => {
                    gist.found = true;
                    let is_new = match message_id {
                        Some(id) => add_message_id(&mut gist.message_ids, id),
                        None => true,
                    };
                    gist.messages += usize::from(is_new);
                    gist.delivery = gist.delivery.max(*delivery);
                }
                Listed::Refused { code } => gist.code = Some(code.clone()),
                Listed::Likely(hint) => gist.hints.push(hint.clone()),
            }
        }
        gist
    }
}

/// Two IDs already prove a duplicate, so a longer list would only make the row costly.
const MOST_MESSAGE_IDS: usize = 10;

/// An e-mail's `Message-ID` is written both with and without its angle brackets.
pub fn bare_message_id(id: &str) -> &str {
    id.trim_matches(['<', '>'])
}

/// Returns whether it was added: false if the list has that message already, or is full.
pub(super) fn add_message_id(ids: &mut Vec<String>, id: &str) -> bool {
    let is_new = ids.len() < MOST_MESSAGE_IDS
        && ids.iter().all(|known| bare_message_id(known) != bare_message_id(id));
    if is_new {
        ids.push(id.to_owned());
    }
    is_new
}

/// A message that is like ours but lacks our key. It is for a person to weigh, and proves nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hint {
    pub message_id: String,
    pub status: String,
    pub created_at: Time,
}

/// Ordered by precedence: a bounce outranks a delivery, whichever is heard first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Delivery {
    Delivered,
    Undelivered,
}

/// Why a lookup's answer is no answer. None of these is absence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LookupFault {
    NoReply,
    ErrorStatus,
    Unreadable,
    UnknownStatusWord,
    OtherReference,
    OtherRecipient,
    NoNextPage,
    TooManyPages,
    ForeignPage,
}

/// Whether the lookup could show a message that we know the vendor accepted.
/// The witness is asked for before the listing that it vouches for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Witness {
    NotAsked,
    /// The ledger has no success to ask about.
    NoneExists,
    Missing,
    Visible {
        first_call_began: Time,
    },
}

/// What a look proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Found,
    Refused,
    Absent,
    /// Not listed, and no call was in doubt.
    NotListed,
    TooEarly,
    AwaitingWitness,
    LookupBehind,
    Untested,
    PastRetention,
    ConfigChanged,
    Held,
    /// The vendor's list has no key of ours, so it can only hint.
    Hinted,
    NoHint,
    Failed(LookupFault),
}
