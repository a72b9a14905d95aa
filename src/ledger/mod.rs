//! The record and the work queue. It stores what the rules decide, and decides nothing.
//!
//! Every write is a job for one writer, which serves all the jobs that are waiting with one
//! commit. Reads go straight to the database.

mod actions;
mod alerts;
mod approvals;
mod archive;
mod batch;
mod callbacks;
mod clock;
mod commit;
mod due;
mod duty;
mod events;
mod fences;
mod gates;
mod group;
mod jobs;
mod leases;
pub mod postgres_server;
mod query;
mod read;
mod repair;
mod retention;
mod rows;
mod standing;
mod store;
mod trends;
mod unreadable;
mod verify;
mod writer;

use std::{ops::Deref, sync::Arc, time::Duration};

pub use actions::{About, Deed, LogFilter, Logged};
pub use approvals::{Approval, ApprovalFilter};
pub use archive::{ArchiveFilter, Archived, EntryState, Fault, Handling, Legible, Poison, digest};
pub use events::QueuedEvent;
pub use jobs::{
    Admission, Change, Changed, Claim, Lineage, Offer, Pressure, Routing, Submission, Task, Ticket,
    Work, Worked,
};
pub use leases::LeaseGuard;
pub use query::{AlertPost, Backlog, Filter, Firing, Page, Stored, StoredEntry, Tally};
pub use standing::Standing;
pub use store::{Database, Opening};
#[cfg(test)]
pub use store::{Ran, Row, SQLITE_MIGRATOR, Sql as Statement, SqliteConnection};
use tokio::sync::{Notify, mpsc, oneshot, watch};
pub use verify::Flaw;
pub use writer::WriteCounts;

use self::{
    group::Rules,
    jobs::Job,
    store::{Sql, Store},
    writer::Wakers,
};
use crate::model::{
    Evidence, IdempotencyKey, Lane, Namespace, NotificationId, Policies, Seq, Subscription, Tenant,
    Time, VendorName,
};

/// How often a waiting worker asks what is due, and so how soon it sees another process's write.
pub const POLL: Duration = Duration::from_millis(250);

/// An idle gateway's cost is its polls, and only a call is in a hurry.
pub fn poll_of(lane: Lane) -> Duration {
    if lane == Lane::Calls { POLL } else { POLL * 3 }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LedgerError {
    #[error(
        "there is no ledger at {0}; check `database` in the config, or create one with `didsend migrate`"
    )]
    Missing(String),
    #[error("the ledger at {0} has an older schema; upgrade it with `didsend migrate`")]
    Outdated(String),
    #[error("the ledger at {0} has a newer format than this didsend can use; upgrade didsend")]
    TooNew(String),
    #[error(
        "the ledger at {at} cannot be opened: {cause}; check `database` in the config, and that didsend may use it"
    )]
    CannotOpen { at: String, cause: String },
    #[error(
        "the config says namespace = {configured:?}, but the ledger's is {stored:?}; changing it \
         would change every idempotency key, so put it back or use a new ledger"
    )]
    NamespaceChanged { configured: String, stored: String },
    #[error("the ledger holds a row that this version cannot read: {0}")]
    Unreadable(String),
    #[error(
        "the notification {id:?} cannot be read ({cause}), so didsend will not send or change it; see runbooks/unreadable-row.md"
    )]
    UnreadableRow { id: String, cause: String },
    #[error("the ledger is unavailable: {0}")]
    Unavailable(String),
    /// The database is up, and did not carry out one statement.
    #[error("the ledger is unavailable: {0}")]
    Rejected(String),
    #[error("the notification has just been removed, as `retention.records` asks")]
    Removed,
    #[error(
        "the ledger is a backup, which has forgotten whatever was sent since {0}; if it is to take the place of the original, run `didsend ledger restored`"
    )]
    Backup(Time),
    #[error(
        "the ledger has been copied to {0}, and two would send everything twice; point `database` there, or go back to this one with `didsend ledger restored`"
    )]
    Copied(String),
    #[error("{0}")]
    Refused(String),
    #[error("other gateways kept writing the same rows first")]
    Contended,
}

impl LedgerError {
    /// Says which notification an unreadable value belongs to.
    fn in_row(self, id: String) -> Self {
        match self {
            Self::Unreadable(cause) => Self::UnreadableRow { id, cause },
            other => other,
        }
    }

    /// Whether the other jobs of a group might succeed without one of them.
    pub fn may_be_one_jobs_fault(&self) -> bool {
        matches!(self, Self::Rejected(_) | Self::Unreadable(_) | Self::Refused(_))
    }
}

impl From<sqlx::Error> for LedgerError {
    fn from(error: sqlx::Error) -> Self {
        const DEADLOCK: &str = "40P01";
        // Bad data, a broken constraint, a program limit, a trigger's error, and a timeout.
        const REJECTIONS: [&str; 5] = ["22", "23", "54", "P0", "57014"];
        match error.as_database_error().and_then(|error| error.code()) {
            Some(code) if code == DEADLOCK => Self::Contended,
            Some(code) if REJECTIONS.iter().any(|start| code.starts_with(start)) => {
                Self::Rejected(crate::ledger::postgres_server::describe(&error))
            }
            _ => Self::Unavailable(crate::ledger::postgres_server::describe(&error)),
        }
    }
}

impl From<rusqlite::Error> for LedgerError {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::{ConstraintViolation, TooBig, TypeMismatch};
        match error.sqlite_error_code() {
            Some(ConstraintViolation | TooBig | TypeMismatch) => Self::Rejected(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl From<tokio::task::JoinError> for LedgerError {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::Unavailable(error.to_string())
    }
}

pub type Result<T, E = LedgerError> = std::result::Result<T, E>;

#[derive(Clone)]
pub struct Ledger {
    store: Arc<Store>,
    rules: Arc<Rules>,
    jobs: mpsc::Sender<Job>,
    wakers: Arc<Wakers>,
    write_counts: watch::Receiver<WriteCounts>,
}

impl Ledger {
    /// `namespace` is the config's. A new ledger with none gets a random one.
    pub async fn open(
        database: &Database,
        opening: Opening,
        namespace: Option<&str>,
        policies: Arc<Policies>,
        subscriptions: Vec<Subscription>,
    ) -> Result<Self> {
        let store = Arc::new(Store::open(database, opening).await?);
        let proposed = namespace.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        let stored = stored_namespace(&store, &proposed).await?;
        if namespace.is_some() && stored != proposed {
            return Err(LedgerError::NamespaceChanged { configured: proposed, stored });
        }
        let wakers = Arc::new(Wakers::default());
        let rules = Arc::new(Rules {
            namespace: Namespace::named(&stored),
            policies,
            subscriptions,
            own_calls: Default::default(),
        });
        let (counts, write_counts) = watch::channel(WriteCounts::default());
        let jobs = writer::spawn(store.clone(), rules.clone(), wakers.clone(), counts);
        Ok(Self { store, rules, jobs, wakers, write_counts })
    }

    /// Stores what is new, and answers in order once that is durable.
    pub async fn admit(&self, submissions: Vec<Submission>) -> Result<Vec<Admission>> {
        self.ask(|answer| Job::Admit(submissions, answer)).await
    }

    pub async fn work(&self, work: Work) -> Result<Worked> {
        self.ask(|answer| Job::Work(work, answer)).await
    }

    pub async fn change(&self, change: Change) -> Result<Changed> {
        self.work(Work { changes: vec![change], claim: None }).await?.only_change()
    }

    /// Has the rules look at these rows again, with nothing new but the time and the config.
    pub async fn pass_time(&self, seqs: &[Seq]) -> Result<()> {
        self.tell(seqs, &Evidence::TimePassed).await.map(drop)
    }

    /// The same evidence for each, in one commit. Returns those that are still there.
    pub async fn tell(&self, seqs: &[Seq], evidence: &Evidence) -> Result<Vec<Changed>> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let changes = seqs.iter().map(|&seq| Change::new(seq, evidence.clone())).collect();
        Ok(self.work(Work { changes, claim: None }).await?.changed.into_iter().flatten().collect())
    }

    pub fn key(&self, tenant: &Tenant, id: &NotificationId) -> IdempotencyKey {
        self.rules.namespace.key(tenant, id)
    }

    /// Succeeds only if a write can be committed now.
    pub async fn probe(&self) -> Result<()> {
        self.ask(Job::Probe).await
    }

    pub fn write_counts(&self) -> WriteCounts {
        self.write_counts.borrow().clone()
    }

    /// Rung when this process commits a step for that lane that cannot wait for a poll.
    pub fn waker(&self, vendor: &VendorName, lane: Lane) -> Arc<Notify> {
        self.wakers.of(vendor, lane)
    }

    /// Returns only if the writer has died.
    pub async fn writer_stopped(&self) {
        self.jobs.closed().await;
    }

    async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job) -> Result<T> {
        let stopped = || LedgerError::Unavailable("its writer has stopped".into());
        let (answer, answered) = oneshot::channel();
        self.jobs.send(job(answer)).await.map_err(|_| stopped())?;
        answered.await.map_err(|_| stopped())?
    }
}

/// It becomes `proposed` if there is none yet.
async fn stored_namespace(store: &Store, proposed: &str) -> Result<String> {
    let select = || Sql::new("SELECT namespace FROM ledger");
    if store.all(select()).await?.is_empty() {
        let insert =
            "INSERT INTO ledger (only_row, namespace) VALUES (1, $1) ON CONFLICT DO NOTHING";
        store.write(Sql::new(insert).bind(proposed)).await?;
    }
    store.one(select()).await?.get(0)
}

/// The reads, and the alert bookkeeping, need no grouping.
impl Deref for Ledger {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
