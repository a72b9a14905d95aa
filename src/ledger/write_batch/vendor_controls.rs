//! Locks the vendor controls that a write batch can change, and gives them the workers' signals.

use std::collections::BTreeSet;

use super::unit_of_work::UnitOfWork;
use crate::{
    ledger::{
        error::Result,
        requests::{ClaimRequest, WorkRequest},
        store::Transaction,
    },
    model::{HealthSignal, VendorControl, VendorControls, WorkKind},
};

impl UnitOfWork<'_> {
    /// Returns the locked controls as they were before the workers' health signals.
    pub async fn lock_vendor_controls(
        &mut self,
        transaction: &mut Transaction<'_>,
        work: &[WorkRequest],
    ) -> Result<VendorControls> {
        let claims = || {
            work.iter().flat_map(|request| &request.claim).filter(|claim| {
                !claim.is_standing && matches!(claim.kind, WorkKind::Calls | WorkKind::Lookups)
            })
        };
        let to_lock: BTreeSet<_> = claims()
            .filter(|claim| self.can_change_control(claim))
            .map(|claim| &claim.vendor)
            .collect();
        let locked = transaction.lock_shared::<VendorControl>(to_lock).await?;
        self.controls.extend(locked.clone());
        for claim in claims().filter(|claim| locked.contains_key(&claim.vendor)) {
            let policy = self.context.policies.of(&claim.vendor);
            let control = self.controls.entry(claim.vendor.clone()).or_default();
            control.groups.forget_unused(self.now);
            for signal in &claim.health_signals {
                control.record(signal.clone(), policy, self.now);
            }
        }
        Ok(locked)
    }

    /// The control of a healthy vendor with no rate limit is not locked, so that no gateway waits
    /// for another.
    pub fn can_change_control(&self, claim: &ClaimRequest) -> bool {
        let is_bad_news = |signal: &HealthSignal| !matches!(signal, HealthSignal::Worked { .. });
        let policy = self.context.policies.of(&claim.vendor);
        policy.rate.is_some()
            || (claim.kind == WorkKind::Lookups && !policy.lookup_interval().is_zero())
            || self.controls.get(&claim.vendor).is_some_and(|control| !control.is_healthy())
            || claim.health_signals.iter().any(is_bad_news)
    }
}
