//! What a person may do to a notification.

use std::time::Duration;

use super::Transition;
use crate::model::{
    Actor, Event, Finding, Objection, State, Verdict,
    record::{StandingFinding, StopMark},
};

impl Transition<'_> {
    pub(super) fn cancel(&mut self, by: &Actor, note: Option<&str>) -> Result<(), Objection> {
        if self.record.state() == State::Sent {
            return Err(Objection::TooLateToCancel);
        }
        if self.record.facts.stop.is_none() {
            self.record.facts.stop = Some(StopMark::Cancelled);
            self.note(Event::Cancelled { by: by.clone(), note: note.map(str::to_owned) });
        }
        Ok(())
    }

    pub(super) fn resolve(
        &mut self,
        finding: Finding,
        by: &Actor,
        note: &str,
    ) -> Result<(), Objection> {
        let covers = self.record.calls_made();
        if covers == 0 {
            return Err(Objection::NeverCalled);
        }
        if self.record.facts.accepted.is_some() {
            return Err(Objection::VendorAccepted);
        }
        let open = self.record.facts.calls.iter().filter(|call| call.is_open());
        let ends = open.map(|call| {
            let settled = call.deadline + self.policies.of(self.record.vendor_of(call)).settle;
            let is_leased = call.verdict == Verdict::InFlight;
            (if is_leased { settled.max(call.lease_end()) } else { settled }, call.number)
        });
        if let Some((until, call)) = ends.max().filter(|(until, _)| self.now < *until)
            && finding == Finding::Failed
        {
            return Err(Objection::CouldStillTakeEffect { call, until });
        }
        self.weigh(|this| {
            this.record.facts.finding = Some(StandingFinding { finding, at: this.now, covers });
            this.note(Event::Resolved { finding, by: by.clone(), note: note.to_owned() });
            None
        });
        Ok(())
    }

    pub(super) fn acknowledge(
        &mut self,
        period: Duration,
        by: &Actor,
        note: &str,
    ) -> Result<(), Objection> {
        let contradiction = self.record.facts.contradiction.take();
        let until = self
            .record
            .facts
            .inquiry
            .as_mut()
            .map(|inquiry| *inquiry.acknowledged_until.insert(self.now + period));
        if contradiction.is_none() && until.is_none() {
            return Err(Objection::NotAlerting(self.record.state()));
        }
        self.note(Event::Acknowledged { until, by: by.clone(), note: note.to_owned() });
        Ok(())
    }
}
