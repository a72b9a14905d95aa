//! What a restore, an erasure and the passing of its time do to a notification.

use std::time::Duration;

use super::Transition;
use crate::model::{Actor, Call, Doubt, Erasure, Event, Gap, State, StopMark, Time, Verdict};

impl Transition<'_> {
    /// Adds a call in doubt at each vendor of its route, for whatever may have been made in the gap.
    pub(super) fn suspect(&mut self, gap: Gap) {
        if !self.record.may_have_gone_out_in(gap) {
            return;
        }
        if let Some(number) = self.record.call_in_flight().map(|call| call.number) {
            self.set_verdict(number, Verdict::Doubt(Doubt::LeaseLapsed), self.now);
            self.note(Event::LeaseLapsed { call: number });
        }
        let own = self.record.vendor.clone();
        let others =
            self.route().into_iter().flat_map(|route| &route.vendors).filter(|it| **it != own);
        for vendor in [&own].into_iter().chain(others) {
            let (policy, number) = (self.policies.of(vendor), self.record.calls_made() + 1);
            let verdict = Verdict::Doubt(Doubt::Forgotten);
            self.record.facts.calls.push(Call {
                number,
                vendor: self.record.route.as_ref().map(|_| vendor.clone()),
                began: gap.since,
                deadline: gap.until + policy.timeout,
                terms: policy.terms.fingerprint,
                verdict,
                reported: Some(gap.until),
                forgotten: true,
                extra_age: Duration::ZERO,
            });
            self.set_verdict(number, verdict, self.now);
            self.note(Event::Forgotten { call: number, vendor: vendor.clone(), gap });
        }
        // A resend that was owed may have been made, and what was asked before is out of date.
        (self.record.facts.resend, self.record.facts.inquiry) = (None, None);
        if self.record.route.is_some() {
            self.record.facts.home.get_or_insert(own);
        }
    }

    pub(super) fn ask_erasure(&mut self, by: &Actor) {
        if self.record.facts.erasure.is_none() {
            if self.record.can_be_stopped() {
                self.record.facts.stop = Some(StopMark::Erased);
            }
            self.record.facts.erasure = Some(Erasure::Wanted);
            self.note(Event::ErasureAsked { by: by.clone() });
        }
    }

    pub(super) fn outlive(&mut self, cutoff: Time) {
        if self.record.is_finished_by(cutoff) {
            self.record.facts.erasure.get_or_insert(Erasure::Wanted);
        }
    }

    /// A doubt is settled with the recipient and content at hand, so an erasure waits for that.
    pub(super) fn close_if_settled(&mut self) {
        let has_ended = matches!(self.record.state(), State::Failed | State::Skipped);
        let facts = &mut self.record.facts;
        facts.ended = has_ended.then(|| facts.ended.unwrap_or(self.now));
        facts.end_is_known &= has_ended;
        if facts.erasure == Some(Erasure::Wanted) && self.record.settled_at().is_some() {
            self.record.facts.erasure = Some(Erasure::Done);
            self.note(Event::Erased);
        }
    }
}
