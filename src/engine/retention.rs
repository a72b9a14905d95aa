//! Keeps the ledger to `[retention]`, and clears away what an erasure leaves behind.

use std::{sync::Arc, time::Duration};

use futures_util::future::join4;
use tokio::time::{Instant, sleep};

use super::Gateway;
use crate::{
    config::Retention,
    ledger::{Ledger, LedgerError},
    model::{Evidence, Record, Seq, Time},
};

const SHORTEST_GAP: Duration = Duration::from_millis(100);
const LONGEST_GAP: Duration = Duration::from_secs(60);
const WAL_GAP: Duration = Duration::from_secs(1);
/// How long a reader may keep erased data in the write-ahead log before that is worth a warning.
const WAL_PATIENCE: Duration = Duration::from_secs(10);
const FENCE_GAP: Duration = Duration::from_secs(5);

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let Gateway { ledger, draining, .. } = &*gateway;
    join4(
        keep_retention(&gateway),
        draining.run_until_cancelled(keep_wal_clean(ledger)),
        draining.run_until_cancelled(remove_lapsed_fences(ledger)),
        draining.run_until_cancelled(erase_leftover_hashes(ledger)),
    )
    .await;
    Ok(())
}

/// One gateway does this for all.
async fn keep_retention(Gateway { config, ledger, draining, .. }: &Gateway) {
    let Some(shortest) = config.retention.personal_data.or(config.retention.records) else {
        return;
    };
    let rounds = async || loop {
        if let Err(error) = sweep(ledger, &config.retention).await {
            tracing::error!(%error, "old data cannot be removed, and will be tried again");
        }
        sleep((shortest / 10).clamp(SHORTEST_GAP, LONGEST_GAP)).await;
    };
    let job = async || draining.run_until_cancelled(rounds()).await.unwrap_or_default();
    ledger.on_duty("retention", draining, job).await;
}

/// Empties SQLite's write-ahead log after any process has erased something.
async fn keep_wal_clean(ledger: &Ledger) {
    if !ledger.has_wal() {
        return;
    }
    let (mut flushed, mut clean_at, mut has_warned) = (None, Instant::now(), false);
    loop {
        if let Ok(latest) = ledger.last_erasure().await {
            if latest == flushed || matches!(ledger.flush_erased().await, Ok(true)) {
                (flushed, clean_at, has_warned) = (latest, Instant::now(), false);
            } else if !has_warned && clean_at.elapsed() > WAL_PATIENCE {
                has_warned = true;
                tracing::warn!(
                    "erased data is still in SQLite's write-ahead log; end any long read of the ledger, such as an open `sqlite3` session"
                );
            }
        }
        sleep(WAL_GAP).await;
    }
}

async fn remove_lapsed_fences(ledger: &Ledger) {
    loop {
        sleep(FENCE_GAP).await;
        if let Err(error) = ledger.remove_lapsed_fences().await {
            tracing::debug!(%error, "lapsed fences cannot be removed, and will be tried again");
        }
    }
}

async fn erase_leftover_hashes(ledger: &Ledger) {
    while let Err(error) = ledger.erase_leftover_hashes().await {
        tracing::warn!(%error, "the hashes of erased data cannot be removed, and will be tried again");
        sleep(LONGEST_GAP).await;
    }
}

async fn sweep(ledger: &Ledger, retention: &Retention) -> Result<(), LedgerError> {
    let (now, mut erased, mut removed) = (ledger.now(), 0, 0);
    if let Some(cutoff) = retention.records.map(|period| now - period) {
        removed = Pass { ledger, cutoff, goal: Goal::Remove }.run().await?;
        ledger.remove_the_rest(cutoff).await?;
    }
    if let Some(cutoff) = retention.personal_data.or(retention.records).map(|period| now - period) {
        erased = Pass { ledger, cutoff, goal: Goal::Erase }.run().await?;
        ledger.erase_the_rest(cutoff).await?;
    }
    if erased + removed > 0 {
        tracing::info!(erased, removed, "retention");
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Erase,
    Remove,
}

/// Goes through the rows in order of arrival, and stops at the first that is too young.
struct Pass<'a> {
    ledger: &'a Ledger,
    cutoff: Time,
    goal: Goal,
}

impl Pass<'_> {
    /// Returns how many rows it erased or removed. A row that cannot be read may be open, so it stays.
    async fn run(&self) -> Result<usize, LedgerError> {
        let (mut after, mut count) = (Seq(0), 0);
        loop {
            let rows = self.ledger.oldest(after, self.goal == Goal::Erase).await?;
            let Some(last) = rows.last() else { return Ok(count) };
            let is_last_page = last.record.as_ref().is_some_and(|it| it.created_at > self.cutoff);
            after = last.seq;
            let readable = rows.into_iter().filter_map(|row| Some((row.record?, row.size)));
            let finished = readable.filter(|(record, _)| record.is_finished_by(self.cutoff));
            let batches =
                Ledger::batches(finished, |(it, size)| if it.is_erased() { 0 } else { *size });
            for batch in batches {
                let records: Vec<_> = batch.into_iter().map(|(record, _)| record).collect();
                count += self.take_what_is_readable(&records).await?;
                self.ledger.let_others_write().await;
            }
            if is_last_page {
                return Ok(count);
            }
        }
    }

    /// Something that a row leads to, such as its order's marks, may be unreadable too.
    async fn take_what_is_readable(&self, records: &[Record]) -> Result<usize, LedgerError> {
        match self.take(records).await {
            Err(LedgerError::Unreadable(_)) => {}
            result => return result,
        }
        let mut count = 0;
        for record in records.chunks(1) {
            match self.take(record).await {
                Err(LedgerError::Unreadable(_)) => {}
                result => count += result?,
            }
        }
        Ok(count)
    }

    async fn take(&self, records: &[Record]) -> Result<usize, LedgerError> {
        if self.goal == Goal::Remove {
            return self.ledger.remove(records, self.cutoff).await;
        }
        let seqs: Vec<_> = records.iter().map(|record| record.seq).collect();
        Ok(self.ledger.tell(&seqs, &Evidence::Outlived(self.cutoff)).await?.len())
    }
}
