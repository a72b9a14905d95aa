//! Tells an idle worker how long it can sleep, without taking any lock.

use std::time::Duration;

use crate::{
    ledger::{error::Result, handle::Ledger},
    model::{
        VendorControls, VendorName, WorkKind,
        claim_planner::{ClaimPlanner, can_be_backup},
    },
};

impl Ledger {
    /// How long until the worker has something to do, and the vendor's control allows it. `None` if
    /// nothing is waiting, or if the worker must wait for an operator to resume the vendor.
    pub async fn next_due(&self, vendor: &VendorName, kind: WorkKind) -> Result<Option<Duration>> {
        let policies = &*self.context().policies;
        let now = self.now();
        let no_controls = VendorControls::new();
        let planner = ClaimPlanner { policies, controls: &no_controls, now };
        let mut due = self.earliest_due(&planner.queries(vendor, kind)).await?;

        // A worker with nothing of its own need not read the controls, unless it may be a backup.
        let needs_controls = match kind {
            WorkKind::Calls => due.is_some() || can_be_backup(policies, vendor),
            WorkKind::Lookups => due.is_some(),
            WorkKind::CheckBacks | WorkKind::Timers => false,
        };
        if needs_controls {
            let controls = self.vendor_controls().await?;
            if kind == WorkKind::Calls && !controls.is_empty() {
                let planner = ClaimPlanner { policies, controls: &controls, now };
                due = self.earliest_due(&planner.queries(vendor, kind)).await?;
            }
            if let Some(control) = controls.get(vendor) {
                due = due.zip(control.next_start_at(kind)).map(|(due, allowed)| due.max(allowed));
            }
        }
        Ok(due.map(|due| due.since(self.now())))
    }
}
