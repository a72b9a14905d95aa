//! Receives vendors' callbacks, and tries again those that matched no notification on arrival.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::gateway::Gateway;
use crate::{
    ledger::LedgerError,
    model::Time,
    providers::{Authenticity, CallbackRequest, VendorConfig},
};

const CALLBACKS_PER_COMMIT: usize = 1000;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// How far back before the previous sweep each sweep looks. This is far longer than a commit takes.
const SWEEP_OVERLAP: Duration = Duration::from_secs(30);

/// What became of one request from a vendor.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum CallbackOutcome {
    /// Every callback in the request was applied to a notification.
    Matched,
    /// At least one callback matches no notification yet, and is stored until it does.
    Kept,
    /// The request says nothing about an accepted message.
    Ignored,
    Unreadable,
    Forged,
    /// The request could not be authenticated for now, so the vendor must post it again.
    Unchecked,
}

impl Gateway {
    /// Authenticates a request from a vendor, and commits the callbacks in it to the ledger.
    pub async fn receive_callback(
        &self,
        vendor: &VendorConfig,
        request: &CallbackRequest<'_>,
    ) -> Result<CallbackOutcome, LedgerError> {
        let outcome = self.verify_and_record(vendor, request).await?;
        let count = self.metrics.count_callback(&vendor.name, outcome);
        log_outcome(vendor.name.as_str(), outcome, count);
        Ok(outcome)
    }

    /// The adapter reads nothing of the request until it is authenticated.
    async fn verify_and_record(
        &self,
        vendor: &VendorConfig,
        request: &CallbackRequest<'_>,
    ) -> Result<CallbackOutcome, LedgerError> {
        let Some(verifier) = &vendor.callback_verifier else { return Ok(CallbackOutcome::Forged) };
        match verifier.verify(request, &*self.network, &vendor.transport).await {
            Authenticity::Genuine => {}
            Authenticity::Forged => return Ok(CallbackOutcome::Forged),
            Authenticity::Unchecked => return Ok(CallbackOutcome::Unchecked),
        }
        if let Some(changes) = vendor.adapter.read_inbound_text(request) {
            let config = self.config();
            let tenants = config.tenants_of(&vendor.name);
            for change in &changes {
                self.ledger.record_consent_change(&vendor.name, &tenants, change).await?;
            }
            return Ok(if changes.is_empty() {
                CallbackOutcome::Ignored
            } else {
                CallbackOutcome::Matched
            });
        }
        let Some(mut callbacks) = vendor.adapter.read_callback(request) else {
            return Ok(CallbackOutcome::Unreadable);
        };
        callbacks.retain(|callback| callback.key.is_some() || callback.message_id.is_some());
        if callbacks.is_empty() {
            return Ok(CallbackOutcome::Ignored);
        }
        let mut unmatched = 0;
        for chunk in callbacks.chunks(CALLBACKS_PER_COMMIT) {
            unmatched += self.ledger.record_callbacks(&vendor.name, chunk).await?;
        }
        Ok(if unmatched == 0 { CallbackOutcome::Matched } else { CallbackOutcome::Kept })
    }
}

/// `count` is how many requests have had this outcome. Anyone can send a forgery, so only the 1st,
/// 10th, 100th and so on draw a warning.
fn log_outcome(vendor: &str, outcome: CallbackOutcome, count: u64) {
    let is_power_of_ten = 10_u64.pow(count.max(1).ilog10()) == count;
    match outcome {
        CallbackOutcome::Forged if is_power_of_ten => {
            tracing::warn!(
                vendor,
                count,
                "a callback failed authentication; if it was the vendor's, check its secret and `public_url`"
            );
        }
        CallbackOutcome::Unreadable if is_power_of_ten => {
            tracing::warn!(
                vendor,
                count,
                "an authenticated callback could not be read; check what the vendor is set to send, and the paths in `callback`"
            );
        }
        CallbackOutcome::Unchecked if is_power_of_ten => {
            tracing::warn!(
                vendor,
                count,
                "a callback could not be checked or confirmed; check that the gateway can reach the vendor over HTTPS"
            );
        }
        _ => tracing::debug!(vendor, outcome = <&str>::from(outcome), "callback"),
    }
}

/// A callback and the reply that gives its message ID can be committed at the same moment, so that
/// neither commit sees the other. This loop matches such callbacks afterwards, and deletes old
/// ones.
pub async fn sweep_unmatched(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let ledger = &gateway.ledger;
    let sweep_forever = async || {
        let mut since = Time::from_millis(0);
        loop {
            let began = ledger.now();
            // An error is ignored here, because the workers already report a ledger that is down.
            if ledger.apply_unmatched_callbacks(since).await.is_ok()
                && ledger.delete_old_callbacks().await.is_ok()
            {
                since = began - SWEEP_OVERLAP;
            }
            sleep(SWEEP_INTERVAL).await;
        }
    };
    let job = async || stop.run_until_cancelled(sweep_forever()).await.unwrap_or_default();
    ledger.run_as_leader("callbacks", &stop, job).await;
    Ok(())
}
