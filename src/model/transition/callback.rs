//! What a vendor's callback does to a notification.

use super::context::Transition;
use crate::model::{
    callback::Callback,
    delivery_state::{Contradiction, EvidenceSource},
    history::HistoryEvent,
    ids::VendorName,
};

impl Transition<'_> {
    /// Only new information goes into the history, so a callback that comes twice changes nothing.
    pub(super) fn read_callback(
        &mut self,
        vendor: &VendorName,
        callback: &Callback,
    ) -> Option<Contradiction> {
        if !self.could_have_reached(vendor) {
            return None;
        }
        // If the vendor has refused one of our calls, a rejection may be about that call.
        let known = &self.record.delivery_state;
        if callback.is_rejection && (known.accepted.is_none() || known.was_ever_refused) {
            return None;
        }
        let Callback { message_id, status, delivery, .. } = callback.clone();
        let (is_new, contradiction) = self.record_reported_acceptance(
            EvidenceSource::Callback,
            vendor,
            message_id.as_slice(),
            &[delivery],
        );
        if is_new {
            self.add_history(HistoryEvent::CalledBack {
                status,
                message_id,
                delivery: delivery.outcome,
                bounce: delivery.bounce,
                recipient: self.recipient_number(&delivery),
            });
        }
        contradiction
    }

    /// A callback proves nothing, even with our key, if its vendor can never have had the message.
    fn could_have_reached(&self, vendor: &VendorName) -> bool {
        let record = &*self.record;
        *vendor == record.vendor
            || self.route().is_some_and(|route| route.vendors.contains(vendor))
            || record.delivery_state.calls.iter().any(|call| record.vendor_of(call) == vendor)
    }
}
