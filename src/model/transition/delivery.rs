//! Records what a vendor says of the delivery to each recipient.

use super::context::Transition;
use crate::model::{
    delivery::{DeliveryOutcome, DeliveryReport, RecipientDelivery},
    history::HistoryEvent,
    suppression::SuppressionCause,
    suppression_reason::ComplaintOrOptOut,
};

impl Transition<'_> {
    /// Adds a report to the recipient that it names, and to the notification's own `delivery`.
    pub(super) fn record_delivery(&mut self, report: &DeliveryReport) {
        let delivery_state = &self.record.delivery_state;
        let is_plain = report.bounce.is_none() && report.objection.is_none();
        let mut of_whole_message = None;
        match (delivery_state.recipients.len(), self.recipient_number(report)) {
            // The acceptance holds an only recipient's outcome, which keeps the usual row small.
            (0, _) if is_plain && delivery_state.accepted.is_some() => {
                of_whole_message = report.outcome
            }
            (0 | 1, _) => self.add_to_recipient(0, report),
            (_, Some(number)) => self.add_to_recipient(number - 1, report),
            (_, None) if report.recipient.is_none() => of_whole_message = report.outcome,
            // It is about someone else, such as an archive to which the vendor copies every e-mail.
            (_, None) => {}
        }
        self.update_overall_delivery(of_whole_message);
    }

    /// Only a new report suppresses. So a callback that comes twice does not put back an entry
    /// that an operator has removed.
    pub(super) fn add_to_recipient(&mut self, position: usize, report: &DeliveryReport) {
        let mut recipients = self.record.recipient_deliveries();
        let Some(recipient) = recipients.get_mut(position) else { return };
        let known = recipient.reasons_to_suppress();
        recipient.add(report);
        for reason in recipient.reasons_to_suppress() {
            if !known.contains(&reason) && self.policies.suppress_on.contains(&reason) {
                let cause =
                    SuppressionCause { recipient: position, named: report.recipient, reason };
                self.applied.to_suppress.push(cause);
            }
        }
        self.record.delivery_state.recipients = recipients;
    }

    /// Adds a history entry for each bounce, complaint and opt-out that is not in `before`.
    pub(super) fn record_new_reports(&mut self, before: &[RecipientDelivery]) {
        let after = self.record.delivery_state.recipients.clone();
        for (position, now) in after.iter().enumerate() {
            let was = before.get(position).unwrap_or(&RecipientDelivery::ONLY_RECIPIENT);
            let recipient = if after.len() > 1 { Some(position + 1) } else { None };
            // A callback's own entry has its bounce.
            let is_in_history = self
                .applied
                .entries
                .iter()
                .any(|entry| matches!(entry.event, HistoryEvent::CalledBack { .. }));
            if let Some(bounce) = now.bounce
                && now.bounce > was.bounce
                && !is_in_history
            {
                self.add_history(HistoryEvent::Bounced { bounce, recipient });
            }
            if now.complained && !was.complained {
                self.add_history(HistoryEvent::Objected {
                    objection: ComplaintOrOptOut::Complaint,
                    recipient,
                });
            }
            if now.opted_out && !was.opted_out {
                self.add_history(HistoryEvent::Objected {
                    objection: ComplaintOrOptOut::OptOut,
                    recipient,
                });
            }
        }
    }

    /// The recipient has told the vendor to stop, in a message that is not about any one of ours.
    pub(super) fn record_opt_out(&mut self) {
        let before = self.record.delivery_state.recipients.clone();
        if before.len() <= 1 {
            self.add_to_recipient(0, &DeliveryReport::PENDING.with(ComplaintOrOptOut::OptOut));
            self.record_new_reports(&before);
        }
    }

    /// The number, counting from 1, of the recipient that a report names. `None` unless the
    /// notification has several.
    pub(super) fn recipient_number(&self, report: &DeliveryReport) -> Option<usize> {
        let named = report.recipient?;
        let recipients = &self.record.delivery_state.recipients;
        Some(recipients.iter().position(|recipient| recipient.hash == Some(named))? + 1)
    }

    pub(super) fn update_overall_delivery(&mut self, of_whole_message: Option<DeliveryOutcome>) {
        let delivery_state = &mut self.record.delivery_state;
        let Some(accepted) = &mut delivery_state.accepted else { return };
        let sent_to =
            || delivery_state.recipients.iter().filter(|recipient| recipient.suppressed.is_none());
        let outcomes = || sent_to().map(|recipient| recipient.delivery);
        let of_recipients = match outcomes().max().flatten() {
            Some(DeliveryOutcome::Delivered) => outcomes().min().flatten(),
            worst => worst,
        };
        accepted.delivery = accepted.delivery.max(of_recipients).max(of_whole_message);
    }

    /// Forgets the recipients that an earlier call's server refused. A new call tries them again.
    pub(super) fn forget_refused_recipients(&mut self) {
        for recipient in &mut self.record.delivery_state.recipients {
            recipient.delivery = None;
            recipient.bounce = None;
        }
    }
}
