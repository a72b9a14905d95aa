//! Takes in vendors' callbacks, and looks after those that match nothing yet.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::Gateway;
use crate::{
    ledger::LedgerError,
    model::Time,
    providers::{Incoming, Vendor},
};

const PER_COMMIT: usize = 1000;
const SWEEP_GAP: Duration = Duration::from_secs(1);
/// Far longer than the two commits that can pass each other.
const SWEEP_REACH: Duration = Duration::from_secs(30);

/// What became of one request from a vendor.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Heard {
    Matched,
    /// Some of it matches nothing yet.
    Kept,
    /// It tells of no accepted message.
    Ignored,
    Unreadable,
    Forged,
}

impl Gateway {
    /// Nothing in it is read until it is authenticated.
    pub async fn hear(
        &self,
        vendor: &Vendor,
        incoming: &Incoming<'_>,
    ) -> Result<Heard, LedgerError> {
        let is_genuine = vendor.lock.as_ref().is_some_and(|lock| lock.admits(incoming));
        let heard = match is_genuine.then(|| vendor.adapter.read_callback(incoming)) {
            None => Heard::Forged,
            Some(None) => Heard::Unreadable,
            Some(Some(mut callbacks)) => {
                callbacks.retain(|it| it.key.is_some() || it.message_id.is_some());
                let mut kept = 0;
                for some in callbacks.chunks(PER_COMMIT) {
                    kept += self.ledger.hear(&vendor.name, some).await?;
                }
                match kept {
                    _ if callbacks.is_empty() => Heard::Ignored,
                    0 => Heard::Matched,
                    _ => Heard::Kept,
                }
            }
        };
        // Anyone can send a forgery, so the log gets only the 1st, 10th, 100th and so on.
        let count = self.metrics.count_callback(&vendor.name, heard);
        let (vendor, is_round) = (vendor.name.as_str(), 10_u64.pow(count.max(1).ilog10()) == count);
        match heard {
            Heard::Forged if is_round => {
                tracing::warn!(
                    vendor,
                    count,
                    "a callback failed authentication; if it was the vendor's, check its secret and `public_url`"
                );
            }
            Heard::Unreadable if is_round => {
                tracing::warn!(
                    vendor,
                    count,
                    "an authenticated callback could not be read; check what the vendor is set to send, and the paths in `callback`"
                );
            }
            _ => tracing::debug!(vendor, outcome = <&str>::from(heard), "callback"),
        }
        Ok(heard)
    }
}

pub async fn sweep(gateway: Arc<Gateway>, stop: CancellationToken) -> anyhow::Result<()> {
    let ledger = &gateway.ledger;
    let rounds = async || {
        let mut since = Time::from_millis(0);
        loop {
            let began = ledger.now();
            // The lanes report a ledger that is down.
            if ledger.match_kept_callbacks(since).await.is_ok()
                && ledger.drop_old_callbacks().await.is_ok()
            {
                since = began - SWEEP_REACH;
            }
            sleep(SWEEP_GAP).await;
        }
    };
    let job = async || stop.run_until_cancelled(rounds()).await.unwrap_or_default();
    ledger.on_duty("callbacks", &stop, job).await;
    Ok(())
}
