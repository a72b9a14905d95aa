//! Removes a notification's content, and erases its recipient too: on request, at the end of
//! retention, or because it is sensitive. `model/content_removal.rs` says when a call may need them.

use super::context::Transition;
use crate::model::{
    delivery_state::Erasure, history::HistoryEvent, operator::Actor, stop_mark::StopMark,
    time::Time,
};

impl Transition<'_> {
    /// The mark stays even if the route's config changes later.
    pub(super) fn mark_if_sensitive(&mut self) {
        if self.route().is_some_and(|route| route.is_sensitive) {
            self.record.delivery_state.is_sensitive = true;
            self.add_history(HistoryEvent::MarkedSensitive);
        }
    }

    /// An erasure also stops a notification that has no outcome yet.
    pub(super) fn request_erasure(&mut self, by: &Actor) {
        if self.record.delivery_state.erasure.is_none() {
            if self.record.can_be_stopped() {
                self.record.delivery_state.stop_mark = Some(StopMark::Erased);
            }
            self.record.delivery_state.erasure = Some(Erasure::Requested);
            self.add_history(HistoryEvent::ErasureAsked { by: by.clone() });
        }
    }

    pub(super) fn request_erasure_if_old(&mut self, cutoff: Time) {
        if self.record.may_be_erased_by(cutoff) {
            self.record.delivery_state.erasure.get_or_insert(Erasure::Requested);
        }
    }

    /// Removes whatever is unwanted, and is no longer needed. This reads the planned step, and
    /// returns whether the step must be planned again.
    pub(super) fn remove_unneeded_data(&mut self) -> bool {
        let record = &*self.record;
        let is_erasure_requested = record.delivery_state.erasure == Some(Erasure::Requested);
        let is_content_unwanted = record.delivery_state.is_sensitive && record.has_content();
        if !is_erasure_requested && !is_content_unwanted {
            return false;
        }
        let has_outcome = record.outcome_at().is_some();
        if !has_outcome && !record.is_in_doubt_with_no_call_left() {
            return false;
        }
        let needs_recipient = !has_outcome && record.delivery_state.next.is_some();
        if is_erasure_requested && !needs_recipient {
            self.bar_further_calls();
            self.record.delivery_state.erasure = Some(Erasure::Done);
            for recipient in &mut self.record.delivery_state.recipients {
                recipient.hash = None;
            }
            self.add_history(HistoryEvent::Erased);
        } else if record.has_content() {
            self.bar_further_calls();
            self.record.delivery_state.is_content_removed = true;
            self.add_history(HistoryEvent::ContentRemoved);
        }
        true
    }

    /// Late evidence could otherwise make the notification PENDING, with nothing left to send. A
    /// refusal bars calls by itself, and keeps its own reason.
    fn bar_further_calls(&mut self) {
        if self.record.can_be_stopped() && self.record.delivery_state.refusal.is_none() {
            self.record.delivery_state.stop_mark = Some(StopMark::Erased);
        }
    }
}
