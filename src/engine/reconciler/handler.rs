//! Starts the lookups that a worker has claimed, and logs and counts their results.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::lookup::RateLimitWaiter;
use crate::{
    engine::{
        gateway::Gateway,
        vendor_client::VendorClient,
        worker::{
            JobHandler, Unrecorded, WarningLimiter, claim_size, log_if_doubt_resolved,
            message_to_look_up,
        },
    },
    ledger::{Change, ClaimedJob, Task},
    model::{HealthSignal, Input, LookupConclusion, Reason, Record, Time, VendorRecord, WorkKind},
};

/// Makes the lookups at one vendor.
pub struct Reconciler {
    gateway: Arc<Gateway>,
    client: Arc<VendorClient>,
}

pub struct EndedLookup {
    /// Holds what the vendor listed. It is boxed to keep the output of a task small.
    change: Box<Change>,
    /// When the notification's latest call began.
    call_began: Time,
}

impl Reconciler {
    pub fn new(gateway: Arc<Gateway>, client: Arc<VendorClient>) -> Self {
        Self { gateway, client }
    }
}

impl JobHandler for Reconciler {
    const KIND: WorkKind = WorkKind::Lookups;

    type Output = EndedLookup;

    fn free_slots(&self, running: usize) -> usize {
        let concurrency = self.client.config.concurrency;
        claim_size(concurrency.saturating_sub(running), concurrency)
    }

    fn start(&mut self, jobs: Vec<ClaimedJob>, running: &mut JoinSet<EndedLookup>) {
        for ClaimedJob { record, content, task, reservation } in jobs {
            let Task::Lookup { began, wait } = task else {
                unreachable!("a claim for lookups gives only lookups")
            };
            let gateway = self.gateway.clone();
            let client = self.client.clone();
            running.spawn(async move {
                let _reservation = reservation;
                let call_began = record.last_called_at();
                let message = match message_to_look_up(&gateway.ledger, &record, content).await {
                    Ok(message) => message,
                    Err(change) => return EndedLookup { change, call_began },
                };
                let waiter = RateLimitWaiter::reserved(&gateway.ledger, wait);
                // The future is large, so it is boxed to keep tokio from copying it several times.
                let change = Box::pin(client.lookup(waiter, &record, &message, began, None)).await;
                EndedLookup { change: Box::new(change), call_began }
            });
        }
    }

    fn finish(&mut self, ended: EndedLookup, unrecorded: &mut Unrecorded) {
        if let Input::LookedUp { lookup, .. } = &ended.change.input {
            let signals = &mut unrecorded.health_signals;
            if lookup.result.iter().flatten().any(VendorRecord::is_accepted) {
                // Only the call's reply was lost, so the breaker can count the call as working.
                signals.push(HealthSignal::Worked { began: ended.call_began });
            } else if lookup.status == Some(429) {
                signals.push(HealthSignal::LookupThrottled(lookup.retry_after));
            }
        }
        unrecorded.changes.push(*ended.change);
    }

    fn report(&self, change: &Change, record: Option<&Record>, warnings: &mut WarningLimiter) {
        let Some(record) = record else { return };
        let Input::LookedUp { lookup, .. } = &change.input else { return };
        // A complete lookup is a recheck for duplicates, which follows a doubt resolved earlier.
        if !lookup.rules_out_duplicates {
            log_if_doubt_resolved(record);
            if record.reason() == Reason::FoundByLookup {
                self.gateway.metrics.time_until_sent(record);
            }
        }
        self.gateway.metrics.count_lookup(record, &lookup.result);

        let reconciliation = record.delivery_state.reconciliation.as_ref();
        let conclusion = reconciliation.and_then(|reconciliation| reconciliation.last_conclusion);
        if matches!(conclusion, Some(LookupConclusion::Failed(_))) && warnings.allow() {
            tracing::warn!(
                vendor = record.vendor.as_str(),
                tenant = record.tenant.as_str(),
                id = record.id.as_str(),
                status = lookup.status,
                "lookups are failing, so UNKNOWN notifications are not being resolved; `didsend \
                 show` has the cause"
            );
        }
    }
}
