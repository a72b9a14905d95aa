//! Leaves the recipients who are on the suppression list out of the call that is about to start.

use super::context::Transition;
use crate::model::{
    history::HistoryEvent,
    recipient::RecipientKind,
    step::{Step, WorkKind},
    stop_mark::StopMark,
    suppression_reason::SuppressionReason,
};

impl Transition<'_> {
    /// `listed` has one entry for each recipient, with the reason if that recipient is suppressed.
    pub(super) fn leave_out_suppressed(&mut self, listed: &[Option<SuppressionReason>]) {
        // A repeat sends the same bytes under the same key, and is how a doubt is resolved.
        if !matches!(
            self.record.due_step(WorkKind::Calls, self.now),
            Some(Step::Call | Step::Resend)
        ) {
            return;
        }
        // After a doubt, every call and lookup must be about the same recipients. So no one is put
        // back, and if someone new is suppressed, no one gets another call.
        let is_fixed = self.record.delivery_state.first_doubt.is_some();
        let mut recipients = self.record.recipient_deliveries();
        let has_several = recipients.len() > 1;
        let mut entries = Vec::new();
        for (position, (recipient, &reason)) in recipients.iter_mut().zip(listed).enumerate() {
            if let (None, Some(reason)) = (recipient.suppressed, reason) {
                let recipient = if has_several { Some(position + 1) } else { None };
                entries.push(HistoryEvent::Suppressed { why: reason, recipient });
            }
            if !is_fixed {
                recipient.suppressed = reason;
            }
        }
        let has_addressee = recipients
            .iter()
            .any(|known| known.kind == RecipientKind::To && known.suppressed.is_none());
        let delivery_state = &mut self.record.delivery_state;
        if !has_addressee || (is_fixed && !entries.is_empty()) {
            delivery_state.stop_mark.get_or_insert(StopMark::Suppressed);
        }
        if has_several || !has_addressee {
            delivery_state.recipients = recipients;
        }
        entries.into_iter().for_each(|entry| self.add_history(entry));
    }
}
