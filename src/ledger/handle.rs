//! Opens the ledger, and passes requests to its writer.

use std::{ops::Deref, sync::Arc};

use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::{
    error::{LedgerError, Result},
    local_calls::LocalCalls,
    requests::{
        Admission, AdmissionRequest, Change, ChangeResult, WorkRequest, WorkResult, WriteRequest,
    },
    store::{Database, OpenMode, Sql, Store},
    tables::bulk,
    write_batch::WriteContext,
    writer::{self, Wakers, WriteCounts},
};
use crate::model::{
    IdempotencyKey, Input, Namespace, NotificationId, Policies, Seq, Subscription, Tenant,
    VendorName, WorkKind,
};

/// An open ledger. Its clones share one writer.
#[derive(Clone)]
pub struct Ledger {
    store: Arc<Store>,
    pub(super) context: Arc<WriteContext>,
    requests: mpsc::Sender<WriteRequest>,
    wakers: Arc<Wakers>,
    write_counts: watch::Receiver<WriteCounts>,
}

impl Ledger {
    /// `namespace` comes from the config. Without one, a new ledger gets a random namespace.
    pub async fn open(
        database: &Database,
        open_mode: OpenMode,
        namespace: Option<&str>,
        policies: Arc<Policies>,
        subscriptions: Vec<Subscription>,
    ) -> Result<Self> {
        let store = Arc::new(Store::open(database, open_mode).await?);
        let proposed = namespace.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        let stored = stored_namespace(&store, &proposed).await?;
        if namespace.is_some() && stored != proposed {
            return Err(LedgerError::NamespaceChanged { configured: proposed, stored });
        }
        let wakers = Arc::new(Wakers::default());
        let context = Arc::new(WriteContext {
            namespace: Namespace::named(&stored),
            policies,
            subscriptions,
            local_calls: LocalCalls::default(),
        });
        let (counts, write_counts) = watch::channel(WriteCounts::default());
        let requests = writer::spawn(store.clone(), context.clone(), wakers.clone(), counts);
        Ok(Self { store, context, requests, wakers, write_counts })
    }

    /// Stores the notifications that are new. Answers each request, in order, once that is durable.
    pub async fn admit(&self, requests: Vec<AdmissionRequest>) -> Result<Vec<Admission>> {
        self.send(|responder| WriteRequest::Admit(requests, responder)).await
    }

    /// Applies some changes and claims some jobs, in one commit.
    pub async fn work(&self, work: WorkRequest) -> Result<WorkResult> {
        self.send(|responder| WriteRequest::Work(work, responder)).await
    }

    pub async fn change(&self, change: Change) -> Result<ChangeResult> {
        self.work(WorkRequest { changes: vec![change], claim: None }).await?.only_change()
    }

    /// Lets the model plan these notifications again, with the current time and config.
    pub async fn reevaluate(&self, seqs: &[Seq]) -> Result<()> {
        self.apply_to_all(seqs, &Input::TimePassed).await.map(drop)
    }

    /// Applies one input to several notifications in one commit. The results leave out any that
    /// have been removed or cannot be read.
    pub async fn apply_to_all(&self, seqs: &[Seq], input: &Input) -> Result<Vec<ChangeResult>> {
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let changes = seqs.iter().map(|&seq| Change::new(seq, input.clone())).collect();
        let result = self.work(WorkRequest { changes, claim: None }).await?;
        Ok(result.changed.into_iter().flatten().collect())
    }

    pub fn idempotency_key(&self, tenant: &Tenant, id: &NotificationId) -> IdempotencyKey {
        self.context.namespace.key(tenant, id)
    }

    /// Succeeds only if a write can be committed now.
    pub async fn check_writable(&self) -> Result<()> {
        self.send(WriteRequest::CheckWritable).await
    }

    pub fn write_counts(&self) -> WriteCounts {
        self.write_counts.borrow().clone()
    }

    /// Is notified when this process commits a step for that worker which is due before its next
    /// poll.
    pub fn waker(&self, vendor: &VendorName, kind: WorkKind) -> Arc<Notify> {
        self.wakers.of(vendor, kind)
    }

    /// Returns only if the writer has died.
    pub async fn writer_stopped(&self) {
        self.requests.closed().await;
    }

    /// Splits `items` into batches that are each small enough for one transaction.
    pub fn split_by_size<T>(
        items: impl IntoIterator<Item = T>,
        size: impl Fn(&T) -> u64,
    ) -> Vec<Vec<T>> {
        bulk::split_by_size(items, size)
    }

    /// Sends a request to the writer, and waits for its answer.
    async fn send<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<Result<T>>) -> WriteRequest,
    ) -> Result<T> {
        let stopped = || LedgerError::Unavailable("its writer has stopped".into());
        let (responder, response) = oneshot::channel();
        self.requests.send(request(responder)).await.map_err(|_| stopped())?;
        response.await.map_err(|_| stopped())?
    }
}

/// Returns the ledger's namespace. If it has none yet, `proposed` is stored first.
async fn stored_namespace(store: &Store, proposed: &str) -> Result<String> {
    let select = || Sql::new("SELECT namespace FROM ledger");
    if store.fetch_all(select()).await?.is_empty() {
        let insert =
            "INSERT INTO ledger (only_row, namespace) VALUES (1, $1) ON CONFLICT DO NOTHING";
        store.write(Sql::new(insert).bind(proposed)).await?;
    }
    store.fetch_one(select()).await?.get(0)
}

/// Reads, and writes that need no write batch, go straight to the store.
impl Deref for Ledger {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
