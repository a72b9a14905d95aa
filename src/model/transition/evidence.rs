//! What replies, lookups, callbacks and statements have in common: each can show that the vendor
//! accepted or refused the message, and each can contradict what was believed before.

use super::context::Transition;
use crate::model::{
    call::{NoEffect, Verdict},
    delivery::DeliveryReport,
    delivery_state::{Acceptance, Contradiction, Duplicate, EvidenceSource, FinalRefusal},
    history::HistoryEvent,
    ids::VendorName,
    lookup::add_message_id,
    state::{Reason, State},
    time::Time,
};

impl Transition<'_> {
    /// Runs `apply_evidence`, and records any contradiction that results, which raises an alert.
    pub(super) fn check_for_contradiction(
        &mut self,
        apply_evidence: impl FnOnce(&mut Self) -> Option<Contradiction>,
    ) {
        let was_disproved = self.is_resolution_disproved();
        let recipients = self.record.delivery_state.recipients.clone();
        let mut contradiction = apply_evidence(self);
        self.record_new_reports(&recipients);
        if contradiction.is_none() && !was_disproved && self.is_resolution_disproved() {
            contradiction = Some(Contradiction::NotSentAfterAll);
        }
        if contradiction == Some(Contradiction::SecondMessage) {
            self.record.delivery_state.duplicate = Some(Duplicate::Confirmed);
        }
        if let Some(contradiction) = contradiction {
            self.record.delivery_state.contradiction = Some(contradiction);
            self.add_history(HistoryEvent::Contradicted { contradiction });
        }
    }

    /// Whether an operator resolved the notification as sent, although no call can have sent it.
    fn is_resolution_disproved(&self) -> bool {
        self.record.reason() == Reason::ResolvedSent && self.no_call_had_effect()
    }

    pub(super) fn no_call_had_effect(&self) -> bool {
        let mut calls = self.record.delivery_state.calls.iter();
        calls.all(|call| matches!(call.verdict, Verdict::NoEffect(_)))
    }

    /// Records that `vendor` accepted the message, which makes the notification SENT. The
    /// notification moves to the first vendor that is known to have accepted it, and stays there.
    pub(super) fn record_acceptance(
        &mut self,
        vendor: &VendorName,
        message_ids: &[String],
        deliveries: &[DeliveryReport],
    ) -> Option<Contradiction> {
        if let Some(accepted) = &mut self.record.delivery_state.accepted
            && *vendor != self.record.vendor
        {
            if accepted.other_vendors.contains(vendor) {
                return None;
            }
            accepted.other_vendors.push(vendor.clone());
            return Some(Contradiction::SecondMessage);
        }
        self.switch_to(vendor);
        let was_believed_unsent =
            !matches!(self.record.state(), State::Sending | State::Unknown | State::Sent);
        let accepted = self.record.delivery_state.accepted.get_or_insert(Acceptance::new(self.now));
        let ids_before = accepted.message_ids.len();
        for id in message_ids {
            add_message_id(&mut accepted.message_ids, id);
        }
        // The first ID is expected. Each new ID beyond that is another message.
        let is_second_message = accepted.message_ids.len() > ids_before.max(1);
        for report in deliveries {
            self.record_delivery(report);
        }
        // A call whose reply was lost may already have recorded a refused recipient.
        self.update_overall_delivery(None);
        if is_second_message {
            Some(Contradiction::SecondMessage)
        } else if was_believed_unsent {
            Some(Contradiction::SentAfterAll)
        } else {
            None
        }
    }

    /// Records an acceptance that a callback or a statement reports. Returns whether it told us
    /// anything new, and the contradiction if there is one.
    pub(super) fn record_reported_acceptance(
        &mut self,
        source: EvidenceSource,
        vendor: &VendorName,
        message_ids: &[String],
        deliveries: &[DeliveryReport],
    ) -> (bool, Option<Contradiction>) {
        let before = self.record.delivery_state.accepted.clone();
        let recipients_before = self.record.delivery_state.recipients.clone();
        let contradiction = self.record_acceptance(vendor, message_ids, deliveries);
        if before.is_none()
            && let Some(accepted) = &mut self.record.delivery_state.accepted
        {
            accepted.first_source = Some(source);
        }
        let after = &self.record.delivery_state;
        (after.accepted != before || after.recipients != recipients_before, contradiction)
    }

    /// Records that a lookup or a statement lists the message as refused, as of `listed_at`.
    /// Returns the number of the call that this clears, if it clears one.
    pub(super) fn record_listed_refusal(
        &mut self,
        code: Option<String>,
        listed_at: Time,
    ) -> Option<u32> {
        self.record.delivery_state.refusal.get_or_insert(FinalRefusal { code });
        let cause = self.sole_cause_of_refusal(listed_at);
        // Remember a refusal that could be about any of several calls. If an absence later clears
        // all but one of them, the refusal still proves nothing about that last call.
        self.record.delivery_state.was_ever_refused |= cause.is_none();
        let number = cause?;
        self.set_verdict(number, Verdict::NoEffect(NoEffect::Refused), self.now);
        Some(number)
    }

    /// The call in doubt that the vendor's record of a refusal is about, if it can be about no
    /// other.
    fn sole_cause_of_refusal(&self, listed_at: Time) -> Option<u32> {
        let calls = self.record.calls_to_current_vendor();
        let mut candidates = calls.filter(|call| call.is_in_flight_or_in_doubt());
        let call = candidates.next()?;
        // A vendor may list any call that it refused, even if only for the moment. The record could
        // then be about that call.
        if candidates.next().is_some() || self.record.delivery_state.was_ever_refused {
            return None;
        }
        // A forgotten call may stand for several real ones.
        if call.is_in_doubt() && !call.forgotten && call.began <= listed_at {
            Some(call.number)
        } else {
            None
        }
    }
}
