//! A question to a vendor's records, and its answer a page at a time.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::Reply;
use crate::model::{IdempotencyKey, Listed, LookupFault, Message, Policy, Record, Time};

pub struct Question<'a> {
    pub key: IdempotencyKey,
    pub message: &'a Message,
    /// If this is known, an adapter may ask by it instead.
    pub message_id: Option<&'a str>,
    /// When the vendor can have taken the message.
    pub period: (Time, Time),
    pub now: Time,
    /// We are looking for a duplicate, so the first accepted message does not end the search.
    pub counts_all: bool,
}

impl<'a> Question<'a> {
    pub fn about(record: &'a Record, message: &'a Message, policy: &Policy, now: Time) -> Self {
        let period = record.period_of_effect(policy).unwrap_or((now, now));
        Self {
            key: record.key,
            message,
            message_id: record.vendor_message_id(),
            period,
            now,
            counts_all: false,
        }
    }

    /// The ID to ask by, if any. A duplicate has another ID, so it is sought only by our key.
    pub(super) fn sought_id(&self) -> Option<&'a str> {
        self.message_id.filter(|_| !self.counts_all)
    }

    /// Whether this page makes the rest of the answer needless.
    pub(super) fn is_answered_by(&self, page: &Page) -> bool {
        page.has_acceptance() && !self.counts_all
    }

    /// As it would be asked if the reply had been lost.
    pub fn by_key(self) -> Self {
        Self { message_id: None, ..self }
    }
}

/// Where in the answer a request starts. The default is the beginning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cursor {
    /// Which list, where there are several to read.
    pub list: usize,
    /// How many of its pages have been read.
    pub page: u32,
    /// The vendor's own link, token or ID.
    pub mark: Option<String>,
    /// A hash of each of our records on earlier pages. A message that is sent while we read pushes
    /// the others down the list, and a record that we then see twice is no duplicate.
    counted: Vec<u64>,
}

impl Cursor {
    /// More than this adds nothing to an alert.
    const MOST_COUNTED: usize = 100;

    pub fn then(&self, mark: Option<String>) -> Self {
        Self { page: self.page + 1, mark, ..self.clone() }
    }

    pub(super) fn next_list(&self) -> Self {
        Self { list: self.list + 1, page: 0, mark: None, ..self.clone() }
    }

    /// `identity` is whatever tells one of the vendor's records from another.
    pub(super) fn has_counted(&self, identity: &str) -> bool {
        self.counted.contains(&hash(identity))
    }

    pub(super) fn count(&mut self, identity: &str) {
        if self.counted.len() < Self::MOST_COUNTED {
            self.counted.push(hash(identity));
        }
    }
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

pub struct Page {
    pub records: Vec<Result<Listed, LookupFault>>,
    pub next: Option<Cursor>,
}

impl Page {
    pub fn last(records: impl IntoIterator<Item = Result<Listed, LookupFault>>) -> Self {
        Self { records: records.into_iter().collect(), next: None }
    }

    /// If the way on is unclear, the accepted messages on this page still count.
    pub(super) fn followed_by(
        mut self,
        next: Result<Option<Cursor>, LookupFault>,
    ) -> Result<Self, LookupFault> {
        match next {
            Ok(next) => self.next = next,
            Err(fault) if self.has_acceptance() => self.records.push(Err(fault)),
            Err(fault) => return Err(fault),
        }
        Ok(self)
    }

    pub fn has_acceptance(&self) -> bool {
        self.records.iter().flatten().any(Listed::is_accepted)
    }
}

impl Reply {
    /// Only a 200 is a whole answer: a 202 or a 206 says that there is more.
    pub fn answer(&self) -> Result<serde_json::Value, LookupFault> {
        if self.status == 200 { Ok(self.json()) } else { Err(LookupFault::ErrorStatus) }
    }
}
