//! Applies a confirmed action to its rows in the background, and saves how far it has come.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    action::ParsedAction,
    action_kind::ActionKind,
    error::{ErrorPage, Result},
    lists::PAGE_SIZE,
    saved_page::{Progress, RunStatus, SavedId, SavedPage},
};
use crate::ops::{
    OpError, Ops,
    resource::{ItemResult, MAX_PAGE_SIZE, Target},
};

/// An action that ends within this time leads straight to its result.
const QUICK_ACTION: Duration = Duration::from_secs(3);
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
/// A run can be stopped after each step of this many rows.
const ROWS_PER_STEP: usize = 20;
const FINAL_REPORT_TRIES: u32 = 60;

/// Asks a run to stop. The request goes through the ledger, because another gateway may have the run.
pub async fn request_stop(ops: &Ops, id: SavedId) -> Result<()> {
    id.related("stop").save(ops, &true).await
}

/// Starts the run, whose page is saved under `id`. It goes on even if the browser disconnects.
pub async fn start(
    id: SavedId,
    ops: Ops,
    action: ParsedAction,
    targets: Vec<Target<String>>,
    draining: CancellationToken,
) -> Result<()> {
    let progress = Progress {
        form: action.form.clone(),
        total: targets.len(),
        done: 0,
        refused: 0,
        refusals: Vec::new(),
        results: Vec::new(),
        unreached: Vec::new(),
        status: RunStatus::Running { reported_at: ops.ledger.now() },
    };
    let mut run = Run { id, ops, progress, reported_at: Instant::now(), draining };
    run.report(run.running()).await?;
    drop(timeout(QUICK_ACTION, tokio::spawn(run.finish(action, targets))).await);
    Ok(())
}

struct Run {
    id: SavedId,
    ops: Ops,
    progress: Progress,
    reported_at: Instant,
    draining: CancellationToken,
}

impl Run {
    async fn finish(mut self, action: ParsedAction, targets: Vec<Target<String>>) {
        let status = match self.apply_all(&action, &targets).await {
            Ok(status) => status,
            Err(ErrorPage(problem)) => RunStatus::Stopped(problem.detail),
        };
        let reached = self.progress.done + self.progress.refused;
        self.progress.unreached =
            targets.into_iter().skip(reached).take(MAX_PAGE_SIZE as usize).collect();
        for _ in 0..FINAL_REPORT_TRIES {
            if self.report(status.clone()).await.is_ok() {
                return;
            }
            sleep(REPORT_INTERVAL).await;
        }
    }

    /// A cancel is never stopped, because the rows that it had not reached would be sent.
    async fn apply_all(
        &mut self,
        action: &ParsedAction,
        targets: &[Target<String>],
    ) -> Result<RunStatus> {
        let is_cancel = action.kind == ActionKind::Cancel;
        let ops = self.ops.clone();
        for step in targets.chunks(if is_cancel { MAX_PAGE_SIZE as usize } else { ROWS_PER_STEP }) {
            if !is_cancel && self.draining.is_cancelled() {
                return Ok(RunStatus::Stopped("its gateway was shut down".into()));
            }
            if !is_cancel && self.id.related("stop").exists(&ops).await? {
                return Ok(RunStatus::Stopped("you stopped it".into()));
            }
            // The step has a task of its own. Otherwise it would stand still, with its locks held,
            // while a report waits for the ledger.
            let (action, step_ops, step) = (action.clone(), ops.clone(), step.to_vec());
            let mut applying =
                pin!(tokio::spawn(async move { action.apply(&step_ops, &step).await }));
            let results = loop {
                if self.reported_at.elapsed() >= REPORT_INTERVAL {
                    drop(self.report(self.running()).await);
                }
                if let Ok(results) = timeout(REPORT_INTERVAL, &mut applying).await {
                    break results.map_err(|error| OpError::Internal(error.into()))??;
                }
            };
            results.into_iter().for_each(|result| self.count(result));
        }
        Ok(RunStatus::Finished)
    }

    fn count(&mut self, result: ItemResult<String>) {
        let Progress { done, refused, results, refusals, .. } = &mut self.progress;
        let (count, listed, limit) =
            if result.ok { (done, results, PAGE_SIZE) } else { (refused, refusals, MAX_PAGE_SIZE) };
        *count += 1;
        if listed.len() < limit as usize {
            listed.push(result);
        }
    }

    fn running(&self) -> RunStatus {
        RunStatus::Running { reported_at: self.ops.ledger.now() }
    }

    async fn report(&mut self, status: RunStatus) -> Result<()> {
        self.progress.status = status;
        let saved = self.id.save(&self.ops, &SavedPage::Progress(self.progress.clone())).await;
        self.reported_at = Instant::now();
        saved
    }
}
