//! What a person may do to a notification.

use std::time::Duration;

use super::Transition;
use crate::model::{
    Actor, Event, Finding, NotificationId, Objection, Renewal, Replay, Resend, State, VendorName,
    Verdict, Warrant,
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

    pub(super) fn withdraw(&mut self, by: &Actor, note: &str) -> Result<(), Objection> {
        let facts = &mut self.record.facts;
        if facts.finding.is_some() && (facts.replayed_as.is_some() || facts.erasure.is_some()) {
            return Err(Objection::Closed);
        }
        facts.finding.take().ok_or(Objection::NoFinding)?;
        self.note(Event::FindingWithdrawn { by: by.clone(), note: note.to_owned() });
        Ok(())
    }

    pub(super) fn assign(&mut self, assignee: Option<String>, by: &Actor, note: Option<String>) {
        if self.record.facts.assignee != assignee {
            self.record.facts.assignee.clone_from(&assignee);
            self.note(Event::Assigned { assignee, by: by.clone(), note });
        }
    }

    /// The earlier doubt stands, and the resend has a budget of its own.
    pub(super) fn allow_resend(
        &mut self,
        warrant: &Warrant,
        vendor: &VendorName,
    ) -> Result<(), Objection> {
        self.expect_replay(Replay::Resend)?;
        self.record.facts.renewal =
            Some(Renewal { after_call: self.record.calls_made(), at: self.now });
        self.record.facts.resend = Some(Resend::ByPerson);
        self.note(Event::ResendAllowed(warrant.clone()));
        if *vendor != self.record.vendor {
            self.divert(vendor);
        }
        Ok(())
    }

    pub(super) fn hand_over(
        &mut self,
        child: &NotificationId,
        warrant: &Warrant,
    ) -> Result<(), Objection> {
        self.expect_replay(Replay::Child)?;
        self.record.facts.replayed_as = Some(child.clone());
        self.note(Event::Replayed { child: child.clone(), warrant: warrant.clone() });
        Ok(())
    }

    fn expect_replay(&self, wanted: Replay) -> Result<(), Objection> {
        match self.record.may_replay(self.now)? {
            replay if replay == wanted => Ok(()),
            _ => Err(Objection::Changed(self.record.facts.entries)),
        }
    }

    pub(super) fn acknowledge(
        &mut self,
        period: Duration,
        by: &Actor,
        note: &str,
    ) -> Result<(), Objection> {
        let has_failed = self.record.failed_at().is_some();
        self.record.facts.end_is_known |= has_failed;
        let contradiction = self.record.facts.contradiction.take();
        let until = self
            .record
            .facts
            .inquiry
            .as_mut()
            .map(|inquiry| *inquiry.acknowledged_until.insert(self.now + period));
        if contradiction.is_none() && until.is_none() && !has_failed {
            return Err(Objection::NotAlerting(self.record.state()));
        }
        self.note(Event::Acknowledged { until, by: by.clone(), note: note.to_owned() });
        Ok(())
    }
}
