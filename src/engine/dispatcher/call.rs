//! Makes one call.

use tokio::time::Instant;

use crate::{
    engine::vendor_client::Line,
    ledger::Change,
    model::{CallReport, Evidence, FixedRequest, Message, NoEffect, Record, Verdict},
    providers::Exchange,
};

impl Line {
    /// Makes the record's latest call, and returns the evidence for the ledger.
    pub async fn call(
        &self,
        record: &Record,
        message: &Message,
        fixed: Option<FixedRequest>,
        deadline: Instant,
    ) -> Change {
        let (report, reply) = self.send(record, message, fixed, deadline).await;
        let evidence = Evidence::CallEnded { number: record.calls_made(), report };
        Change { reply, ..Change::new(record.seq, evidence) }
    }

    /// Only a probe calls this with no committed intent.
    pub async fn send(
        &self,
        record: &Record,
        message: &Message,
        fixed: Option<FixedRequest>,
        deadline: Instant,
    ) -> (CallReport, Option<String>) {
        let adapter = &self.vendor.adapter;
        let not_made = |why| (Verdict::NoEffect(why).into(), None);
        // Intake checks this too, but the ledger may be a copy of production's.
        if self.vendor.check_recipients(message).is_err() {
            return not_made(NoEffect::NotAllowed);
        }
        let Some(request) = fixed.and_then(|fixed| adapter.send_request(record, message, fixed))
        else {
            return not_made(NoEffect::Unsendable);
        };
        // With next to no time left, a call could only make doubt.
        if Instant::now() + self.vendor.policy.timeout / 10 >= deadline {
            return not_made(NoEffect::NotStarted);
        }
        let exchange = self.transport.exchange(request, deadline).await;
        let report = match &exchange {
            Exchange::Replied(reply) => CallReport {
                unlisted: !adapter.is_listed(message),
                ..adapter.read_send(reply, message)
            },
            Exchange::NotConnected { .. } => Verdict::NoEffect(NoEffect::ConnectionFailed).into(),
            Exchange::Broken { doubt, status, .. } => {
                CallReport { status: *status, ..Verdict::Doubt(*doubt).into() }
            }
        };
        (report, self.vendor.excerpt(&exchange))
    }
}
