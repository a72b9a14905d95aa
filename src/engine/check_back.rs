//! Asks a silent producer what became of its half message.

use std::time::Duration;

use serde_json::json;

use crate::{
    config::Config,
    formats::signature,
    ledger::Change,
    model::{Answer, Decision, Evidence, Record},
    providers::{Exchange, Network, Reply, Transport, storable},
};

const KEPT: usize = 2048;

pub struct Producers(Transport);

impl Producers {
    pub fn new(network: &dyn Network) -> anyhow::Result<Self> {
        Transport::direct(network, Duration::from_secs(10)).map(Self)
    }

    pub async fn ask(&self, config: &Config, record: &Record) -> Change {
        let number = record.facts.half.as_ref().map_or(0, |half| half.asked);
        let (answer, status, reply) = match self.exchange(config, record, number).await {
            Some(Exchange::Replied(reply)) => {
                let start = String::from_utf8_lossy(&reply.body[..reply.body.len().min(KEPT)]);
                (read(&reply), Some(reply.status), storable(&start, KEPT))
            }
            Some(Exchange::NotConnected { cause } | Exchange::Broken { cause, .. }) => {
                (Answer::NoReply, None, cause)
            }
            None => (Answer::NoReply, None, String::new()),
        };
        let evidence = Evidence::CheckedBack { number, answer, status };
        Change {
            reply: Some(reply).filter(|text| !text.is_empty()),
            ..Change::new(record.seq, evidence)
        }
    }

    async fn exchange(&self, config: &Config, record: &Record, number: u32) -> Option<Exchange> {
        let tenant = config.tenants.get(&record.tenant)?;
        let (url, policy) = tenant.check_back.as_ref()?;
        let Record { id, purpose, created_at, .. } = record;
        let question = json!({
            "id": id, "tenant": record.tenant, "order": purpose.order, "effect": purpose.effect,
            "created_at": created_at, "attempt": number,
        });
        let (body, name) =
            (question.to_string(), record.key.derive(&format!("check-back {number}")));
        let headers = signature::sign(&tenant.signing_secrets, &name.to_string(), body.as_bytes());
        Some(self.0.post(url, headers, body.into(), policy.timeout).await)
    }
}

/// The word alone, as text or JSON, or as `{"decision": WORD}`. An error decides nothing.
fn read(reply: &Reply) -> Answer {
    let json = reply.json();
    let text = crate::formats::json::without_byte_order_mark(&reply.body);
    let word = json.as_str().or(json["decision"].as_str()).map_or(&text[..], str::as_bytes);
    match word.trim_ascii().to_ascii_uppercase().as_slice() {
        _ if !(200..300).contains(&reply.status) => Answer::Unreadable,
        b"COMMIT" => Answer::Decided(Decision::Commit),
        b"ROLLBACK" => Answer::Decided(Decision::Rollback),
        b"UNKNOWN" => Answer::Unknown,
        _ => Answer::Unreadable,
    }
}
