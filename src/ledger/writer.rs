//! The task that gathers waiting jobs into groups.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::{
    runtime::Handle,
    sync::{Notify, mpsc, oneshot, watch},
    task::spawn_blocking,
};

use super::{
    Admission, LedgerError, Result, Worked,
    group::{Group, Rules, Served},
    jobs::Job,
    store::Store,
};
use crate::model::{Lane, VendorName};

/// A group stops growing at about this many rows, so that no job waits long behind it.
const GROUP_ROWS: usize = 2048;
const WAITING_JOBS: usize = 1024;

/// How this process's writes have gone since it started.
#[derive(Clone, Default)]
pub struct WriteCounts {
    /// Commits that added to some notification's history.
    pub succeeded: u64,
    pub failed: u64,
    pub last_error: Option<LedgerError>,
}

pub(super) fn spawn(
    store: Arc<Store>,
    rules: Arc<Rules>,
    wakers: Arc<Wakers>,
    counts: watch::Sender<WriteCounts>,
) -> mpsc::Sender<Job> {
    let (jobs, mut waiting) = mpsc::channel(WAITING_JOBS);
    let blocks = store.blocks();
    let writing = async move {
        while let Some(first) = waiting.recv().await {
            let (group, askers) = gather(first, &mut waiting);
            match serve(&store, &group, &rules).await {
                Ok(served) => {
                    counts.send_modify(|it| it.succeeded += u64::from(served.wrote_history));
                    askers.answer(served, &wakers);
                }
                Err(error) => {
                    counts.send_modify(|it| {
                        it.failed += 1;
                        it.last_error = Some(error.clone());
                    });
                    askers.refuse(&error);
                }
            }
        }
    };
    if blocks {
        spawn_blocking(|| Handle::current().block_on(writing));
    } else {
        tokio::spawn(writing);
    }
    jobs
}

/// A group that loses a race for a new ID starts again, and then finds that ID stored. So it cannot
/// lose more often than it has rows.
async fn serve(store: &Store, group: &Group, rules: &Rules) -> Result<Served> {
    for _ in 0..GROUP_ROWS {
        let mut transaction = store.begin().await?;
        match group.serve(&mut transaction, rules).await {
            Ok(served) => return transaction.commit().await.map(|()| served),
            Err(LedgerError::Contended) => transaction.roll_back().await?,
            Err(error) => return Err(error),
        }
    }
    Err(LedgerError::Contended)
}

/// Takes only what is waiting already: an idle gateway adds no delay to fill a group.
fn gather(first: Job, waiting: &mut mpsc::Receiver<Job>) -> (Group, Askers) {
    let (mut group, mut askers, mut rows) = (Group::default(), Askers::default(), 0);
    let mut next = Some(first);
    while let Some(job) = next {
        rows += job.weight();
        match job {
            Job::Admit(submissions, asker) => {
                group.submissions.push(submissions);
                askers.admissions.push(asker);
            }
            Job::Work(work, asker) => {
                group.works.push(work);
                askers.worked.push(asker);
            }
            Job::Probe(asker) => {
                group.probe = true;
                askers.probes.push(asker);
            }
        }
        next = if rows < GROUP_ROWS { waiting.try_recv().ok() } else { None };
    }
    (group, askers)
}

#[derive(Default)]
struct Askers {
    admissions: Vec<oneshot::Sender<Result<Vec<Admission>>>>,
    worked: Vec<oneshot::Sender<Result<Worked>>>,
    probes: Vec<oneshot::Sender<Result<()>>>,
}

impl Askers {
    fn answer(self, served: Served, wakers: &Wakers) {
        tell(self.worked, served.worked.into_iter().map(Ok));
        tell(self.admissions, served.admissions.into_iter().map(Ok));
        tell(self.probes, std::iter::repeat(Ok(())));
        for (vendor, is_open) in served.breakers {
            match is_open {
                true => {
                    tracing::warn!(%vendor, "the breaker is open: only probes are made until one succeeds")
                }
                false => tracing::info!(%vendor, "the breaker is closed"),
            }
        }
        for (vendor, lane) in served.stirred {
            wakers.of(&vendor, lane).notify_one();
        }
    }

    fn refuse(self, error: &LedgerError) {
        tell(self.worked, std::iter::repeat_with(|| Err(error.clone())));
        tell(self.admissions, std::iter::repeat_with(|| Err(error.clone())));
        tell(self.probes, std::iter::repeat_with(|| Err(error.clone())));
    }
}

fn tell<T>(askers: Vec<oneshot::Sender<T>>, answers: impl Iterator<Item = T>) {
    for (asker, answer) in askers.into_iter().zip(answers) {
        // An HTTP client that has hung up no longer listens.
        drop(asker.send(answer));
    }
}

#[derive(Default)]
pub(super) struct Wakers(Mutex<HashMap<(VendorName, Lane), Arc<Notify>>>);

impl Wakers {
    pub fn of(&self, vendor: &VendorName, lane: Lane) -> Arc<Notify> {
        let mut wakers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        wakers.entry((vendor.clone(), lane)).or_default().clone()
    }
}
