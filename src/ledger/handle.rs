//! Opens the ledger, and passes requests to its writers.

use std::{ops::Deref, sync::Arc};

use tokio::{
    sync::{Notify, mpsc, oneshot, watch},
    time::Instant,
};

use super::{
    byte_budget::{BudgetShare, ByteBudget},
    error::{LedgerError, Result},
    local_calls::LocalCalls,
    recipient_key::RecipientKey,
    requests::{
        Admission, AdmissionRequest, Change, ChangeResult, ClaimRequest, EncodedAdmission,
        WorkRequest, WorkResult, WriteRequest,
    },
    standing_claims::{StandingClaim, StandingClaims},
    store::{Database, OpenMode, Store, WriterRole},
    tables::bulk,
    upgrade::upgrade,
    write_batch::WriteContext,
    writer::{Wakers, WriteCounts, Writer},
};
use crate::model::{
    IdempotencyKey, Input, Namespace, NotificationId, Policies, Seq, Subscription, Tenant,
    VendorName, WorkKind,
};

/// An open ledger. Its clones share their connections.
#[derive(Clone)]
pub struct Ledger {
    store: Arc<Store>,
    context: watch::Sender<Arc<WriteContext>>,
    pub(super) recipient_key: Arc<RecipientKey>,
    writer: mpsc::Sender<WriteRequest>,
    /// On SQLite, this is the same as `writer`.
    intake_writer: mpsc::Sender<WriteRequest>,
    wakers: Arc<Wakers>,
    standing_claims: StandingClaims,
    budget: ByteBudget,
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
        if open_mode == OpenMode::Migrate {
            upgrade(database, |_| {}).await?;
        }
        let mut store = Store::open(database, open_mode).await?;
        let proposed = namespace.map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
        let stored = store.load_namespace(&proposed).await?;
        if namespace.is_some() && stored != proposed {
            return Err(LedgerError::NamespaceChanged { configured: proposed, stored });
        }
        let store = Arc::new(store);
        let recipient_key = Arc::new(store.load_recipient_key().await?);
        let context = watch::Sender::new(Arc::new(WriteContext {
            namespace: Namespace::named(&stored),
            recipient_key: recipient_key.clone(),
            policies,
            subscriptions,
            local_calls: LocalCalls::default(),
            fair_shares: Arc::default(),
        }));
        let (counts, write_counts) = watch::channel(WriteCounts::default());
        let wakers = Arc::new(Wakers::default());
        let standing_claims = StandingClaims::default();
        let spawn_writer = |role| {
            let writer = Writer {
                store: store.clone(),
                role,
                context: context.subscribe(),
                wakers: wakers.clone(),
                standing_claims: standing_claims.clone(),
                counts: counts.clone(),
                careful_until: Instant::now(),
            };
            writer.spawn()
        };
        let writer = spawn_writer(WriterRole::General);
        let intake_writer = if store.has_intake_connection() {
            spawn_writer(WriterRole::Intake)
        } else {
            writer.clone()
        };
        let budget = ByteBudget::default();
        Ok(Self {
            store,
            context,
            recipient_key,
            writer,
            intake_writer,
            wakers,
            standing_claims,
            budget,
            write_counts,
        })
    }

    pub(super) fn context(&self) -> Arc<WriteContext> {
        self.context.borrow().clone()
    }

    /// Applies to every commit that begins from now on. No worker that was started under the old
    /// policies may still be claiming, since a call's lease and identity come from these.
    pub fn reconfigure(&self, policies: Arc<Policies>, subscriptions: Vec<Subscription>) {
        let context = WriteContext { policies, subscriptions, ..(*self.context()).clone() };
        self.context.send_replace(Arc::new(context));
    }

    /// Stores the notifications that are new. Answers each request, in order, once that is durable.
    pub async fn admit(&self, requests: Vec<AdmissionRequest>) -> Result<Vec<Admission>> {
        let namespace = self.context.borrow().namespace;
        let encode = |request| EncodedAdmission::new(request, namespace);
        let requests = requests.into_iter().map(encode).collect();
        send(&self.intake_writer, |responder| WriteRequest::Admit(requests, responder)).await
    }

    /// Applies some changes and claims some jobs, in one commit.
    pub async fn work(&self, work: WorkRequest) -> Result<WorkResult> {
        send(&self.writer, |responder| WriteRequest::Work(work, responder)).await
    }

    /// Leaves a claim for calls with the writer, which makes it when a notification for that vendor
    /// arrives through this process.
    pub fn leave_claim(&self, claim: ClaimRequest) -> StandingClaim {
        self.standing_claims.add(claim)
    }

    /// A new worker's access to the byte budget that all workers share.
    pub fn worker_budget(&self) -> BudgetShare {
        self.budget.add_holder()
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
        self.context.borrow().namespace.key(tenant, id)
    }

    /// Succeeds only if a write can be committed now.
    pub async fn check_writable(&self) -> Result<()> {
        send(&self.writer, WriteRequest::CheckWritable).await
    }

    /// Like [`Self::check_writable`], but through the writer that stores new notifications. That
    /// one never waits for a vendor's control.
    pub async fn check_intake_writable(&self) -> Result<()> {
        send(&self.intake_writer, WriteRequest::CheckWritable).await
    }

    pub fn write_counts(&self) -> WriteCounts {
        self.write_counts.borrow().clone()
    }

    /// Is notified when this process commits a step for that worker which is due before its next
    /// poll.
    pub fn waker(&self, vendor: &VendorName, kind: WorkKind) -> Arc<Notify> {
        self.wakers.of(vendor, kind)
    }

    /// Returns only if a writer has died.
    pub async fn writer_stopped(&self) {
        tokio::select! {
            biased;
            () = self.writer.closed() => {}
            () = self.intake_writer.closed() => {}
        }
    }

    /// Splits `items` into batches that are each small enough for one transaction.
    pub fn split_by_size<T>(
        items: impl IntoIterator<Item = T>,
        size: impl Fn(&T) -> u64,
    ) -> Vec<Vec<T>> {
        bulk::split_by_size(items, size)
    }
}

/// Sends a request to a writer, and waits for its answer.
async fn send<T>(
    writer: &mpsc::Sender<WriteRequest>,
    request: impl FnOnce(oneshot::Sender<Result<T>>) -> WriteRequest,
) -> Result<T> {
    let stopped = || LedgerError::Unavailable("its writer has stopped".into());
    let (responder, response) = oneshot::channel();
    writer.send(request(responder)).await.map_err(|_| stopped())?;
    response.await.map_err(|_| stopped())?
}

/// Reads, and writes that need no write batch, go straight to the store.
impl Deref for Ledger {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}
