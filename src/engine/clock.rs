//! Watches the ledger's clock and its format.
//!
//! When the clock steps back, everything that was waiting is due far in the future. This loop
//! notices that within a second, and has the waiting work planned again. It also does so at the
//! start, since the clock may have stepped while no gateway was running.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;

use super::Gateway;
use crate::{
    ledger::{Ledger, LedgerError, POLL},
    model::{Evidence, Policies, Record, Seq, State, spell_duration},
};

const CHECK_EVERY: Duration = Duration::from_secs(1);

/// Fails if the ledger gets a format that this version must not write, which stops the gateway.
pub async fn watch(gateway: Arc<Gateway>) -> anyhow::Result<()> {
    let Gateway { config, ledger, draining, .. } = &*gateway;
    let watching = async {
        let mut is_first = true;
        loop {
            let step = until_it_works(|| ledger.detect_clock_step()).await?;
            if let Some(step) = step {
                let by = spell_duration(step);
                tracing::warn!(
                    by,
                    "the ledger's clock has stepped back; waiting work is planned again"
                );
            }
            if step.is_some() || is_first {
                rewind(ledger, &config.policies, step.unwrap_or_default()).await?;
            }
            is_first = false;
            sleep(CHECK_EVERY).await;
        }
    };
    draining.run_until_cancelled(watching).await.unwrap_or(Ok(()))
}

async fn rewind(ledger: &Ledger, policies: &Policies, step: Duration) -> Result<(), LedgerError> {
    let gates = until_it_works(|| ledger.gates()).await?;
    for (vendor, policy) in policies.configured() {
        let Some(gate) = gates.get(vendor) else { continue };
        let mut rewound = gate.clone();
        rewound.rewind(step, policy, ledger.now());
        if rewound != *gate {
            let change =
                || ledger.change_gate(vendor, None, |it, now| it.rewind(step, policy, now));
            until_it_works(change).await?;
        }
    }
    // The backlog comes first, so that sending resumes at once. It comes again at the end, for the
    // rows that joined it meanwhile.
    let mut states = vec![State::Pending, State::Sending, State::Unknown, State::Prepared];
    if !step.is_zero() {
        states.push(State::Pending);
    }
    for state in states {
        rewind_rows(ledger, policies, state, step).await?;
    }
    until_it_works(|| ledger.bring_events_forward(step.is_zero())).await
}

async fn rewind_rows(
    ledger: &Ledger,
    policies: &Policies,
    state: State,
    step: Duration,
) -> Result<(), LedgerError> {
    let evidence = Evidence::ClockSteppedBack(step);
    let would_change = |record: &&Record| {
        let mut rewound = (*record).clone();
        rewound.apply(&evidence, policies, ledger.now());
        rewound != **record
    };
    let mut after = Seq(0);
    while let Some(rows) = until_it_works(|| ledger.waiting_rows(state, after)).await? {
        // Telling an unreadable row sets it aside, and it hears of the step when it is put back.
        let mut seqs = rows.unreadable;
        seqs.extend(rows.records.iter().filter(would_change).map(|record| record.seq));
        until_it_works(|| ledger.tell(&seqs, &evidence)).await?;
        after = rows.last;
    }
    Ok(())
}

/// Other loops report a ledger that is down.
async fn until_it_works<T, F>(attempt: impl Fn() -> F) -> Result<T, LedgerError>
where
    F: Future<Output = Result<T, LedgerError>>,
{
    loop {
        match attempt().await {
            Err(error) if !matches!(error, LedgerError::TooNew(_)) => sleep(POLL).await,
            done => return done,
        }
    }
}
