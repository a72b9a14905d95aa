//! `didsend send --wait`: polls the ledger until the submitted notifications have no next step.

use std::{collections::BTreeMap, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use tokio::time::{Instant, sleep};

use crate::{
    cli::output::{format_counts, warn},
    ledger::{Ledger, LedgerError, NotificationFilter},
    model::{Seq, State},
};

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(100);
const PAGE_SIZE: u32 = 1000;
/// If everything is still PENDING after this long, probably no gateway is running.
const IDLE_WARNING_DELAY: Duration = Duration::from_secs(5);
const IDLE_WARNING: &str =
    "nothing has gone out yet; is `didsend serve` running? `didsend list` says why";

pub type StateCounts = BTreeMap<State, u64>;

/// Waits until no notification has a next step, or until the timeout. Meanwhile it shows a progress
/// bar, if standard error is a terminal.
pub async fn until_finished(
    ledger: &Ledger,
    mut seqs: Vec<Seq>,
    timeout: Duration,
) -> anyhow::Result<StateCounts> {
    seqs.sort_unstable();
    seqs.dedup();
    let style = ProgressStyle::with_template("{bar:40} {msg}")?;
    let bar = ProgressBar::new(seqs.len() as u64).with_style(style);
    let warn_at = Instant::now() + IDLE_WARNING_DELAY;
    let mut has_checked_idle = false;
    let on_progress = |counts: &StateCounts| {
        let final_states = [State::Sent, State::Failed, State::Skipped];
        bar.set_position(final_states.iter().filter_map(|state| counts.get(state)).sum());
        bar.set_message(format_counts(counts));
        if !has_checked_idle && warn_at < Instant::now() {
            has_checked_idle = true;
            if counts.keys().all(|state| *state == State::Pending) {
                bar.suspend(|| warn(IDLE_WARNING));
            }
        }
    };
    let counts = poll(ledger, seqs, timeout, on_progress).await;
    bar.finish_and_clear();
    Ok(counts?)
}

/// Each round reads only the notifications that are still open, and passes the counts for all the
/// notifications to `on_progress`.
async fn poll(
    ledger: &Ledger,
    mut open: Vec<Seq>,
    timeout: Duration,
    mut on_progress: impl FnMut(&StateCounts),
) -> Result<StateCounts, LedgerError> {
    let deadline = Instant::now() + timeout;
    let mut finished = StateCounts::new();
    loop {
        let round_began = Instant::now();
        let mut counts = finished.clone();
        for seqs in std::mem::take(&mut open).chunks(PAGE_SIZE as usize) {
            let filter =
                NotificationFilter { seqs: Some(seqs.to_vec()), ..NotificationFilter::default() };
            let page = ledger.list_notifications(&filter, None, PAGE_SIZE).await?;
            for record in page.items.into_iter().map(|item| item.record) {
                *counts.entry(record.state()).or_default() += 1;
                match record.delivery_state.next {
                    Some(_) => open.push(record.seq),
                    None => *finished.entry(record.state()).or_default() += 1,
                }
            }
        }
        on_progress(&counts);
        if open.is_empty() || Instant::now() >= deadline {
            return Ok(counts);
        }
        // Poll for at most a fifth of the time, so that waiting for a large file does not slow the
        // gateway that is sending it.
        let pause = MIN_POLL_INTERVAL.max(round_began.elapsed() * 4);
        sleep(pause.min(deadline - Instant::now())).await;
    }
}
