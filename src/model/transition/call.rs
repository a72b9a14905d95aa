//! The start of a call, and what its result does to the notification.
//!
//! This is the last step by which a timeout becomes UNKNOWN. The worker reports the verdict
//! `Doubt::Timeout`, and `end_call` stores it on the call. `Record::state` is then UNKNOWN for as
//! long as any call is in doubt.

use std::time::Duration;

use super::context::Transition;
use crate::model::{
    call::{Call, CallReason, CallReport, Doubt, NoEffect, Verdict},
    delivery_state::{Contradiction, Duplicate, FinalRefusal, GroupRefusal},
    history::HistoryEvent,
    refusal_group::RefusalScope,
    state::State,
    step::WorkKind,
};

impl Transition<'_> {
    /// Records the intent to call. The worker makes the call only after this is committed.
    pub(super) fn start_call(&mut self, why: CallReason) {
        self.require_recheck_after_absence();
        self.forget_refused_recipients();
        let number = self.record.last_call_number() + 1;
        let vendor = self.vendor_if_routed(&self.record.vendor);
        let delivery_state = &mut self.record.delivery_state;
        delivery_state.calls.retain(|call| call.verdict.spends_attempt());
        delivery_state.calls.push(Call {
            number,
            vendor,
            began: self.now,
            deadline: self.now + self.policy.call_duration(),
            fingerprint: self.policy.identity.fingerprint,
            verdict: Verdict::InFlight,
            reported_at: None,
            forgotten: false,
            extra_age: Duration::ZERO,
        });
        delivery_state.first_call_at.get_or_insert(self.now);
        if why == CallReason::Resend {
            delivery_state.duplicate.get_or_insert(Duplicate::Possible);
        }
        delivery_state.not_before = None;
        delivery_state.group_refusal = None;
        if let Some(reconciliation) = &mut delivery_state.reconciliation {
            reconciliation.steps += 1;
            reconciliation.last_conclusion = None;
        }
        let identity = self.policy.identity.clone();
        self.add_history(HistoryEvent::CallStarted { call: number, why, identity });
        self.applied.started = Some(WorkKind::Calls);
    }

    /// Records a worker's report. It changes only the verdict of that worker's own call, so a stale
    /// worker cannot undo a later call. A second report on the same call is ignored.
    pub(super) fn end_call(&mut self, number: u32, report: &CallReport) -> Option<Contradiction> {
        let now = self.now;
        let call = self.call_mut(number).filter(|call| call.reported_at.is_none())?;
        call.reported_at = Some(now);
        let was_unresolved = call.is_in_flight_or_in_doubt();
        let was_in_flight = call.verdict == Verdict::InFlight;
        let vendor = call.vendor.clone().unwrap_or_else(|| self.record.vendor.clone());
        let was_never_in_doubt = self.record.delivery_state.first_doubt.is_none();

        let mut contradiction = None;
        match report.verdict {
            Verdict::Sent => {
                self.record.delivery_state.hidden_from_lookup = report.hidden_from_lookup;
                contradiction = self.record_acceptance(&vendor, report.message_id.as_slice(), &[]);
                if contradiction.is_none() && !was_unresolved {
                    contradiction = Some(Contradiction::SentAfterAll);
                }
            }
            Verdict::NoEffect(NoEffect::Refused) => {
                let refusal = FinalRefusal { code: report.code.clone() };
                self.record.delivery_state.refusal = Some(refusal);
            }
            Verdict::Doubt(Doubt::KeyTaken) => contradiction = Some(Contradiction::KeyTaken),
            _ => {}
        }
        for refused in &report.refused_recipients {
            self.record_delivery(refused);
        }
        // A lookup may have resolved this call while its worker was frozen. Only a success reply
        // overrules the lookup.
        if was_unresolved || report.verdict == Verdict::Sent {
            self.set_verdict(number, report.verdict, now);
        }
        // A callback said that the message was accepted, and now every call has proved to have had
        // no effect. That is a contradiction, whichever of the two arrived first.
        if was_unresolved
            && self.record.delivery_state.accepted.is_some()
            && self.no_call_had_effect()
        {
            contradiction = Some(Contradiction::SentAfterAll);
        }

        let not_before = report.retry_after.map(|retry_after| retry_after.not_before(now));
        let delivery_state = &mut self.record.delivery_state;
        if let RefusalScope::Group(group) = &report.scope {
            delivery_state.group_refusal =
                Some(GroupRefusal { vendor: vendor.clone(), kind: group.kind, at: now });
        }
        if let Some(until) = not_before {
            if vendor == self.record.vendor {
                delivery_state.not_before = delivery_state.not_before.max(Some(until));
            } else {
                delivery_state.not_before_elsewhere.insert(vendor, until);
            }
        }
        if let Some(reconciliation) = &mut delivery_state.reconciliation {
            reconciliation.last_step_at = now;
        }
        self.add_history(HistoryEvent::CallEnded {
            call: number,
            verdict: report.verdict,
            status: report.status,
            code: report.code.clone(),
            message_id: report.message_id.clone(),
            not_before,
            refused_recipients: report
                .refused_recipients
                .iter()
                .filter_map(|refused| self.recipient_number(refused))
                .collect(),
        });

        if was_never_in_doubt && contradiction.is_none() && self.record.state() == State::Unknown {
            self.resend_if_route_allows();
        } else if was_in_flight {
            self.fail_over(report.verdict);
        }
        contradiction
    }
}
