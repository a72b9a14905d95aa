//! A worker with a free slot claims the step that is due.

use super::context::Transition;
use crate::model::{
    call::CallReason,
    ids::VendorName,
    step::{Step, WorkKind},
};

impl Transition<'_> {
    /// Starts the next step, if it is due and is this kind of work at this vendor. A backup vendor
    /// may claim a call too, which moves the notification to that vendor if it is allowed to move.
    pub(super) fn claim(&mut self, vendor: &VendorName, kind: WorkKind) {
        if kind == WorkKind::Calls
            && *vendor != self.record.vendor
            && self.record.due_step(kind, self.now).is_some()
        {
            self.divert(vendor);
        }
        if *vendor != self.record.vendor {
            return;
        }
        let Some(step) = self.record.due_step(kind, self.now) else { return };
        match step {
            Step::Call if self.record.known_calls() == 0 => self.start_call(CallReason::First),
            Step::Call => self.start_call(CallReason::Retry),
            Step::Repeat => self.start_call(CallReason::Repeat),
            Step::Resend => self.start_call(CallReason::Resend),
            Step::Lookup => self.start_lookup(),
            Step::CheckBack => self.start_check_back(),
            // Every transition checks the timers, so there is nothing more to do for these.
            Step::LapseLease | Step::Expire | Step::GiveUp => {}
        }
    }
}
