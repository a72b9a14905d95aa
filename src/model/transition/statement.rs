//! What a vendor's statement, an export of the messages that it handled, does to a notification.

use super::context::Transition;
use crate::model::{
    delivery_state::{Contradiction, EvidenceSource},
    history::HistoryEvent,
    ids::VendorName,
    lookup::{LookupSummary, VendorRecord},
    operator::Actor,
    state::State,
};

impl Transition<'_> {
    /// A record in a statement counts as it would in a lookup. A missing record proves nothing
    /// here, and is left for an operator to judge.
    pub(super) fn read_statement(
        &mut self,
        vendor: &VendorName,
        records: &[VendorRecord],
        by: &Actor,
    ) -> Option<Contradiction> {
        let LookupSummary { found, message_ids, deliveries, refusal_code, .. } =
            LookupSummary::of(records);
        let delivery = deliveries.iter().filter_map(|report| report.outcome).max();
        let entry = |message_ids, code, cleared| HistoryEvent::StatementListed {
            vendor: vendor.clone(),
            by: by.clone(),
            message_ids,
            delivery,
            code,
            cleared,
        };
        if found {
            let source = EvidenceSource::Statement;
            let (is_new, contradiction) =
                self.record_reported_acceptance(source, vendor, &message_ids, &deliveries);
            if is_new {
                self.add_history(entry(message_ids, None, None));
            }
            return contradiction;
        }
        if refusal_code.is_some() && self.can_use_refusal_from(vendor) {
            let cleared = self.record_listed_refusal(refusal_code.clone(), self.now);
            self.add_history(entry(message_ids, refusal_code, cleared));
        }
        None
    }

    /// A refusal is used only once, and only if it comes from the account that has the doubt.
    fn can_use_refusal_from(&self, vendor: &VendorName) -> bool {
        let record = &*self.record;
        let fingerprint = self.policy.identity.fingerprint;
        record.state() == State::Unknown
            && *vendor == record.vendor
            && record.calls_to_current_vendor().all(|call| call.fingerprint == fingerprint)
            && record.delivery_state.refusal.is_none()
    }
}
