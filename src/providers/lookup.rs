//! A query to a vendor's records, and its answer one page at a time.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::model::{IdempotencyKey, LookupFault, Message, Policy, Record, Time, VendorRecord};

/// Asks what the vendor has recorded for one notification.
pub struct LookupQuery<'a> {
    pub key: IdempotencyKey,
    /// As the vendor got it, and so without any suppressed recipient.
    pub message: Cow<'a, Message>,
    /// The vendor's ID for the message, if we know it. An adapter may ask by it instead of by key.
    pub message_id: Option<&'a str>,
    /// The earliest and latest times at which the vendor can have taken the message.
    pub period: (Time, Time),
    pub now: Time,
    /// We are looking for a duplicate, so the first accepted message does not end the search.
    pub seeks_duplicates: bool,
}

impl<'a> LookupQuery<'a> {
    pub fn about(record: &'a Record, message: &'a Message, policy: &Policy, now: Time) -> Self {
        Self {
            key: record.key,
            message: message.without_suppressed(&record.delivery_state.recipients),
            message_id: record.vendor_message_id(),
            period: record.possible_send_period(policy).unwrap_or((now, now)),
            now,
            seeks_duplicates: false,
        }
    }

    /// The query as it would be if the reply had been lost, and the message ID with it.
    pub fn by_key(self) -> Self {
        Self { message_id: None, ..self }
    }

    /// The ID to ask by, if any. A duplicate has another ID, so only our key can find it.
    pub(super) fn id_to_ask_by(&self) -> Option<&'a str> {
        if self.seeks_duplicates { None } else { self.message_id }
    }

    /// Whether this page is enough, so that later pages need not be read.
    pub(super) fn is_answered_by(&self, page: &LookupPage) -> bool {
        page.has_acceptance() && !self.seeks_duplicates
    }
}

/// Which page of the answer to fetch. The default is the first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LookupCursor {
    /// Which list to read, where there are several, such as one for each day.
    pub list: usize,
    /// How many pages of that list have been read.
    pub page: u32,
    /// The vendor's own link, token or ID for the page.
    pub token: Option<String>,
    /// A hash of each of our records on earlier pages. A message that is sent while we read pushes
    /// the others down the list. We may then see one record twice, and that is not a duplicate.
    seen: Vec<u64>,
}

impl LookupCursor {
    /// An alert about duplicates would gain nothing from an exact count above this.
    const MAX_SEEN: usize = 100;

    pub(super) fn next_page(&self, token: Option<String>) -> Self {
        Self { page: self.page + 1, token, ..self.clone() }
    }

    pub(super) fn next_list(&self) -> Self {
        Self { list: self.list + 1, page: 0, token: None, ..self.clone() }
    }

    /// `identity` is any text that tells one of the vendor's records from another.
    pub(super) fn has_seen(&self, identity: &str) -> bool {
        self.seen.contains(&hash(identity))
    }

    pub(super) fn mark_seen(&mut self, identity: &str) {
        if self.seen.len() < Self::MAX_SEEN {
            self.seen.push(hash(identity));
        }
    }
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// One page of an answer. If the only page has no records, the message is absent, so a record that
/// is not understood must be listed as a fault and never left out.
pub struct LookupPage {
    pub records: Vec<Result<VendorRecord, LookupFault>>,
    pub next: Option<LookupCursor>,
}

impl LookupPage {
    /// A page with no page after it.
    pub fn last(records: impl IntoIterator<Item = Result<VendorRecord, LookupFault>>) -> Self {
        Self { records: records.into_iter().collect(), next: None }
    }

    /// Sets the next page. If we cannot tell what comes next, the lookup has failed, but any
    /// accepted message on this page still counts.
    pub(super) fn followed_by(
        mut self,
        next: Result<Option<LookupCursor>, LookupFault>,
    ) -> Result<Self, LookupFault> {
        match next {
            Ok(next) => self.next = next,
            Err(fault) if self.has_acceptance() => self.records.push(Err(fault)),
            Err(fault) => return Err(fault),
        }
        Ok(self)
    }

    fn has_acceptance(&self) -> bool {
        self.records.iter().flatten().any(VendorRecord::is_accepted)
    }
}
