//! Whether a queue's messages must be signed, and where the content of a reference is.

use std::time::Duration;

use serde::Deserialize;

use crate::{
    formats::{
        config_values::DurationValue,
        diagnostic::Diagnostic,
        signature::{self, SigningKey},
    },
    model::SourceName,
    sources::{
        config::CheckContext,
        outbox::{
            config::{PostgresUrl, TableName, location},
            table::OutboxLocation,
        },
    },
};

const DEFAULT_RETRY_SECONDS: [u64; 4] = [4, 8, 16, 32];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReferencedOutbox {
    url: PostgresUrl,
    table: Option<TableName>,
    retries: Option<Vec<DurationValue>>,
}

pub struct QueueRules {
    /// Present if every message must be signed with one of these keys.
    pub signing_keys: Option<Vec<SigningKey>>,
    /// Where to find the content of a message that holds only an ID.
    pub outbox: Option<OutboxLocation>,
    /// How long to wait before each further search for an outbox row that is not there yet.
    pub retry_delays: Vec<Duration>,
}

impl QueueRules {
    pub fn check(
        require_signature: bool,
        outbox: Option<ReferencedOutbox>,
        context: &CheckContext,
    ) -> Result<Self, Diagnostic> {
        if require_signature && context.signing_keys.is_empty() {
            let text = "has nothing to check against; give the tenant `signing_secrets`";
            return Err(Diagnostic::new("require_signature", text));
        }
        let retry_delays = match outbox.as_ref().and_then(|outbox| outbox.retries.as_ref()) {
            Some(spans) => spans.iter().map(|span| span.0).collect(),
            None => DEFAULT_RETRY_SECONDS.map(Duration::from_secs).into(),
        };
        Ok(Self {
            signing_keys: require_signature.then(|| context.signing_keys.to_vec()),
            outbox: outbox.map(|outbox| location(outbox.url, outbox.table)),
            retry_delays,
        })
    }

    pub fn describe_copies(&self, name: &SourceName) -> String {
        if self.outbox.is_some() {
            format!("The broker's queue and the outbox of the source `{name}`")
        } else {
            format!("The broker's queue for the source `{name}`, and any outbox that feeds it")
        }
    }

    /// `values` are those of [`signature::HEADERS`].
    pub fn verify(&self, values: &[Option<String>; 3], body: &[u8]) -> Result<(), &'static str> {
        let Some(keys) = &self.signing_keys else { return Ok(()) };
        let header = |name: &str| {
            let index = signature::HEADERS.iter().position(|header| *header == name)?;
            values[index].clone()
        };
        signature::verify(keys, header, body)
    }
}
