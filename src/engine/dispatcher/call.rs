//! Makes one call to a vendor, after the checks that apply to every vendor.
//!
//! The `Vendor` gives the verdict. For HTTP, `providers/http/vendor.rs` turns a timeout into doubt.

use tokio::time::Instant;

use crate::{
    engine::vendor_client::VendorClient,
    ledger::Change,
    model::{CallReport, Input, Message, NoEffect, Record, RenderedRequest, Verdict},
    providers::OutgoingCall,
};

impl VendorClient {
    /// Makes the call that the record has just claimed, and returns the change for the ledger.
    pub async fn call(
        &self,
        record: &Record,
        message: &Message,
        request: Option<RenderedRequest>,
        deadline: Instant,
    ) -> Change {
        let (report, reply) = self.send(record, message, request, deadline).await;
        let input = Input::CallEnded { number: record.last_call_number(), report };
        Change { reply, ..Change::new(record.seq, input) }
    }

    /// Returns the report, and an excerpt of the reply. `request` is `None` if the config can no
    /// longer render the message. Only `vendor probe` may call this with no claim in the ledger.
    pub async fn send(
        &self,
        record: &Record,
        message: &Message,
        request: Option<RenderedRequest>,
        deadline: Instant,
    ) -> (CallReport, Option<String>) {
        // Intake checks this too, but the ledger may be a copy of production's.
        if self.config.check_recipients(message).is_err() {
            return (Verdict::NoEffect(NoEffect::NotAllowed).into(), None);
        }
        let Some(request) = request else {
            return (Verdict::NoEffect(NoEffect::Unsendable).into(), None);
        };
        // A call that starts in the last tenth of its time would most likely end in doubt.
        let start_by = deadline.checked_sub(self.config.policy.timeout / 10).unwrap_or(deadline);
        let call = OutgoingCall { record, message, request, start_by, deadline };
        let result = self.vendor.send(call).await;
        (result.report, self.config.excerpt(&result.reply))
    }
}
