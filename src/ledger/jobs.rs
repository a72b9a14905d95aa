//! What the writer can be asked, and what it answers.

use std::{sync::Arc, time::Duration};

use tokio::{sync::oneshot, time::Instant};

use super::{Deed, LeaseGuard, LedgerError, Result};
use crate::model::{
    Compose, Defaults, Entry, Evidence, FixedRequest, Group, Lane, Message, Notification,
    NotificationId, Objection, Original, PayloadHash, Receipt, Record, RouteName, Seq, Sign,
    Tenant, Time, UploadRoom, VendorName, Warrant,
};

pub(super) enum Job {
    Admit(Vec<Submission>, oneshot::Sender<Result<Vec<Admission>>>),
    Work(Work, oneshot::Sender<Result<Worked>>),
    Probe(oneshot::Sender<Result<()>>),
}

impl Job {
    /// Roughly how many rows it touches. A large notification counts as several.
    pub(super) fn weight(&self) -> usize {
        match self {
            Self::Admit(submissions, _) => {
                let weight = |submission: &Submission| match &submission.offer {
                    Offer::Routed(it, _) | Offer::Refused(it) => 1 + it.size / (8 << 10),
                    Offer::IdOnly => 1,
                };
                submissions.iter().map(weight).sum()
            }
            Self::Work(work, _) => work.changes.len() + work.claim.as_ref().map_or(0, |c| c.limit),
            Self::Probe(_) => 1,
        }
    }
}

pub struct Submission {
    pub tenant: Tenant,
    pub id: NotificationId,
    pub offer: Offer,
    /// If a source brought it.
    pub receipt: Option<Receipt>,
    /// If it is a replay.
    pub lineage: Option<Box<Lineage>>,
}

/// A replay is stored in the same commit as the mark on its original, so there can be only one.
pub struct Lineage {
    pub original: Original,
    /// The original's number, if it is a notification.
    pub parent: Option<Seq>,
    /// Nothing is done unless the original is at this revision.
    pub revision: Option<u32>,
    pub warrant: Warrant,
    pub deed: Deed,
}

impl Submission {
    pub(super) fn name(&self) -> (Tenant, NotificationId) {
        (self.tenant.clone(), self.id.clone())
    }
}

pub enum Offer {
    Routed(Notification, Routing),
    /// Today's config refuses it, but it may be a duplicate.
    Refused(Notification),
    /// Its content is not to be had, but it may be a duplicate.
    IdOnly,
}

pub struct Routing {
    pub vendor: VendorName,
    pub route: Option<RouteName>,
    pub defaults: Defaults,
    pub hash: PayloadHash,
}

pub enum Admission {
    New(Arc<Record>),
    Duplicate(Seq),
    Conflict,
    /// It is new, and came without routing.
    NotRouted,
    /// It is new, and was not stored.
    Deferred(Pressure),
    /// It is a replay, and its original does not allow that.
    Refused(Objection),
}

/// Why a tenant's new notification has to wait.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Pressure {
    #[error("the tenant has reached its `max_backlog` of {0} PENDING notifications")]
    Backlog(u64),
    #[error("the tenant has reached its `intake_rate`")]
    Rate(Duration),
}

impl Pressure {
    /// How long until it is worth trying again.
    pub fn wait(self) -> Duration {
        match self {
            Self::Backlog(_) => super::POLL,
            Self::Rate(wait) => wait.max(super::POLL),
        }
    }
}

/// Evidence to record and rows to claim, in one commit. So a worker's slot passes to a new call
/// only together with the outcome of the old one.
#[derive(Clone)]
pub struct Work {
    pub changes: Vec<Change>,
    pub claim: Option<Claim>,
}

#[derive(Clone)]
pub struct Change {
    pub seq: Seq,
    pub evidence: Evidence,
    /// The start of the vendor's reply, kept apart from the history.
    pub reply: Option<String>,
    /// Nothing is done unless the row is at this revision.
    pub revision: Option<u32>,
    /// For the action log, if the evidence changes anything.
    pub deed: Option<Box<Deed>>,
}

impl Change {
    pub fn new(seq: Seq, evidence: Evidence) -> Self {
        Self { seq, evidence, reply: None, revision: None, deed: None }
    }
}

#[derive(Clone)]
pub struct Claim {
    pub vendor: VendorName,
    pub lane: Lane,
    pub limit: usize,
    pub uploads: UploadRoom,
    /// What the lane has seen of the vendor since its last commit.
    pub signs: Vec<Sign>,
    pub compose: Arc<dyn Compose>,
}

#[derive(Default)]
pub struct Worked {
    /// One for each change, in order. `None` if retention has removed its row, or if that cannot
    /// be read.
    pub changed: Vec<Option<Changed>>,
    pub tickets: Vec<Ticket>,
    /// Due rows that the claim put off or set aside. More may be waiting behind them.
    pub passed_over: usize,
    /// Slots are free, and the only rows that are due must wait for an upload to end.
    pub waits_for_uploads: bool,
}

impl Worked {
    pub fn only_change(&mut self) -> Result<Changed> {
        self.changed.pop().flatten().ok_or(LedgerError::Removed)
    }
}

pub struct Changed {
    pub record: Arc<Record>,
    pub entries: Vec<Entry>,
    pub objection: Option<Objection>,
}

/// A committed intent to go to the vendor, or to the producer.
pub struct Ticket {
    pub record: Arc<Record>,
    pub message: Message,
    pub task: Task,
}

pub enum Task {
    Call {
        request: Option<FixedRequest>,
        /// The call's deadline on this process's clock, never later than the ledger's.
        deadline: Instant,
        lease: LeaseGuard,
        /// About how many bytes it uploads.
        size: usize,
        /// The refused groups for which it is the probe.
        probes: Vec<Group>,
    },
    Look {
        began: Time,
        /// Until its turn in the vendor's `rate`.
        wait: Duration,
    },
    CheckBack,
    /// Asks about the record only to see whether the vendor answers.
    Read,
}
