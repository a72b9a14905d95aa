//! `didsend send --wait`: polls until the submitted notifications have no next step.

use std::{collections::BTreeMap, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep};

use crate::{
    cli::{
        client::Client,
        output::{format_counts, warn},
    },
    model::{NotificationId, Reason, State},
    ops::notifications::batches::BatchStates,
};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const PAGE_SIZE: usize = 1000;
/// If everything is still PENDING after this long, probably no gateway is running.
const IDLE_WARNING_DELAY: Duration = Duration::from_secs(5);
const IDLE_WARNING: &str = "nothing has been sent yet; check that `didsend serve` is running, and \
                            run `didsend show ID` to see whether the vendor is refusing the calls";

pub type StateCounts = BTreeMap<State, u64>;

/// What had become of the notifications when the wait ended.
pub struct Waited {
    pub states: StateCounts,
    /// How many of the SKIPPED ones were for a suppressed recipient.
    pub suppressed: u64,
}

/// A bar that [`show_progress`] fills.
pub fn progress_bar() -> anyhow::Result<ProgressBar> {
    Ok(ProgressBar::new(0).with_style(ProgressStyle::with_template("{bar:40} {msg}")?))
}

pub fn show_progress(bar: &ProgressBar, counts: &StateCounts) {
    bar.set_length(counts.values().sum());
    bar.set_position(
        counts.iter().filter(|(state, _)| !state.is_open()).map(|(_, count)| count).sum(),
    );
    bar.set_message(format_counts(counts));
}

/// Waits until no notification has a next step, or until the timeout. Meanwhile it shows a progress
/// bar, if standard error is a terminal.
pub async fn until_finished(
    client: &Client,
    mut ids: Vec<NotificationId>,
    timeout: Duration,
) -> anyhow::Result<Waited> {
    ids.sort_unstable();
    ids.dedup();
    let bar = progress_bar()?;
    let warn_at = Instant::now() + IDLE_WARNING_DELAY;
    let mut has_checked_idle = false;
    let on_progress = |counts: &StateCounts| {
        show_progress(&bar, counts);
        if !has_checked_idle && warn_at < Instant::now() {
            has_checked_idle = true;
            if counts.keys().all(|state| *state == State::Pending) {
                bar.suspend(|| warn(IDLE_WARNING));
            }
        }
    };
    let counts = poll(client, ids, timeout, on_progress).await;
    bar.finish_and_clear();
    counts
}

/// Each round reads only the notifications that are still open, and passes the counts for all the
/// notifications to `on_progress`.
async fn poll(
    client: &Client,
    mut open: Vec<NotificationId>,
    timeout: Duration,
    mut on_progress: impl FnMut(&StateCounts),
) -> anyhow::Result<Waited> {
    let deadline = Instant::now() + timeout;
    let mut finished = StateCounts::new();
    let mut suppressed = 0;
    loop {
        let round_began = Instant::now();
        let mut counts = finished.clone();
        for ids in std::mem::take(&mut open).chunks(PAGE_SIZE) {
            for item in client.run(BatchStates { ids: ids.to_vec() }).await?.items {
                *counts.entry(item.state).or_default() += 1;
                if item.has_next_step {
                    open.push(item.id);
                } else {
                    *finished.entry(item.state).or_default() += 1;
                    suppressed += u64::from(item.reason == Reason::Suppressed);
                }
            }
        }
        on_progress(&counts);
        if open.is_empty() || Instant::now() >= deadline {
            return Ok(Waited { states: counts, suppressed });
        }
        // Poll for at most a fifth of the time, so that waiting for a large file does not slow the
        // gateway that is sending it.
        let pause = MIN_POLL_INTERVAL.max(round_began.elapsed() * 4);
        sleep(pause.min(deadline - Instant::now())).await;
    }
}
