//! When a notification's recipient and content are erased: on request, or at the end of retention.

use super::context::Transition;
use crate::model::{
    delivery_state::Erasure, history::HistoryEvent, operator::Actor, stop_mark::StopMark,
    time::Time,
};

impl Transition<'_> {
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

    pub(super) fn request_erasure_if_finished(&mut self, cutoff: Time) {
        if self.record.is_finished_by(cutoff) {
            self.record.delivery_state.erasure.get_or_insert(Erasure::Requested);
        }
    }

    /// Resolving a doubt needs the recipient and content, so an erasure waits for the outcome.
    pub(super) fn erase_if_ready(&mut self) {
        let is_requested = self.record.delivery_state.erasure == Some(Erasure::Requested);
        if is_requested && self.record.outcome_at().is_some() {
            self.record.delivery_state.erasure = Some(Erasure::Done);
            for recipient in &mut self.record.delivery_state.recipients {
                recipient.hash = None;
            }
            self.add_history(HistoryEvent::Erased);
        }
    }
}
