//! The task that gathers waiting jobs into groups, and keeps one bad job from failing the others.

use std::{
    collections::HashMap,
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
    Admission, LedgerError, Result, Worked,
    group::{Group, Rules, Served},
    jobs::Job,
    store::Store,
};
use crate::model::{Lane, VendorName};

/// A group stops growing at about this many rows, so that no job waits long behind it.
const GROUP_ROWS: usize = 2048;
const WAITING_JOBS: usize = 1024;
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

pub(super) fn spawn(
    store: Arc<Store>,
    rules: Arc<Rules>,
    wakers: Arc<Wakers>,
    counts: watch::Sender<WriteCounts>,
) -> mpsc::Sender<Job> {
    let (jobs, mut waiting) = mpsc::channel(WAITING_JOBS);
    let blocks = store.blocks();
    let mut writer = Writer { store, rules, wakers, counts, careful_until: Instant::now() };
    let writing = async move {
        while let Some(first) = waiting.recv().await {
            writer.serve(gather(first, &mut waiting)).await;
        }
    };
    if blocks {
        spawn_blocking(|| Handle::current().block_on(writing));
    } else {
        tokio::spawn(writing);
    }
    jobs
}

/// Takes only what is waiting already: an idle gateway adds no delay to fill a group.
fn gather(first: Job, waiting: &mut mpsc::Receiver<Job>) -> Vec<Job> {
    let (mut rows, mut jobs) = (first.weight(), vec![first]);
    while rows < GROUP_ROWS
        && let Ok(job) = waiting.try_recv()
    {
        rows += job.weight();
        jobs.push(job);
    }
    jobs
}

struct Writer {
    store: Arc<Store>,
    rules: Arc<Rules>,
    wakers: Arc<Wakers>,
    counts: watch::Sender<WriteCounts>,
    careful_until: Instant,
}

impl Writer {
    /// Answers every job. If the failure of a group can be the fault of one of its jobs, the group
    /// is tried again carefully, and then halved until that job stands alone.
    async fn serve(&mut self, jobs: Vec<Job>) {
        let mut parts = vec![jobs];
        while let Some(jobs) = parts.pop() {
            let (is_alone, is_careful) = (jobs.len() == 1, Instant::now() < self.careful_until);
            let (group, askers) = separate(jobs);
            match self.commit(&group, is_careful).await {
                Ok(served) => {
                    self.counts.send_modify(|it| it.succeeded += u64::from(served.wrote_history));
                    askers.answer(served, &self.wakers);
                }
                Err(error @ LedgerError::Rejected(_)) if !is_careful => {
                    tracing::warn!(%error, "a write failed, and is tried again in smaller steps");
                    self.careful_until = Instant::now() + CAREFUL_FOR;
                    parts.push(reunite(group, askers));
                }
                Err(error) if error.may_be_one_jobs_fault() && !is_alone => {
                    let mut first_half = reunite(group, askers);
                    parts.push(first_half.split_off(first_half.len() / 2));
                    parts.push(first_half);
                }
                Err(error) if error.may_be_one_jobs_fault() => self.refuse(askers, &error),
                Err(error) => {
                    self.refuse(askers, &error);
                    parts.drain(..).for_each(|jobs| separate(jobs).1.refuse(&error));
                }
            }
        }
    }

    /// A group that loses a race for a new ID starts again, and then finds that ID stored. So it
    /// cannot lose more often than it has rows.
    async fn commit(&self, group: &Group, is_careful: bool) -> Result<Served> {
        for _ in 0..GROUP_ROWS {
            let mut transaction = self.store.begin().await?;
            if is_careful {
                transaction.be_careful().await?;
            }
            match group.serve(&mut transaction, &self.rules).await {
                Ok(served) => return transaction.commit().await.map(|()| served),
                Err(LedgerError::Contended) => transaction.roll_back().await?,
                Err(error) if error.may_be_one_jobs_fault() => {
                    // If this fails, closing the connection rolls back instead.
                    drop(transaction.roll_back().await);
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        Err(LedgerError::Contended)
    }

    fn refuse(&self, askers: Askers, error: &LedgerError) {
        if !matches!(error, LedgerError::Refused(_)) {
            self.counts.send_modify(|it| {
                it.failed += 1;
                it.last_error = Some(error.clone());
            });
        }
        askers.refuse(error);
    }
}

fn separate(jobs: Vec<Job>) -> (Group, Askers) {
    let (mut group, mut askers) = (Group::default(), Askers::default());
    for job in jobs {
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
    }
    (group, askers)
}

/// The outcomes of calls come first, as they are the only jobs that cannot be made again.
fn reunite(group: Group, askers: Askers) -> Vec<Job> {
    let works = group.works.into_iter().zip(askers.worked);
    let submissions = group.submissions.into_iter().zip(askers.admissions);
    let mut jobs: Vec<_> = works.map(|(work, asker)| Job::Work(work, asker)).collect();
    jobs.extend(submissions.map(|(submissions, asker)| Job::Admit(submissions, asker)));
    jobs.extend(askers.probes.into_iter().map(Job::Probe));
    jobs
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
