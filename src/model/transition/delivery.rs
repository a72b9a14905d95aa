//! Records what a vendor says of the delivery to each recipient.

use super::context::Transition;
use crate::model::delivery::{DeliveryOutcome, DeliveryReport, RecipientDelivery};

impl Transition<'_> {
    /// Adds a report to the recipient that it names, and to the notification's own `delivery`.
    pub(super) fn record_delivery(&mut self, report: &DeliveryReport) {
        let number = self.recipient_number(report);
        let delivery_state = &mut self.record.delivery_state;
        let recipients = &mut delivery_state.recipients;
        let of_whole_message = match (recipients.as_mut_slice(), number) {
            // The acceptance holds an only recipient's outcome, which keeps the usual row small.
            ([], _) if report.bounce.is_none() && delivery_state.accepted.is_some() => {
                report.outcome
            }
            ([], _) => {
                let delivery = delivery_state.accepted.as_ref().and_then(|known| known.delivery);
                let mut only = RecipientDelivery { delivery, ..RecipientDelivery::ONLY_RECIPIENT };
                only.add(report);
                recipients.push(only);
                None
            }
            ([only], _) => {
                only.add(report);
                None
            }
            (several, Some(number)) => {
                several[number - 1].add(report);
                None
            }
            (_, None) if report.recipient.is_none() => report.outcome,
            // It is about someone else, such as an archive to which the vendor copies every e-mail.
            (_, None) => None,
        };
        self.update_overall_delivery(of_whole_message);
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
        let outcomes = || delivery_state.recipients.iter().map(|recipient| recipient.delivery);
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
