//! The task that gathers waiting requests into write batches, and keeps one bad request from
//! failing the others.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::{
    runtime::Handle,
    sync::{Notify, mpsc, oneshot, watch},
    task::spawn_blocking,
    time::Instant,
};

use super::{
    error::{LedgerError, Result},
    requests::{Admission, EncodedAdmission, WorkResult, WriteRequest},
    standing_claims::StandingClaims,
    store::{Store, WriterRole},
    write_batch::{BatchResult, BreakerChange, WriteBatch, WriteContext},
};
use crate::model::{VendorName, WorkKind};

/// A write batch stops growing at about this many rows, so that no request waits long behind it.
const BATCH_ROWS: usize = 2048;
const MAX_WAITING_REQUESTS: usize = 1024;
/// How long transactions stay careful after the database has rejected a statement.
const CAREFUL_FOR: Duration = Duration::from_secs(60);

/// How this process's writes have gone since it started.
#[derive(Clone, Default)]
pub struct WriteCounts {
    /// Commits that added to some notification's history.
    pub succeeded: u64,
    pub failed: u64,
    pub last_error: Option<LedgerError>,
}

pub(super) struct Writer {
    pub store: Arc<Store>,
    pub role: WriterRole,
    pub context: watch::Receiver<Arc<WriteContext>>,
    pub wakers: Arc<Wakers>,
    pub standing_claims: StandingClaims,
    pub counts: watch::Sender<WriteCounts>,
    pub careful_until: Instant,
}

impl Writer {
    /// Starts the writer, which runs until every sender has been dropped.
    pub fn spawn(mut self) -> mpsc::Sender<WriteRequest> {
        let (requests, mut waiting) = mpsc::channel(MAX_WAITING_REQUESTS);
        let needs_own_thread = self.store.is_blocking();
        let writing = async move {
            while let Some(first) = waiting.recv().await {
                self.write(self.gather(first, &mut waiting)).await;
            }
        };
        if needs_own_thread {
            spawn_blocking(|| Handle::current().block_on(writing));
        } else {
            tokio::spawn(writing);
        }
        requests
    }

    /// Takes only the requests that are already waiting, so an idle gateway adds no delay.
    fn gather(
        &self,
        first: WriteRequest,
        waiting: &mut mpsc::Receiver<WriteRequest>,
    ) -> Vec<WriteRequest> {
        let mut rows = first.weight();
        let mut requests = vec![first];
        while rows < BATCH_ROWS
            && let Ok(request) = waiting.try_recv()
        {
            rows += request.weight();
            requests.push(request);
        }
        let mut vendors = BTreeSet::new();
        for request in &requests {
            if let WriteRequest::Admit(admissions, _) = request {
                vendors.extend(admissions.iter().filter_map(EncodedAdmission::vendor));
            }
        }
        let claims: Vec<_> =
            vendors.into_iter().filter_map(|vendor| self.standing_claims.take(vendor)).collect();
        requests.extend(claims);
        requests
    }

    /// Answers every request. If one request may have made the batch fail, the batch is tried again
    /// carefully, and then halved until that request is alone.
    async fn write(&mut self, requests: Vec<WriteRequest>) {
        let mut parts = vec![requests];
        while let Some(requests) = parts.pop() {
            let is_alone = requests.len() == 1;
            let is_careful = Instant::now() < self.careful_until;
            let (batch, responders) = into_batch(requests);
            match self.commit(&batch, is_careful).await {
                Ok(result) => {
                    self.counts
                        .send_modify(|counts| counts.succeeded += u64::from(result.wrote_history));
                    responders.answer(result, &self.wakers);
                }
                Err(error @ LedgerError::Rejected(_)) if !is_careful => {
                    tracing::warn!(%error, "a write failed, and is tried again in smaller steps");
                    self.careful_until = Instant::now() + CAREFUL_FOR;
                    parts.push(into_requests(batch, responders));
                }
                Err(error) if error.may_be_caused_by_one_request() && !is_alone => {
                    let mut first_half = into_requests(batch, responders);
                    parts.push(first_half.split_off(first_half.len() / 2));
                    parts.push(first_half);
                }
                Err(error) if error.may_be_caused_by_one_request() => self.fail(responders, &error),
                Err(error) => {
                    self.fail(responders, &error);
                    // The database itself has failed, so the other parts would fail too.
                    for requests in parts.drain(..) {
                        let (_, responders) = into_batch(requests);
                        responders.fail(&error);
                    }
                }
            }
        }
    }

    /// A batch that loses a race for a new ID starts again, and then finds that ID stored. So it
    /// cannot lose more often than it has rows.
    async fn commit(&self, batch: &WriteBatch, is_careful: bool) -> Result<BatchResult> {
        let context = self.context.borrow().clone();
        for _ in 0..BATCH_ROWS {
            let (mut transaction, start) = self.store.begin_batch(self.role).await?;
            if is_careful {
                transaction.make_careful().await?;
            }
            match batch.apply(&mut transaction, start, &context).await {
                Ok(result) => return transaction.commit().await.map(|()| result),
                Err(LedgerError::Contended) => transaction.roll_back().await?,
                Err(error) if error.may_be_caused_by_one_request() => {
                    // If this fails, closing the connection rolls back instead.
                    drop(transaction.roll_back().await);
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(LedgerError::Contended)
    }

    fn fail(&self, responders: Responders, error: &LedgerError) {
        if !matches!(error, LedgerError::Refused(_)) {
            self.counts.send_modify(|counts| {
                counts.failed += 1;
                counts.last_error = Some(error.clone());
            });
        }
        responders.fail(error);
    }
}

/// Separates the requests from the channels for their answers.
fn into_batch(requests: Vec<WriteRequest>) -> (WriteBatch, Responders) {
    let mut batch = WriteBatch::default();
    let mut responders = Responders::default();
    for request in requests {
        match request {
            WriteRequest::Admit(admissions, responder) => {
                batch.admissions.push(admissions);
                responders.admissions.push(responder);
            }
            WriteRequest::Work(work, responder) => {
                batch.work.push(work);
                responders.work.push(responder);
            }
            WriteRequest::CheckWritable(responder) => {
                batch.checks_writable = true;
                responders.write_checks.push(responder);
            }
        }
    }
    (batch, responders)
}

/// The opposite of [`into_batch`]. Work requests come first, because the outcomes of calls are the
/// only requests that cannot be made again.
fn into_requests(batch: WriteBatch, responders: Responders) -> Vec<WriteRequest> {
    let mut requests = Vec::new();
    for (work, responder) in batch.work.into_iter().zip(responders.work) {
        requests.push(WriteRequest::Work(work, responder));
    }
    for (admissions, responder) in batch.admissions.into_iter().zip(responders.admissions) {
        requests.push(WriteRequest::Admit(admissions, responder));
    }
    requests.extend(responders.write_checks.into_iter().map(WriteRequest::CheckWritable));
    requests
}

/// The channels for a batch's answers, in the order of its requests.
#[derive(Default)]
struct Responders {
    admissions: Vec<oneshot::Sender<Result<Vec<Admission>>>>,
    work: Vec<oneshot::Sender<Result<WorkResult>>>,
    write_checks: Vec<oneshot::Sender<Result<()>>>,
}

impl Responders {
    /// Call this only after the commit. It also logs the breakers' changes, and wakes the workers.
    fn answer(self, result: BatchResult, wakers: &Wakers) {
        send_each(self.work, result.work.into_iter().map(Ok));
        send_each(self.admissions, result.admissions.into_iter().map(Ok));
        send_each(self.write_checks, std::iter::repeat(Ok(())));
        for BreakerChange { vendor, is_open } in result.breaker_changes {
            if is_open {
                tracing::warn!(%vendor, "the breaker is open: only probes are made until one succeeds");
            } else {
                tracing::info!(%vendor, "the breaker is closed");
            }
        }
        for (vendor, kind) in result.wakeups {
            wakers.of(&vendor, kind).notify_one();
        }
    }

    fn fail(self, error: &LedgerError) {
        send_each(self.work, std::iter::repeat_with(|| Err(error.clone())));
        send_each(self.admissions, std::iter::repeat_with(|| Err(error.clone())));
        send_each(self.write_checks, std::iter::repeat_with(|| Err(error.clone())));
    }
}

fn send_each<T>(responders: Vec<oneshot::Sender<T>>, answers: impl Iterator<Item = T>) {
    for (responder, answer) in responders.into_iter().zip(answers) {
        // An HTTP client that has hung up no longer listens.
        drop(responder.send(answer));
    }
}

/// Wakes each worker, by its vendor and its kind of work.
#[derive(Default)]
pub(super) struct Wakers(Mutex<HashMap<(VendorName, WorkKind), Arc<Notify>>>);

impl Wakers {
    pub fn of(&self, vendor: &VendorName, kind: WorkKind) -> Arc<Notify> {
        let mut wakers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        wakers.entry((vendor.clone(), kind)).or_default().clone()
    }
}
