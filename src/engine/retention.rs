//! Erases and removes old data as `[retention]` asks, and clears away what an erasure or a bulk
//! cancel leaves behind.

use std::{sync::Arc, time::Duration};

use futures_util::future::join4;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::gateway::Gateway;
use crate::{
    config::{Config, RetentionPeriods, RetentionSettings},
    ledger::{Ledger, LedgerError, NotificationFilter},
    model::{Input, Policies, Record, RouteName, Seq, Time},
};

const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(100);
const MAX_SWEEP_INTERVAL: Duration = Duration::from_secs(60);
const DOUBTS_PER_PAGE: u32 = 100;
const WAL_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// How long a reader may keep erased data in the write-ahead log before we warn of it.
const WAL_WARNING_AFTER: Duration = Duration::from_secs(10);
const SEND_BLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let ledger = &gateway.ledger;
    join4(
        enforce_retention(&gateway, &stop),
        stop.run_until_cancelled(keep_wal_clean(ledger)),
        stop.run_until_cancelled(remove_expired_send_blocks(ledger)),
        stop.run_until_cancelled(remove_expired_console_state(ledger)),
    )
    .await;
    Ok(())
}

/// One gateway sweeps for the whole cluster.
async fn enforce_retention(gateway: &Gateway, stop: &CancellationToken) {
    // A gateway with no retention period must not take the leader lease from a gateway with one.
    while gateway.config().retention.shortest_period().is_none() {
        if stop.run_until_cancelled(sleep(MAX_SWEEP_INTERVAL)).await.is_none() {
            return;
        }
    }
    let sweep_until_stopped = async || {
        stop.run_until_cancelled(keep_sweeping(gateway)).await;
    };
    gateway.ledger.run_as_leader("retention", stop, sweep_until_stopped).await;
}

async fn keep_sweeping(gateway: &Gateway) {
    loop {
        let config = gateway.config();
        if let Err(error) = sweep(&gateway.ledger, &config).await {
            tracing::error!(%error, "old data cannot be removed, and will be tried again");
        }
        let shortest_period = config.retention.shortest_period().unwrap_or(Duration::MAX);
        sleep((shortest_period / 10).clamp(MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL)).await;
    }
}

/// Empties SQLite's write-ahead log after any process has erased something, since the log still
/// holds the erased data.
async fn keep_wal_clean(ledger: &Ledger) {
    if !ledger.has_wal() {
        return;
    }
    let mut last_truncated_erasure = None;
    let mut last_clean_at = Instant::now();
    let mut has_warned = false;
    loop {
        if let Ok(erasure) = ledger.last_erasure().await {
            if erasure == last_truncated_erasure || matches!(ledger.truncate_wal().await, Ok(true))
            {
                last_truncated_erasure = erasure;
                last_clean_at = Instant::now();
                has_warned = false;
            } else if !has_warned && last_clean_at.elapsed() > WAL_WARNING_AFTER {
                has_warned = true;
                tracing::warn!(
                    "erased data is still in SQLite's write-ahead log; end any long read of the ledger, such as an open `sqlite3` session"
                );
            }
        }
        sleep(WAL_CHECK_INTERVAL).await;
    }
}

/// A bulk cancel blocks the sending of its matches while it runs. If its process dies, the block
/// expires, and is removed here.
async fn remove_expired_send_blocks(ledger: &Ledger) {
    loop {
        sleep(SEND_BLOCK_CHECK_INTERVAL).await;
        if let Err(error) = ledger.remove_expired_send_blocks().await {
            tracing::debug!(%error, "expired entries cannot be removed; the next sweep tries again");
        }
    }
}

async fn remove_expired_console_state(ledger: &Ledger) {
    loop {
        sleep(MAX_SWEEP_INTERVAL).await;
        if let Err(error) = ledger.remove_expired_console_state().await {
            tracing::debug!(%error, "the console's old pages cannot be removed, and will be tried again");
        }
    }
}

async fn sweep(ledger: &Ledger, config: &Config) -> Result<(), LedgerError> {
    let Config { retention, policies, .. } = config;
    let now = ledger.now();
    let mut removed = 0;
    let mut erased = 0;
    let of_routes = retention.by_route.iter().map(|(route, periods)| (Some(route), *periods));
    for (route, periods) in of_routes.chain([(None, retention.general)]) {
        let purge =
            |period, kind| Purge { ledger, retention, policies, route, cutoff: now - period, kind };
        if let Some(period) = periods.records {
            removed += purge(period, PurgeKind::RemoveRecords).run().await?;
        }
        if let Some(period) = periods.personal_data_period() {
            let purge = purge(period, PurgeKind::ErasePersonalData);
            erased += purge.run().await? + purge.erase_old_doubts().await?;
        }
    }
    sweep_other_tables(ledger, retention.general, now).await?;
    if erased + removed > 0 {
        tracing::info!(erased, removed, "retention");
    }
    Ok(())
}

async fn sweep_other_tables(
    ledger: &Ledger,
    periods: RetentionPeriods,
    now: Time,
) -> Result<(), LedgerError> {
    if let Some(period) = periods.records {
        ledger.remove_archive_and_audit_log(now - period).await?;
    }
    if let Some(period) = periods.personal_data_period() {
        ledger.erase_archive_and_approvals(now - period).await?;
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum PurgeKind {
    ErasePersonalData,
    RemoveRecords,
}

/// Erases or removes the notifications that had finished by `cutoff`. It reads them in order of
/// arrival, and stops at the first page that ends with a notification created after `cutoff`.
struct Purge<'a> {
    ledger: &'a Ledger,
    retention: &'a RetentionSettings,
    policies: &'a Policies,
    /// A route that has a retention of its own. `None` stands for all the other routes.
    route: Option<&'a RouteName>,
    cutoff: Time,
    kind: PurgeKind,
}

impl Purge<'_> {
    /// Returns how many notifications it erased or removed. A row that cannot be read stays,
    /// because it may not have finished.
    async fn run(&self) -> Result<usize, LedgerError> {
        let skips_erased = self.kind == PurgeKind::ErasePersonalData;
        let mut after = Seq(0);
        let mut count = 0;
        loop {
            let page =
                self.ledger.old_notifications(after, self.cutoff, self.route, skips_erased).await?;
            let readable = page.rows.into_iter().filter_map(|row| Some((row.record?, row.size)));
            let finished = readable.filter(|(record, _)| {
                self.covers(record)
                    && record.is_finished_by(self.cutoff)
                    && !(skips_erased && record.is_erased())
            });
            let stored_size =
                |(record, size): &(Record, u64)| if record.is_erased() { 0 } else { *size };
            for batch in Ledger::split_by_size(finished, stored_size) {
                let records: Vec<_> = batch.into_iter().map(|(record, _)| record).collect();
                count += self.purge_readable(&records).await?;
                self.ledger.let_others_write().await;
            }
            let Some(next) = page.next else { return Ok(count) };
            after = next;
        }
    }

    fn covers(&self, record: &Record) -> bool {
        let has_own_retention = |route: &&RouteName| self.retention.by_route.contains_key(route);
        record.route.as_ref().filter(has_own_retention) == self.route
    }

    /// Erases the notifications that have been in doubt since the cutoff, if they will get no
    /// further call. They stay UNKNOWN, and are never removed.
    async fn erase_old_doubts(&self) -> Result<usize, LedgerError> {
        let filter = NotificationFilter {
            route: self.route.cloned(),
            created_before: Some(self.cutoff),
            ..NotificationFilter::default()
        };
        let mut after = None;
        let mut count = 0;
        loop {
            let page = self.ledger.list_in_doubt(&filter, after, DOUBTS_PER_PAGE).await?;
            let last = page.items.last().map(|stored| &stored.record);
            after = last.and_then(|record| Some((record.unknown_since()?, record.seq)));
            for mut record in page.items.into_iter().map(|stored| stored.record) {
                if !self.covers(&record) || record.delivery_state.erasure.is_some() {
                    continue;
                }
                // An idle doubt has no timer, so the ledger may not know yet that it has expired.
                record.apply(&Input::TimePassed, self.policies, self.ledger.now());
                if record.may_be_erased_by(self.cutoff) {
                    count += self.purge_readable(&[record]).await?;
                    self.ledger.let_others_write().await;
                }
            }
            if page.next.is_none() || after.is_none() {
                return Ok(count);
            }
        }
    }

    /// A readable notification may depend on something unreadable, such as its order's watermarks.
    /// The batch is then purged one notification at a time, and only that notification stays.
    async fn purge_readable(&self, records: &[Record]) -> Result<usize, LedgerError> {
        match self.purge(records).await {
            Err(LedgerError::Unreadable(_)) => {}
            result => return result,
        }
        let mut count = 0;
        for record in records {
            match self.purge(std::slice::from_ref(record)).await {
                Err(LedgerError::Unreadable(_)) => {}
                result => count += result?,
            }
        }
        Ok(count)
    }

    async fn purge(&self, records: &[Record]) -> Result<usize, LedgerError> {
        match self.kind {
            PurgeKind::RemoveRecords => {
                self.ledger.remove_notifications(records, self.cutoff).await
            }
            PurgeKind::ErasePersonalData => {
                let seqs: Vec<_> = records.iter().map(|record| record.seq).collect();
                let input = Input::RetentionCutoff(self.cutoff);
                Ok(self.ledger.apply_to_all(&seqs, &input).await?.len())
            }
        }
    }
}
