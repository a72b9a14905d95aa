//! The few batch operations that a database must offer. Each is one statement per table.

use std::collections::{BTreeMap, HashMap};

use super::{Result, Routing};
use crate::model::{
    Defaults, Entry, Fingerprint, FixedRequest, Lane, Message, Notification, NotificationId,
    PayloadHash, Priority, Record, Seq, State, Step, Tenant, Time, VendorName,
};

/// A write transaction. Rows that it has read are its own until it ends, and dropping it rolls
/// it back.
pub(super) trait Batch {
    /// The ledger's clock, read once the transaction had begun.
    fn now(&self) -> Time;

    async fn known(&mut self, ids: &[(&Tenant, &NotificationId)]) -> Result<Vec<Known>>;

    /// Numbers for `count` new notifications, in ascending order.
    async fn reserve(&mut self, count: usize) -> Result<Vec<Seq>>;

    async fn records(&mut self, seqs: &[Seq]) -> Result<Vec<Record>>;

    /// The most urgent rows whose next step has come.
    async fn due(&mut self, vendor: &VendorName, lane: Lane, limit: usize) -> Result<Vec<Record>>;

    /// Each row's message, and the request fixed under the given terms, if there is one.
    async fn contents(&mut self, rows: &[(Seq, Fingerprint)]) -> Result<HashMap<Seq, Content>>;

    async fn commit(self, writes: &Writes<'_>) -> Result<()>;
}

/// What is needed to tell a duplicate from a conflict.
pub(super) struct Known {
    pub seq: Seq,
    pub tenant: Tenant,
    pub id: NotificationId,
    pub hash: PayloadHash,
    pub defaults: Defaults,
}

#[derive(Clone)]
pub(super) struct Content {
    pub message: Message,
    pub request: Option<FixedRequest>,
}

#[derive(Default)]
pub(super) struct Writes<'a> {
    pub inserted: Vec<(Record, &'a Notification, &'a Routing)>,
    pub updated: Vec<Record>,
    pub history: Vec<(Seq, Entry)>,
    /// By history position.
    pub replies: Vec<(Seq, u32, &'a str)>,
    pub requests: Vec<(Seq, Fingerprint, FixedRequest)>,
    pub counts: BTreeMap<(Tenant, VendorName, State), i64>,
    pub probe: bool,
}

impl Writes<'_> {
    pub fn count(&mut self, record: &Record, state: State, change: i64) {
        let key = (record.tenant.clone(), record.vendor.clone(), state);
        *self.counts.entry(key).or_default() += change;
    }
}

/// The stored number of the queue that a step waits in. Within a lane, lower goes first: a repeat
/// has a window to meet, so it passes any backlog.
pub(super) fn queue(step: Step, priority: Priority) -> u8 {
    match (step, priority) {
        (Step::LapseLease | Step::Expire | Step::GiveUp, _) => 0,
        (Step::Look, _) => 1,
        (Step::Repeat, _) => 2,
        (Step::Call, Priority::High) => 3,
        (Step::Call, Priority::Normal) => 4,
        (Step::Call, Priority::Low) => 5,
    }
}

pub(super) fn queues(lane: Lane) -> &'static [u8] {
    match lane {
        Lane::Timers => &ALL_QUEUES[..1],
        Lane::Looks => &ALL_QUEUES[1..2],
        Lane::Calls => &ALL_QUEUES[2..],
    }
}

pub(super) const ALL_QUEUES: &[u8] = &[0, 1, 2, 3, 4, 5];
