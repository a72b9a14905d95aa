//! Asks a producer whether to commit or roll back a prepared message that it has left undecided.

use std::{sync::Arc, time::Duration};

use serde_json::json;
use tokio::task::JoinSet;

use super::{
    gateway::Gateway,
    worker::{JobHandler, Unrecorded, WarningLimiter, log_if_doubt_resolved},
};
use crate::{
    config::Config,
    formats::{json::without_byte_order_mark, signature},
    ledger::{Change, ClaimedJob},
    model::{CheckBackAnswer, Decision, Input, Record, WorkKind},
    providers::{Exchange, HttpReply, Network, Transport, storable_text},
};

/// For each vendor.
const MAX_CONCURRENT_CHECK_BACKS: usize = 256;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How much of a producer's reply is stored.
const MAX_STORED_REPLY_BYTES: usize = 2048;

/// Makes the check-backs for one vendor's prepared messages.
pub struct CheckBacks {
    gateway: Arc<Gateway>,
    producers: Arc<ProducerClient>,
}

impl CheckBacks {
    pub fn new(gateway: Arc<Gateway>, producers: Arc<ProducerClient>) -> Self {
        Self { gateway, producers }
    }
}

impl JobHandler for CheckBacks {
    const KIND: WorkKind = WorkKind::CheckBacks;
    /// A check-back counts from when it starts, so the last one could not be made again.
    const FINISHES_JOBS_ON_DRAIN: bool = true;

    type Output = Box<Change>;

    fn free_slots(&self, running: usize) -> usize {
        MAX_CONCURRENT_CHECK_BACKS.saturating_sub(running)
    }

    fn start(&mut self, jobs: Vec<ClaimedJob>, running: &mut JoinSet<Box<Change>>) {
        let config = self.gateway.config();
        for ClaimedJob { record, .. } in jobs {
            let config = config.clone();
            let producers = self.producers.clone();
            // The future is large, so it is boxed to keep tokio from copying it several times.
            running.spawn(async move { Box::new(Box::pin(producers.ask(&config, &record)).await) });
        }
    }

    fn finish(&mut self, change: Box<Change>, unrecorded: &mut Unrecorded) {
        unrecorded.changes.push(*change);
    }

    fn report(&self, _: &Change, record: Option<&Record>, _: &mut WarningLimiter) {
        if let Some(record) = record {
            log_if_doubt_resolved(record);
        }
    }
}

/// The connections to the producers' check-back URLs, which all vendors share.
pub struct ProducerClient(Transport);

impl ProducerClient {
    pub fn new(network: &dyn Network) -> anyhow::Result<Self> {
        Transport::direct(network, CONNECT_TIMEOUT).map(Self)
    }

    /// Makes one check-back, and returns the producer's answer as a change for the ledger.
    async fn ask(&self, config: &Config, record: &Record) -> Change {
        let prepared = record.delivery_state.prepared.as_ref();
        let number = prepared.map_or(0, |prepared| prepared.check_backs_started);
        let (answer, status, text) = match self.post(config, record, number).await {
            Some(Exchange::Replied(reply)) => {
                (read_answer(&reply), Some(reply.status), excerpt(&reply))
            }
            Some(Exchange::NotConnected { cause } | Exchange::Broken { cause, .. }) => {
                (CheckBackAnswer::NoReply, None, cause)
            }
            None => (CheckBackAnswer::NoReply, None, String::new()),
        };
        let mut change = Change::new(record.seq, Input::CheckedBack { number, answer, status });
        if !text.is_empty() {
            change.reply = Some(text);
        }
        change
    }

    /// Returns `None` if the config no longer has a check-back URL for the record's tenant.
    async fn post(&self, config: &Config, record: &Record, number: u32) -> Option<Exchange> {
        let tenant = config.tenants.get(&record.tenant)?;
        let (url, policy) = tenant.check_back.as_ref()?;
        let question = json!({
            "id": record.id,
            "tenant": record.tenant,
            "order": record.ordering_key.order,
            "effect": record.ordering_key.effect,
            "created_at": record.created_at,
            "attempt": number,
        });
        let body = question.to_string();
        let webhook_id = record.key.derive(&format!("check-back {number}")).to_string();
        let headers = signature::sign(&tenant.signing_secrets, &webhook_id, body.as_bytes());
        Some(self.0.post(url, headers, body.into(), policy.timeout).await)
    }
}

/// Accepts one word in any case: as plain text, as a JSON string, or as `{"decision": WORD}`. A
/// reply with an error status decides nothing.
fn read_answer(reply: &HttpReply) -> CheckBackAnswer {
    if !(200..300).contains(&reply.status) {
        return CheckBackAnswer::Unreadable;
    }
    let json = reply.json();
    let text = without_byte_order_mark(&reply.body);
    let word = json.as_str().or(json["decision"].as_str()).map_or(&text[..], str::as_bytes);
    match word.trim_ascii().to_ascii_uppercase().as_slice() {
        b"COMMIT" => CheckBackAnswer::Decided(Decision::Commit),
        b"ROLLBACK" => CheckBackAnswer::Decided(Decision::Rollback),
        b"UNKNOWN" => CheckBackAnswer::Unknown,
        _ => CheckBackAnswer::Unreadable,
    }
}

fn excerpt(reply: &HttpReply) -> String {
    let start = &reply.body[..reply.body.len().min(MAX_STORED_REPLY_BYTES)];
    storable_text(&String::from_utf8_lossy(start), MAX_STORED_REPLY_BYTES)
}
