//! Watches for a step back of the ledger's clock, and for a ledger that is too new for this
//! gateway.
//!
//! When the clock steps back, everything that was waiting is due far in the future. This loop
//! notices the step within a second, and has the waiting work planned again. It also does so when
//! it starts, since the clock may have stepped while no gateway was running.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::gateway::Gateway;
use crate::{
    ledger::{Ledger, LedgerError, POLL_INTERVAL},
    model::{Input, Policies, Record, Seq, State, format_duration},
};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Fails, and so stops the gateway, if the ledger is upgraded to a format that this version must
/// not write.
pub async fn watch(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let ledger = &gateway.ledger;
    let watching = async {
        let mut is_first_check = true;
        loop {
            let step = with_retries(|| ledger.detect_clock_step()).await?;
            if let Some(step) = step {
                tracing::warn!(
                    by = format_duration(step),
                    "the ledger's clock has stepped back; waiting work is planned again"
                );
            }
            if step.is_some() || is_first_check {
                let config = gateway.config();
                correct_waiting_work(ledger, &config.policies, step.unwrap_or_default()).await?;
            }
            is_first_check = false;
            sleep(CHECK_INTERVAL).await;
        }
    };
    stop.run_until_cancelled(watching).await.unwrap_or(Ok(()))
}

/// `step` is zero at the start, when nobody has measured a step.
async fn correct_waiting_work(
    ledger: &Ledger,
    policies: &Policies,
    step: Duration,
) -> Result<(), LedgerError> {
    correct_vendor_controls(ledger, policies, step).await?;
    // The backlog comes first, so that sending resumes at once. It comes again at the end, for the
    // notifications that became PENDING meanwhile.
    let mut states = vec![State::Pending, State::Sending, State::Unknown, State::Prepared];
    if !step.is_zero() {
        states.push(State::Pending);
    }
    for state in states {
        correct_notifications(ledger, policies, state, step).await?;
    }
    with_retries(|| ledger.bring_events_forward(step.is_zero())).await
}

async fn correct_vendor_controls(
    ledger: &Ledger,
    policies: &Policies,
    step: Duration,
) -> Result<(), LedgerError> {
    let controls = with_retries(|| ledger.vendor_controls()).await?;
    for (vendor, policy) in policies.configured() {
        let Some(control) = controls.get(vendor) else { continue };
        // Try it on a copy, so that the ledger is written only if something changes.
        let mut corrected = control.clone();
        corrected.correct_for_clock_step(step, policy, ledger.now());
        if corrected != *control {
            with_retries(|| {
                ledger.change_vendor_control(vendor, None, |control, now| {
                    control.correct_for_clock_step(step, policy, now)
                })
            })
            .await?;
        }
    }
    Ok(())
}

async fn correct_notifications(
    ledger: &Ledger,
    policies: &Policies,
    state: State,
    step: Duration,
) -> Result<(), LedgerError> {
    let input = Input::ClockSteppedBack(step);
    let would_change = |record: &&Record| {
        let mut corrected = (*record).clone();
        corrected.apply(&input, policies, ledger.now());
        corrected != **record
    };
    let mut after = Seq(0);
    while let Some(page) = with_retries(|| ledger.waiting_notifications(state, after)).await? {
        // Applying the input to an unreadable row sets that row aside. It is then corrected for the
        // step when it is put back.
        let mut seqs = page.unreadable;
        seqs.extend(page.records.iter().filter(would_change).map(|record| record.seq));
        with_retries(|| ledger.apply_to_all(&seqs, &input)).await?;
        after = page.last;
    }
    Ok(())
}

/// Tries until the operation succeeds, or the ledger's format turns out to be too new. It logs no
/// error, because other loops report a ledger that is down.
async fn with_retries<T, F>(operation: impl Fn() -> F) -> Result<T, LedgerError>
where
    F: Future<Output = Result<T, LedgerError>>,
{
    loop {
        match operation().await {
            Ok(value) => return Ok(value),
            Err(error @ LedgerError::TooNew(_)) => return Err(error),
            Err(_) => sleep(POLL_INTERVAL).await,
        }
    }
}
