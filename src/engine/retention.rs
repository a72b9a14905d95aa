//! Keeps the ledger to `[retention]`. One gateway does this for all.

use std::{sync::Arc, time::Duration};

use super::Gateway;
use crate::{
    config::Retention,
    ledger::{Ledger, LedgerError},
    model::{Evidence, Record, Seq, Time},
};

const SHORTEST_GAP: Duration = Duration::from_millis(100);
const LONGEST_GAP: Duration = Duration::from_secs(60);

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let Gateway { config, ledger, draining, .. } = &*gateway;
    let Some(shortest) = config.retention.personal_data.or(config.retention.records) else {
        return Ok(());
    };
    let rounds = async || loop {
        if let Err(error) = sweep(ledger, &config.retention).await {
            tracing::error!(%error, "old data cannot be removed, and will be tried again");
        }
        tokio::time::sleep((shortest / 10).clamp(SHORTEST_GAP, LONGEST_GAP)).await;
    };
    let job = async || draining.run_until_cancelled(rounds()).await.unwrap_or_default();
    ledger.on_duty("retention", draining, job).await;
    Ok(())
}

async fn sweep(ledger: &Ledger, retention: &Retention) -> Result<(), LedgerError> {
    let (now, mut erased, mut removed) = (ledger.now(), 0, 0);
    if let Some(cutoff) = retention.records.map(|period| now - period) {
        let mut walk = Walk { ledger, cutoff, only_unerased: false, after: Some(Seq(0)) };
        while let Some(records) = walk.next().await? {
            removed += ledger.remove(&records, cutoff).await?;
        }
        ledger.remove_the_rest(cutoff).await?;
    }
    if let Some(cutoff) = retention.personal_data.or(retention.records).map(|period| now - period) {
        let mut walk = Walk { ledger, cutoff, only_unerased: true, after: Some(Seq(0)) };
        while let Some(records) = walk.next().await? {
            let seqs: Vec<_> = records.iter().map(|record| record.seq).collect();
            erased += ledger.tell(&seqs, &Evidence::Outlived(cutoff)).await?.len();
        }
        ledger.erase_the_rest(cutoff).await?;
    }
    if erased + removed > 0 {
        tracing::info!(erased, removed, "retention");
    }
    Ok(())
}

/// Goes through the rows in order of arrival, and stops at the first that is too young.
struct Walk<'a> {
    ledger: &'a Ledger,
    cutoff: Time,
    only_unerased: bool,
    after: Option<Seq>,
}

impl Walk<'_> {
    /// Some more of the rows that were finished by the cutoff.
    async fn next(&mut self) -> Result<Option<Vec<Record>>, LedgerError> {
        while let Some(after) = self.after {
            let mut records = self.ledger.oldest(after, self.only_unerased).await?;
            self.after =
                records.last().filter(|last| last.created_at <= self.cutoff).map(|last| last.seq);
            records.retain(|record| record.is_finished_by(self.cutoff));
            if !records.is_empty() {
                return Ok(Some(records));
            }
        }
        Ok(None)
    }
}
