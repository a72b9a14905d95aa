//! What the vendor's word, in a reply, lookup, callback or statement, does to a notification.

use super::Transition;
use crate::model::{
    Actor, CLOCK_TOLERANCE, Call, CallReport, Callback, Conclusion, Contradiction, Delivery, Doubt,
    Event, Gist, Listed, Look, NoEffect, Reason, Record, RefusalScope, State, Time, VendorName,
    Verdict, Witness,
    doubt::judge_absence,
    look::add_message_id,
    record::{Acceptance, Held, Refusal, Teller},
};

impl Transition<'_> {
    /// Takes in someone's word, and raises whatever it contradicts.
    pub(super) fn weigh(&mut self, read: impl FnOnce(&mut Self) -> Option<Contradiction>) {
        let disproved =
            |record: &Record| record.reason() == Reason::ResolvedSent && no_call_had_effect(record);
        let was_disproved = disproved(self.record);
        let contradiction = read(self).or_else(|| {
            (!was_disproved && disproved(self.record)).then_some(Contradiction::NotSentAfterAll)
        });
        if let Some(contradiction) = contradiction {
            self.record.facts.contradiction = Some(contradiction);
            self.note(Event::Contradicted { contradiction });
        }
    }

    pub(super) fn end_call(&mut self, number: u32, report: &CallReport) -> Option<Contradiction> {
        let now = self.now;
        let call = self.call(number).filter(|call| call.reported.is_none())?;
        call.reported = Some(now);
        let (was_open, was_in_flight) = (call.is_open(), call.verdict == Verdict::InFlight);
        let vendor = call.vendor.clone().unwrap_or_else(|| self.record.vendor.clone());
        let was_never_in_doubt = self.record.facts.first_doubt.is_none();
        let mut contradiction = None;
        match report.verdict {
            Verdict::Sent => {
                self.record.facts.unlisted = report.unlisted;
                contradiction = self.accept(&vendor, report.message_id.as_slice(), None);
                contradiction =
                    contradiction.or((!was_open).then_some(Contradiction::SentAfterAll));
            }
            Verdict::NoEffect(NoEffect::Refused) => {
                self.record.facts.refusal = Some(Refusal { code: report.code.clone() });
            }
            Verdict::Doubt(Doubt::KeyTaken) => contradiction = Some(Contradiction::KeyTaken),
            _ => {}
        }
        // A lookup may have settled this call while its worker was frozen. Only a success is news.
        if was_open || report.verdict == Verdict::Sent {
            self.set_verdict(number, report.verdict, now);
        }
        // A callback that came before this refusal clashes with it as much as one that comes after.
        if was_open && self.record.facts.accepted.is_some() && no_call_had_effect(self.record) {
            contradiction = Some(Contradiction::SentAfterAll);
        }
        let not_before = report.retry_after.map(|retry_after| retry_after.not_before(now));
        let facts = &mut self.record.facts;
        if let RefusalScope::Group(group) = &report.scope {
            facts.held = Some(Held { vendor: vendor.clone(), kind: group.kind, at: now });
        }
        match not_before {
            Some(until) if vendor != self.record.vendor => drop(facts.waits.insert(vendor, until)),
            _ => facts.not_before = facts.not_before.max(not_before),
        }
        if let Some(inquiry) = &mut facts.inquiry {
            inquiry.last_step_at = now;
        }
        self.note(Event::CallEnded {
            call: number,
            verdict: report.verdict,
            status: report.status,
            code: report.code.clone(),
            message_id: report.message_id.clone(),
            not_before,
        });
        if was_never_in_doubt && contradiction.is_none() && self.record.state() == State::Unknown {
            self.accept_routes_risk();
        } else if was_in_flight {
            self.fail_over(report.verdict);
        }
        contradiction
    }

    /// The record stays with the first vendor that is known to have accepted it.
    fn accept(
        &mut self,
        vendor: &VendorName,
        ids: &[String],
        delivery: Option<Delivery>,
    ) -> Option<Contradiction> {
        match &mut self.record.facts.accepted {
            Some(accepted) if *vendor != self.record.vendor => {
                let is_news = !accepted.elsewhere.contains(vendor);
                accepted.elsewhere.extend(is_news.then(|| vendor.clone()));
                return is_news.then_some(Contradiction::SecondMessage);
            }
            _ => self.switch_to(vendor),
        }
        let ruled_out =
            !matches!(self.record.state(), State::Sending | State::Unknown | State::Sent);
        let first = Acceptance {
            at: self.now,
            message_ids: Vec::new(),
            delivery: None,
            told_by: None,
            elsewhere: Vec::new(),
        };
        let accepted = self.record.facts.accepted.get_or_insert(first);
        accepted.delivery = accepted.delivery.max(delivery);
        let known = accepted.message_ids.len();
        for id in ids {
            add_message_id(&mut accepted.message_ids, id);
        }
        if accepted.message_ids.len() > known.max(1) {
            return Some(Contradiction::SecondMessage);
        }
        ruled_out.then_some(Contradiction::SentAfterAll)
    }

    /// Only news goes into the history, so a callback that comes twice changes nothing.
    pub(super) fn read_callback(
        &mut self,
        vendor: &VendorName,
        callback: &Callback,
    ) -> Option<Contradiction> {
        if !self.could_have_reached(vendor) {
            return None;
        }
        let Callback { message_id, status, delivery, .. } = callback.clone();
        let (is_news, contradiction) =
            self.be_told(Teller::Callback, vendor, message_id.as_slice(), delivery);
        if is_news {
            self.note(Event::CalledBack { status, message_id, delivery });
        }
        contradiction
    }

    /// A callback with our key proves nothing if that vendor was never to get the message.
    fn could_have_reached(&self, vendor: &VendorName) -> bool {
        let record = &*self.record;
        *vendor == record.vendor
            || self.route().is_some_and(|route| route.vendors.contains(vendor))
            || record.facts.calls.iter().any(|call| record.vendor_of(call) == vendor)
    }

    /// Returns whether the acceptance is news.
    fn be_told(
        &mut self,
        teller: Teller,
        vendor: &VendorName,
        ids: &[String],
        delivery: Option<Delivery>,
    ) -> (bool, Option<Contradiction>) {
        let before = self.record.facts.accepted.clone();
        let contradiction = self.accept(vendor, ids, delivery);
        if let (None, Some(first)) = (&before, &mut self.record.facts.accepted) {
            first.told_by = Some(teller);
        }
        (self.record.facts.accepted != before, contradiction)
    }

    /// What it lists counts as in a lookup. What it lacks is for a person to judge.
    pub(super) fn read_statement(
        &mut self,
        vendor: &VendorName,
        listing: &[Listed],
        by: &Actor,
    ) -> Option<Contradiction> {
        let Gist { found, message_ids, delivery, code, .. } = Gist::of(listing);
        let (mut is_news, mut contradiction, mut cleared) = (false, None, None);
        let is_same_account =
            self.record.calls_here().all(|call| call.terms == self.policy.terms.fingerprint);
        let is_in_doubt_here =
            self.record.state() == State::Unknown && *vendor == self.record.vendor;
        if found {
            (is_news, contradiction) =
                self.be_told(Teller::Statement, vendor, &message_ids, delivery);
        } else if code.is_some()
            && is_in_doubt_here
            && is_same_account
            && self.record.facts.refusal.is_none()
        {
            (is_news, cleared) = (true, self.take_refusal(code.clone(), self.now));
        }
        if is_news {
            let (vendor, by, code) = (vendor.clone(), by.clone(), code.filter(|_| !found));
            self.note(Event::Stated { vendor, by, message_ids, delivery, code, cleared });
        }
        contradiction
    }

    /// Returns the call that the record of a refusal clears, if it clears one.
    fn take_refusal(&mut self, code: Option<String>, heard: Time) -> Option<u32> {
        self.record.facts.refusal.get_or_insert(Refusal { code });
        let number = self.record.sole_cause_of_refusal(heard)?;
        self.set_verdict(number, Verdict::NoEffect(NoEffect::Refused), self.now);
        Some(number)
    }

    pub(super) fn read_look(&mut self, look: &Look, by: Option<&Actor>) -> Option<Contradiction> {
        let gist = Gist::of(look.listing.as_deref().unwrap_or_default());
        let (mut is_news, duplicate) = self.end_recheck(look, &gist);
        let Gist { found, message_ids, delivery, mut code, hints, .. } = gist;
        let (mut cleared, mut contradiction) = (Vec::new(), None);
        let conclusion = match look.listing {
            Err(fault) => Conclusion::Failed(fault),
            Ok(_) if found => {
                (contradiction, code) = (self.accept(&look.vendor, &message_ids, delivery), None);
                Conclusion::Found
            }
            // It has moved since the look began.
            Ok(_) if look.vendor != self.record.vendor => return None,
            // The clock has stepped back, so we cannot tell which calls came before the look.
            Ok(_) if look.began > self.now + CLOCK_TOLERANCE => Conclusion::TooEarly,
            Ok(_) if !hints.is_empty() => Conclusion::Hinted,
            Ok(_) if self.policy.gives_hints => Conclusion::NoHint,
            Ok(_) => self.clear_calls(look, code.clone(), &mut cleared),
        };

        if let Some(inquiry) = &mut self.record.facts.inquiry {
            is_news = inquiry.last_look.replace(conclusion) != Some(conclusion);
            if look.listing.is_ok() && inquiry.hints != hints {
                (inquiry.hints, is_news) = (hints.clone(), true);
            }
            let is_blind = matches!(conclusion, Conclusion::Failed(_) | Conclusion::LookupBehind);
            inquiry.blind_since = is_blind.then(|| inquiry.blind_since.unwrap_or(self.now));
            inquiry.steps += 1;
            inquiry.last_step_at = self.now;
            inquiry.no_look_before = look.retry_after.map(|wait| wait.not_before(self.now));
        }
        // A lookup that is down for a week says the same thing two thousand times.
        if is_news || !cleared.is_empty() || by.is_some() {
            let witness = match look.witness {
                Witness::Visible { first_call_began } => Some(first_call_began),
                _ => None,
            };
            let (status, by) = (look.status, by.cloned());
            self.note(Event::Looked {
                conclusion,
                status,
                cleared,
                witness,
                message_ids,
                code,
                by,
                hints,
                vendor: self.record.route.as_ref().map(|_| look.vendor.clone()),
            });
        }
        duplicate.or(contradiction)
    }

    /// Clears the calls that a listing with no accepted message covers. Where some call stays in
    /// doubt, the conclusion says why.
    fn clear_calls(
        &mut self,
        look: &Look,
        refusal: Option<String>,
        cleared: &mut Vec<u32>,
    ) -> Conclusion {
        let Some(lookup) = &self.policy.lookup else { return Conclusion::ConfigChanged };
        let refused =
            refusal.is_some() && self.record.calls_here().all(|call| call.terms == look.terms);
        if refused {
            cleared.extend(self.take_refusal(refusal, look.began));
        }
        let mut obstacle = None;
        let is_here =
            |call: &Call| call.vendor.as_ref().is_none_or(|vendor| *vendor == look.vendor);
        for call in
            self.record.facts.calls.iter_mut().filter(|call| call.is_in_doubt() && is_here(call))
        {
            match judge_absence(call, look, self.policy, lookup, self.now) {
                Conclusion::Absent => {
                    call.verdict = Verdict::NoEffect(NoEffect::Absent);
                    cleared.push(call.number);
                }
                other => obstacle = obstacle.or(Some(other)),
            }
        }
        obstacle.unwrap_or(match cleared.is_empty() {
            _ if refused => Conclusion::Refused,
            true => Conclusion::NotListed,
            false => Conclusion::Absent,
        })
    }
}

fn no_call_had_effect(record: &Record) -> bool {
    record.facts.calls.iter().all(|call: &Call| matches!(call.verdict, Verdict::NoEffect(_)))
}
