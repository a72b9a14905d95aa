//! Pauses and resumes a vendor on all gateways. During a pause no call starts, but calls in flight
//! finish and lookups continue.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::list::{VendorView, vendor_views_with_health};
use crate::{
    ledger::{AuditEntry, LedgerError, ResourceKind},
    model::{Paused, VendorControl, VendorName},
    ops::{
        context::Ops,
        error::{OpError, Result},
        notifications::explain,
        operation::{EndpointSpec, Operation},
        principal::OPERATORS,
    },
};

/// Pauses a vendor if `PAUSED` is true, and otherwise resumes it.
#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct SetPaused<const PAUSED: bool> {
    /// The vendor's name in the config
    pub vendor: VendorName,
    /// The reason, which is kept in the log
    #[arg(long, value_name = "TEXT")]
    pub note: Option<String>,
    /// Refuse if the vendor's pause is no longer at this revision, which [`pause_revision`] gives.
    #[arg(skip)]
    #[serde(skip)]
    pub if_revision: Option<u32>,
}

/// A number that differs between a vendor's pauses, and is 0 while it has none.
pub fn pause_revision(pause: Option<&Paused>) -> u32 {
    pause.map_or(0, |pause| (pause.since.millis() as u32).max(1))
}

pub type Pause = SetPaused<true>;
pub type Resume = SetPaused<false>;

impl<const PAUSED: bool> Operation for SetPaused<PAUSED> {
    type Output = VendorView;

    fn endpoint() -> EndpointSpec {
        if PAUSED {
            EndpointSpec::post(
                "/v1/vendors/{vendor}/pause",
                "Stop calls to a vendor, on all gateways",
                OPERATORS,
            )
        } else {
            EndpointSpec::post(
                "/v1/vendors/{vendor}/resume",
                "End a pause, and close the vendor's breaker",
                OPERATORS,
            )
        }
    }

    async fn run(self, ops: &Ops) -> Result<VendorView> {
        ops.require_all_tenants("a pause")?;
        let name = &ops.vendor(&self.vendor)?.name;
        let action = if PAUSED { "pause" } else { "resume" };
        let audit_entry = AuditEntry {
            id: Some(name.to_string()),
            ..ops.audit_entry(action, ResourceKind::Vendor, self.note.as_ref())?
        };
        let update = |control: &mut VendorControl, now| {
            if self.if_revision.is_some_and(|seen| seen != pause_revision(control.paused.as_ref()))
            {
                let status =
                    explain::vendor_blocker(control, now).filter(|_| control.paused.is_some());
                let status = status.unwrap_or_else(|| "has been resumed".into());
                let why = format!(
                    "`{name}` has changed since you saw it, so nothing was done. It {status}."
                );
                return Err(LedgerError::Refused(why));
            }
            if PAUSED {
                control.paused = Some(Paused { since: now, by: ops.actor(), note: self.note });
            } else {
                control.resume();
            }
            Ok(())
        };
        ops.ledger.try_to_change_vendor_control(name, Some(&audit_entry), update).await?;
        let views = vendor_views_with_health(ops).await?;
        views
            .into_iter()
            .find(|view| view.name == *name)
            .ok_or_else(|| OpError::unknown_vendor(name))
    }
}
