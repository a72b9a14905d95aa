//! What a whole HTTP reply usually proves. Adapters start from these, and add their vendor's rules.

use serde_json::Value;

use crate::{
    model::{CallReport, LookupFault, Verdict},
    providers::transport::HttpReply,
};

impl HttpReply {
    /// A 2xx that gives the message an ID means sent. Any other reply is judged by its status.
    pub fn usual_verdict(&self, message_id: &Option<String>) -> Verdict {
        if self.is_success() && message_id.is_some() {
            Verdict::Sent
        } else {
            Verdict::of_status(self.status)
        }
    }

    /// A success keeps only the message ID. Any other verdict keeps the error code and Retry-After.
    pub fn report(
        &self,
        verdict: Verdict,
        message_id: Option<String>,
        code: Option<String>,
    ) -> CallReport {
        let status = Some(self.status);
        if verdict == Verdict::Sent {
            CallReport { status, message_id, ..verdict.into() }
        } else {
            CallReport { status, code, retry_after: self.retry_after, ..verdict.into() }
        }
    }

    /// The body of a reply to a lookup. Only a 200 is a whole answer: a 202 or a 206 means that
    /// there is more.
    pub fn lookup_body(&self) -> Result<Value, LookupFault> {
        if self.status == 200 { Ok(self.json()) } else { Err(LookupFault::ErrorStatus) }
    }
}
