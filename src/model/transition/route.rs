//! How a notification moves along its route.

use super::Transition;
use crate::model::{
    Call, Event, GroupKind, Lane, NoEffect, OnDoubt, Resend, State, Time, VendorName, Verdict,
    record::Held,
};

impl Transition<'_> {
    /// After the latest call has ended.
    pub(super) fn fail_over(&mut self, verdict: Verdict) {
        use NoEffect::*;
        match verdict {
            Verdict::NoEffect(
                ConnectionFailed | Throttled | AccessRefused | NotProcessed | Unsendable,
            ) => self.move_on(),
            Verdict::NoEffect(_) | Verdict::InFlight | Verdict::Sent | Verdict::Doubt(_) => {}
        }
    }

    /// To the next vendor that has not asked it to wait, or else to the one that asked least.
    fn move_on(&mut self) {
        let Some(route) = self.route().filter(|_| self.record.may_change_vendor()) else { return };
        let (record, now) = (&*self.record, self.now);
        let ready = |vendor: &&VendorName| {
            let here = record.facts.not_before.filter(|_| **vendor == record.vendor);
            here.or(record.facts.waits.get(vendor).copied()).map_or(now, |at| at.max(now))
        };
        if let Some(next) =
            route.after(&record.vendor).min_by_key(ready).filter(|it| **it != record.vendor)
        {
            self.switch_to(next);
            self.note(Event::Moved { to: next.clone(), was_shut: false });
        }
    }

    /// `vendor` has room for it while its own is shut.
    pub(super) fn divert(&mut self, vendor: &VendorName) {
        let is_on_route = self.route().is_some_and(|route| route.vendors.contains(vendor));
        if is_on_route && self.record.may_change_vendor() {
            self.switch_to(vendor);
            self.note(Event::Moved { to: vendor.clone(), was_shut: true });
            self.pass_time();
        }
    }

    /// It waits without a call while `vendor` refuses its group, or fails over if it can.
    pub(super) fn hold_back(&mut self, vendor: &VendorName, kind: GroupKind, until: Time) {
        let next = self.record.facts.next;
        if !next.is_some_and(|next| next.step.lane() == Lane::Calls && next.at <= self.now) {
            return;
        }
        if *vendor != self.record.vendor {
            self.divert(vendor);
        }
        if *vendor == self.record.vendor {
            let facts = &mut self.record.facts;
            facts.not_before = facts.not_before.max(Some(until));
            let earlier = facts.held.replace(Held { vendor: vendor.clone(), kind, at: self.now });
            if earlier.is_none_or(|earlier| earlier.vendor != *vendor) {
                self.note(Event::HeldBack { vendor: vendor.clone(), kind });
            }
            self.move_on();
        }
    }

    /// Only a first doubt counts, so a later change to the config resends nothing old.
    pub(super) fn accept_routes_risk(&mut self) {
        let resends = self.route().is_some_and(|route| route.on_doubt == OnDoubt::Resend);
        if resends && self.record.may_resend(self.policy, self.now) {
            self.record.facts.resend = Some(Resend::ByRoute);
            self.note(Event::RiskAccepted);
            self.move_on();
        }
    }

    /// Once no resend is to come, the row goes where its doubts are: to each vendor in turn, if
    /// several can be asked.
    pub(super) fn return_to_doubt(&mut self) {
        let state = self.record.state();
        if let Some(home) = self.record.facts.home.take_if(|_| state != State::Unknown)
            && state.is_open()
        {
            self.switch_to(&home);
        }
        // A resend in flight may yet prove to have spent no attempt.
        let is_owed = self.record.facts.resend.is_some() && self.record.call_in_flight().is_none();
        if is_owed && !self.record.may_resend(self.policy, self.now) {
            self.record.facts.resend = None;
        }
        let record = &*self.record;
        let is_busy = record.facts.resend.is_some() || record.call_in_flight().is_some();
        if is_busy || record.route.is_none() || record.state() != State::Unknown {
            return;
        }
        let can_be_asked = |call: &&Call| {
            let lookup = self.policies.of(record.vendor_of(call)).lookup.as_ref();
            lookup.is_some_and(|lookup| self.now < call.began + lookup.retention)
        };
        let askable: Vec<_> = record.standing_doubts().filter(can_be_asked).collect();
        let turn = record.facts.inquiry.as_ref().map_or(0, |inquiry| inquiry.steps as usize);
        let call = turn.checked_rem(askable.len()).map(|index| askable[index]);
        let vendor =
            call.or(record.standing_doubts().next()).map(|call| record.vendor_of(call).clone());
        if let Some(vendor) = vendor {
            self.switch_to(&vendor);
        }
    }

    /// Each vendor's `Retry-After` stays its own.
    pub(super) fn switch_to(&mut self, vendor: &VendorName) {
        if *vendor != self.record.vendor {
            let (left, facts) = (
                std::mem::replace(&mut self.record.vendor, vendor.clone()),
                &mut self.record.facts,
            );
            facts.waits.extend(facts.not_before.map(|until| (left, until)));
            facts.not_before = facts.waits.remove(vendor);
            self.policy = self.policies.of(vendor);
        }
    }
}
