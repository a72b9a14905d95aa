//! What the vendor's word, in a reply or a lookup, does to a notification.

use super::Transition;
use crate::model::{
    Actor, Call, CallReport, Conclusion, Contradiction, Delivery, Event, Listed, Look, NoEffect,
    Reason, Record, State, Verdict, Witness,
    doubt::judge_absence,
    record::{Acceptance, Refusal},
};

impl Transition<'_> {
    /// Takes in someone's word, and raises whatever it contradicts.
    pub(super) fn weigh(&mut self, read: impl FnOnce(&mut Self) -> Option<Contradiction>) {
        let disproved = |record: &Record| {
            let no_effect = |call: &Call| matches!(call.verdict, Verdict::NoEffect(_));
            record.reason() == Reason::ResolvedSent && record.facts.calls.iter().all(no_effect)
        };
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
        let was_open = call.is_open();
        let mut contradiction = None;
        match report.verdict {
            Verdict::Sent => {
                contradiction = self.accept(report.message_id.as_slice(), None);
                contradiction =
                    contradiction.or((!was_open).then_some(Contradiction::SentAfterAll));
            }
            Verdict::NoEffect(NoEffect::Refused) => {
                self.record.facts.refusal = Some(Refusal { code: report.code.clone() });
            }
            _ => {}
        }
        // A lookup may have settled this call while its worker was frozen. Only a success is news.
        if was_open || report.verdict == Verdict::Sent {
            self.set_verdict(number, report.verdict, now);
        }
        let not_before = report.retry_after.map(|retry_after| retry_after.not_before(now));
        let facts = &mut self.record.facts;
        facts.not_before = facts.not_before.max(not_before);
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
        contradiction
    }

    fn accept(&mut self, ids: &[String], delivery: Option<Delivery>) -> Option<Contradiction> {
        let ruled_out =
            matches!(self.record.state(), State::Pending | State::Failed | State::Skipped);
        let first = Acceptance { at: self.now, message_ids: Vec::new(), delivery: None };
        let accepted = self.record.facts.accepted.get_or_insert(first);
        accepted.delivery = accepted.delivery.max(delivery);
        let known = accepted.message_ids.len();
        for id in ids {
            if !accepted.message_ids.contains(id) {
                accepted.message_ids.push(id.clone());
            }
        }
        if accepted.message_ids.len() > known.max(1) {
            return Some(Contradiction::SecondMessage);
        }
        ruled_out.then_some(Contradiction::SentAfterAll)
    }

    pub(super) fn read_look(&mut self, look: &Look, by: Option<&Actor>) -> Option<Contradiction> {
        let (mut found, mut message_ids, mut delivery, mut code) = (false, Vec::new(), None, None);
        for listed in look.listing.iter().flatten() {
            match listed {
                Listed::Accepted { message_id, delivery: fate } => {
                    found = true;
                    message_ids.extend(message_id.clone());
                    delivery = delivery.max(*fate);
                }
                Listed::Refused { code: word } => code = Some(word.clone()),
            }
        }
        let (mut cleared, mut contradiction) = (Vec::new(), None);
        let conclusion = match look.listing {
            Err(fault) => Conclusion::Failed(fault),
            Ok(_) if found => {
                (contradiction, code) = (self.accept(&message_ids, delivery), None);
                Conclusion::Found
            }
            Ok(_) => self.clear_calls(look, code.clone(), &mut cleared),
        };

        let mut is_news = true;
        if let Some(inquiry) = &mut self.record.facts.inquiry {
            is_news = inquiry.last_look.replace(conclusion) != Some(conclusion);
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
            });
        }
        contradiction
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
            refusal.is_some() && self.record.facts.calls.iter().all(|c| c.terms == look.terms);
        if refused {
            if let Some(number) = self.record.sole_cause_of_refusal(look) {
                self.set_verdict(number, Verdict::NoEffect(NoEffect::Refused), self.now);
                cleared.push(number);
            }
            self.record.facts.refusal.get_or_insert(Refusal { code: refusal });
        }
        let mut obstacle = None;
        for call in self.record.facts.calls.iter_mut().filter(|call| call.is_in_doubt()) {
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
