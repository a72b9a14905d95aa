//! What can be asked of the ledger without writing, and the shapes of the answers.

mod walk;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) use self::walk::{Conditions, Matched};
use crate::model::{
    Entry, IdempotencyKey, NotificationId, Reason, Record, Seq, State, Tenant, Time, VendorName,
};

/// A record, with the parts of its submission that people search by.
#[derive(Clone, Debug)]
pub struct Stored {
    pub record: Record,
    /// Empty in a bare cancellation, and once it is erased.
    pub to: String,
    pub labels: BTreeMap<String, String>,
}

pub struct StoredEntry {
    pub entry: Entry,
    pub reply: Option<String>,
}

/// Every condition that is given must hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Filter {
    pub tenant: Option<Tenant>,
    pub id: Option<NotificationId>,
    pub key: Option<IdempotencyKey>,
    #[serde(skip)]
    pub seqs: Option<Vec<Seq>>,
    pub state: Option<State>,
    pub reason: Option<Reason>,
    pub assignee: Option<String>,
    pub to: Option<String>,
    pub order: Option<String>,
    pub label: Option<(String, String)>,
    pub vendor: Option<VendorName>,
    pub vendor_message_id: Option<String>,
    pub created_before: Option<Time>,
    pub created_after: Option<Time>,
}

/// Newest first.
pub struct Page<T> {
    pub items: Vec<T>,
    /// Where the next page starts, if there is one.
    pub next: Option<i64>,
}

impl<T> Page<T> {
    /// From up to one more item than was asked for.
    pub(super) fn of(mut items: Vec<T>, limit: u32, number: impl Fn(&T) -> i64) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        Self { next: items.last().filter(|_| has_more).map(number), items }
    }
}

pub struct Tally {
    pub tenant: Tenant,
    pub vendor: VendorName,
    pub state: State,
    pub total: u64,
}

/// Some rows that need attention, and the one that has needed it longest.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub count: u64,
    pub oldest_id: NotificationId,
    pub oldest_since: Time,
}

pub struct Firing {
    pub alert: String,
    /// A vendor's name, a source's, or empty.
    pub about: String,
    pub since: Time,
}

pub struct AlertPost {
    pub number: i64,
    pub body: String,
}
