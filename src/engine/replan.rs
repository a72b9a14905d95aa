//! At the start and after each reload, looks again for a next step for each unfinished
//! notification that has none.
//!
//! Such a notification is called parked, and waits for an operator. The config may have changed
//! since it was parked: its vendor may have gained a lookup, or its tenant a check-back URL.

use std::sync::Arc;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::gateway::Gateway;
use crate::{
    ledger::{Ledger, LedgerError, POLL_INTERVAL},
    model::{Seq, State},
};

const PAGE_SIZE: u32 = 1000;

pub async fn run(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let until_done = async {
        while replan_parked(&gateway.ledger).await.is_err() {
            sleep(POLL_INTERVAL).await;
        }
    };
    stop.run_until_cancelled(until_done).await;
    Ok(())
}

async fn replan_parked(ledger: &Ledger) -> Result<(), LedgerError> {
    for state in [State::Unknown, State::Prepared] {
        let mut after = Seq(0);
        loop {
            let parked = ledger.parked_notifications(state, after, PAGE_SIZE).await?;
            let Some(&last) = parked.last() else { break };
            ledger.reevaluate(&parked).await?;
            after = last;
        }
    }
    Ok(())
}
