//! A vendor's whole HTTP reply, and what it usually proves.

use crate::{
    formats::json,
    model::{CallReport, RetryAfter, Verdict},
};

pub struct Reply {
    pub status: u16,
    pub retry_after: Option<RetryAfter>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Null, in which nothing is found, if the body is not JSON or holds too many values.
    pub fn json(&self) -> serde_json::Value {
        json::parse(&self.body, json::VALUE_LIMIT).unwrap_or_default()
    }

    /// Success is a 2xx that names the message. Anything else goes by its status.
    pub fn usual_verdict(&self, message_id: &Option<String>) -> Verdict {
        if self.is_success() && message_id.is_some() {
            Verdict::Sent
        } else {
            Verdict::of_status(self.status)
        }
    }

    pub fn report(
        &self,
        verdict: Verdict,
        message_id: Option<String>,
        code: Option<String>,
    ) -> CallReport {
        let sent = verdict == Verdict::Sent;
        CallReport {
            status: Some(self.status),
            code: code.filter(|_| !sent),
            message_id: message_id.filter(|_| sent),
            retry_after: self.retry_after.filter(|_| !sent),
            ..verdict.into()
        }
    }
}
