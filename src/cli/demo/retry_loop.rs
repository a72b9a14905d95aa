//! A sender that does what most systems do: it calls again until it gets a good reply.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::{
    config::{CONCURRENCY, TIMEOUT},
    score::Belief,
    traffic::Order,
};

const ATTEMPTS: u32 = 10;
const PAUSE: Duration = Duration::from_millis(100);

/// Sends the same references as the gateway, so the mock gives both the same faults.
pub async fn send_all(
    client: &reqwest::Client,
    vendor: &str,
    orders: &[Order],
) -> Vec<(String, Belief)> {
    let sends = stream::iter(orders)
        .map(async |order| (order.idempotency_key.clone(), send(client, vendor, order).await));
    sends.buffer_unordered(CONCURRENCY).collect().await
}

async fn send(client: &reqwest::Client, vendor: &str, order: &Order) -> Belief {
    let body = json!({ "reference": order.idempotency_key, "to": order.notification["to"], "body": "Hello" });
    for _ in 0..ATTEMPTS {
        let request =
            client.post(format!("{vendor}/send")).header("Idempotency-Key", &order.idempotency_key);
        if let Ok(reply) = request.json(&body).timeout(TIMEOUT).send().await {
            if reply.status() == StatusCode::UNPROCESSABLE_ENTITY {
                return Belief::NotSent;
            }
            if reply.status().is_success() && reply.json::<Value>().await.is_ok() {
                return Belief::Sent;
            }
        }
        tokio::time::sleep(PAUSE).await;
    }
    Belief::NotSent
}
