//! Puts back the rows that were set aside, once they can be read: after a person has corrected
//! them, or after an upgrade to the version that wrote them.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::Gateway;
use crate::{
    ledger::{Change, Ledger, LedgerError},
    model::Seq,
};

const CHECK_EVERY: Duration = Duration::from_secs(3);
const ROWS_AT_ONCE: usize = 100;

/// The outcomes of calls whose rows could not be read when the calls ended.
#[derive(Default)]
pub struct KeptOutcomes(Mutex<Vec<Change>>);

impl KeptOutcomes {
    pub fn keep(&self, outcome: Change) {
        self.lock().push(outcome);
    }

    /// Records each outcome whose row has been put back, by this gateway or another.
    async fn record(&self, ledger: &Ledger) {
        let outcomes = std::mem::take(&mut *self.lock());
        for outcome in outcomes {
            let is_done = match ledger.rows_set_aside(Seq(outcome.seq.0 - 1), 1).await {
                Ok(next) if next != [outcome.seq] => {
                    let result = ledger.change(outcome.clone()).await;
                    matches!(result, Ok(_) | Err(LedgerError::Removed))
                }
                _ => false,
            };
            if !is_done {
                self.keep(outcome);
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Change>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let checking = async {
        let mut after = Seq(0);
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            // Other loops report a ledger that is down.
            after = put_back_some(&gateway.ledger, after).await.unwrap_or(after);
            gateway.kept_outcomes.record(&gateway.ledger).await;
        }
    };
    gateway.draining.run_until_cancelled(checking).await;
    Ok(())
}

/// Returns where the next round starts.
async fn put_back_some(ledger: &Ledger, after: Seq) -> Result<Seq, LedgerError> {
    let seqs = ledger.rows_set_aside(after, ROWS_AT_ONCE).await?;
    for &seq in &seqs {
        if let Ok(Some(record)) = ledger.put_back(seq).await {
            let (tenant, id) = (record.tenant.as_str(), record.id.as_str());
            tracing::info!(tenant, id, "a notification can be read again, and is put back");
        }
    }
    Ok(seqs.get(ROWS_AT_ONCE - 1).copied().unwrap_or(Seq(0)))
}
