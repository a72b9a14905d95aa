//! Puts back the rows that were set aside, once they can be read: after a person has corrected
//! them, or after an upgrade to the version that wrote them.

use std::{sync::Arc, time::Duration};

use super::Gateway;
use crate::{
    ledger::{Ledger, LedgerError},
    model::Seq,
};

const CHECK_EVERY: Duration = Duration::from_secs(3);
const ROWS_AT_ONCE: usize = 100;

pub async fn run(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let checking = async {
        let mut after = Seq(0);
        loop {
            tokio::time::sleep(CHECK_EVERY).await;
            // Other loops report a ledger that is down.
            after = put_back_some(&gateway.ledger, after).await.unwrap_or(after);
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
