//! Puts back the rows that were set aside as unreadable, once they can be read: after an operator
//! has corrected them, or after an upgrade to the version that wrote them.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::gateway::Gateway;
use crate::{
    ledger::{Ledger, LedgerError},
    model::Seq,
};

const CHECK_INTERVAL: Duration = Duration::from_secs(3);
const PAGE_SIZE: usize = 100;

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let checking = async {
        let mut after = Seq(0);
        loop {
            sleep(CHECK_INTERVAL).await;
            // An error is not logged, because other loops report a ledger that is down.
            after = put_back_page(&gateway.ledger, after).await.unwrap_or(after);
            gateway.unsaved_reports.record(&gateway.ledger).await;
        }
    };
    stop.run_until_cancelled(checking).await;
    Ok(())
}

/// Tries one page of rows. Returns where the next page starts, which after the last page is the
/// beginning again.
async fn put_back_page(ledger: &Ledger, after: Seq) -> Result<Seq, LedgerError> {
    let seqs = ledger.rows_set_aside(after, PAGE_SIZE).await?;
    for &seq in &seqs {
        if let Ok(Some(record)) = ledger.put_back(seq).await {
            let tenant = record.tenant.as_str();
            let id = record.id.as_str();
            tracing::info!(tenant, id, "a notification can be read again, and is put back");
        }
    }
    Ok(seqs.get(PAGE_SIZE - 1).copied().unwrap_or(Seq(0)))
}
