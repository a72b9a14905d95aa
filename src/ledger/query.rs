//! What can be asked of the ledger without writing, and the shapes of the answers.

use std::collections::BTreeMap;

use crate::model::{Entry, NotificationId, Record, Seq, State, Tenant, Time, VendorName};

/// A record, with the parts of its submission that people search by.
#[derive(Clone, Debug)]
pub struct Stored {
    pub record: Record,
    pub to: String,
    pub labels: BTreeMap<String, String>,
}

pub struct StoredEntry {
    pub entry: Entry,
    pub reply: Option<String>,
}

/// Every condition that is given must hold.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub tenant: Option<Tenant>,
    pub id: Option<NotificationId>,
    pub seqs: Option<Vec<Seq>>,
    pub state: Option<State>,
    pub to: Option<String>,
    pub order: Option<String>,
    pub label: Option<(String, String)>,
    pub vendor: Option<VendorName>,
    pub vendor_message_id: Option<String>,
    pub created_before: Option<Time>,
    pub created_after: Option<Time>,
}

/// Newest first.
pub struct Page {
    pub items: Vec<Stored>,
    /// Where the next page starts, if there is one.
    pub next: Option<Seq>,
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
    pub vendor: VendorName,
    pub since: Time,
}

pub struct AlertPost {
    pub number: i64,
    pub body: String,
}
