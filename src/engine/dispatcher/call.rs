//! Makes one call to a vendor, after the checks that apply to every vendor.
//!
//! The `Vendor` gives the verdict. For HTTP, `providers/http/vendor.rs` turns a timeout into doubt.

use tokio::time::Instant;

use crate::{
    engine::{traces::VendorSpan, vendor_client::VendorClient},
    ledger::{Change, Content, FixedRequest, Ledger, LedgerError},
    model::{CallReport, Input, Message, NoEffect, Record, RenderedRequest, Verdict},
    providers::OutgoingCall,
};

impl VendorClient {
    /// Makes the call that the record has just claimed, and returns the change for the ledger.
    /// `content` is what the claim has read, if anything.
    pub async fn call(
        &self,
        ledger: &Ledger,
        record: &Record,
        content: Option<Content>,
        deadline: Instant,
    ) -> Change {
        let span = VendorSpan::start("didsend call", record);
        let change = self.read_and_send(ledger, record, content, deadline).await;
        span.end(&change.input);
        change
    }

    async fn read_and_send(
        &self,
        ledger: &Ledger,
        record: &Record,
        content: Option<Content>,
        deadline: Instant,
    ) -> Change {
        let ended = |report| {
            Change::new(record.seq, Input::CallEnded { number: record.last_call_number(), report })
        };
        let content = match content {
            Some(content) => Ok(content),
            None => Box::pin(self.read_content(ledger, record)).await,
        };
        let Content { message: stored_message, stored_request } = match content {
            Ok(content) => content,
            Err(error) => {
                return ended(Verdict::NoEffect(NoEffect::NotStarted).into())
                    .after_failed_read(error);
            }
        };
        let message = stored_message.without_suppressed(&record.delivery_state.recipients);
        let Ok(message) = self.config.adapt(message) else {
            return ended(Verdict::NoEffect(NoEffect::Unsendable).into());
        };
        let is_stored = stored_request.is_some();
        let render = || self.config.adapter.render(record, &message);
        let (report, reply) =
            self.send(record, &message, stored_request.or_else(render), deadline).await;
        // A doubt fixes the request. Rendering it again is cheaper than keeping a copy of each one.
        let request = if matches!(report.verdict, Verdict::Doubt(_)) && !is_stored {
            render().and_then(|request| FixedRequest::new(record, &request, &stored_message))
        } else {
            None
        };
        Change { reply, request, ..ended(report) }
    }

    /// Reads what the claim did not. If a later call may have to repeat this call's request, this
    /// also stores that request, before the call is made.
    async fn read_content(&self, ledger: &Ledger, record: &Record) -> Result<Content, LedgerError> {
        let policy = &self.config.policy;
        let fingerprint = policy.identity.fingerprint;
        let is_fixed = record.must_reuse_request(fingerprint);
        let mut content = ledger.content(record.seq, is_fixed.then_some(fingerprint)).await?;
        if content.message.is_content_removed {
            return Err(lease_lapsed());
        }
        if content.stored_request.is_some() || !(is_fixed || policy.has_idempotency_key()) {
            return Ok(content);
        }
        let message = content.message.without_suppressed(&record.delivery_state.recipients);
        let request = self
            .config
            .adapt(message)
            .ok()
            .and_then(|message| self.config.adapter.render(record, &message));
        let Some(request) = request else {
            return Ok(content);
        };
        let fixed = FixedRequest::new(record, &request, &content.message);
        let store = Change { request: fixed, ..Change::new(record.seq, Input::TimePassed) };
        let stored = ledger.change(store).await?.record;
        if stored.call_in_flight().map(|call| call.number) != Some(record.last_call_number()) {
            return Err(lease_lapsed());
        }
        content.stored_request = Some(request);
        Ok(content)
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
        let mut report = result.report;
        // Some vendors put a whole sentence where an error code is expected.
        report.code = report
            .code
            .and_then(|code| self.config.excerpt(code.as_bytes()))
            .filter(|code| !(record.delivery_state.is_sensitive && message.may_be_quoted_in(code)));
        (report, self.config.excerpt(&result.reply))
    }
}

fn lease_lapsed() -> LedgerError {
    LedgerError::Refused("the call's lease has lapsed".into())
}
