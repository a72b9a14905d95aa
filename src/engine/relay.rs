//! The relay publishes an outbox's rows to RabbitMQ, and marks each row once the broker confirms
//! it. It needs no ledger, and any number of relays can run at once.

use anyhow::bail;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::{
    config::{Carries, Config, RelayConfig},
    formats::signature,
    intake::{SIZE_LIMIT, may_be_sensitive},
    ledger::POLL_INTERVAL,
    model::Tenant,
    sources::{
        RetryBackoff,
        amqp::broker::{self, BrokerConnection, OMITTED_HEADER, OutgoingMessage, PublishOutcome},
        outbox::table::{Outbox, OutboxRow},
    },
};

const LOG_NAME: &str = "the relay";

pub async fn run(config: &Config, relay: &RelayConfig, stop: &CancellationToken) {
    let mut outbox = Outbox::at(&relay.outbox.location);
    let mut connection = None;
    let mut backoff = RetryBackoff::default();
    let mut size_limit = SIZE_LIMIT;
    while !stop.is_cancelled() {
        match relay_batch(config, relay, &mut outbox, &mut connection, size_limit).await {
            // An empty batch does not reset the backoff: refused rows may still be leased.
            Ok(0) => drop(stop.run_until_cancelled(tokio::time::sleep(POLL_INTERVAL)).await),
            Ok(count) => {
                backoff.reset(LOG_NAME);
                tracing::debug!(count, "published and marked");
            }
            Err(error) => {
                size_limit = broker::exceeded_size_limit(&error).unwrap_or(size_limit);
                backoff.wait_after_failure(LOG_NAME, &format!("{error:#}"), stop).await;
            }
        }
    }
}

/// Leases rows, publishes them, and marks those that the broker confirmed. Returns how many rows it
/// marked. `kept_connection` keeps the connection to the broker from one batch to the next.
async fn relay_batch(
    config: &Config,
    relay: &RelayConfig,
    outbox: &mut Outbox,
    kept_connection: &mut Option<BrokerConnection>,
    size_limit: usize,
) -> anyhow::Result<usize> {
    let connection = match kept_connection.take().filter(BrokerConnection::is_open) {
        Some(connection) => kept_connection.insert(connection),
        None => {
            let connection = relay.broker.connect("relay").await?;
            connection.enable_confirms().await?;
            tracing::info!("connected to the broker");
            kept_connection.insert(connection)
        }
    };
    let rows = outbox.lease(&[]).await?;
    outbox.prune(relay.outbox.keep).await;
    if rows.is_empty() {
        return Ok(0);
    }
    let messages: Vec<_> =
        rows.iter().map(|row| to_message(config, relay, row, size_limit)).collect();
    let outcomes = match connection.publish(&relay.exchange, &messages).await {
        Ok(outcomes) => outcomes,
        Err(error) => {
            *kept_connection = None;
            return Err(error);
        }
    };
    let mut confirmed = Vec::new();
    let mut sensitive = Vec::new();
    for ((row, message), outcome) in rows.iter().zip(&messages).zip(&outcomes) {
        if *outcome == PublishOutcome::Confirmed {
            confirmed.push(row.position);
            // If only the ID was published, the gateway has yet to read the payload.
            if message.body == row.payload && is_sensitive(config, relay, row) {
                sensitive.push(row.position);
            }
        }
    }
    outbox.mark(&confirmed, &sensitive).await?;

    if let Some(failure) = messages.iter().zip(outcomes).find_map(describe_failure) {
        if confirmed.is_empty() {
            bail!(failure);
        }
        tracing::warn!(error = failure, "some rows will be published again");
    }
    Ok(confirmed.len())
}

fn is_sensitive(config: &Config, relay: &RelayConfig, row: &OutboxRow) -> bool {
    let tenant = row.tenant.as_ref().and_then(|tenant| tenant.parse().ok());
    may_be_sensitive(config, tenant.as_ref().unwrap_or(&relay.default_tenant), &row.payload)
}

fn describe_failure((message, outcome): (&OutgoingMessage, PublishOutcome)) -> Option<String> {
    match outcome {
        PublishOutcome::Confirmed => None,
        PublishOutcome::Unroutable => Some(format!(
            "no queue takes the routing key `{}`; start a gateway that consumes it, or bind one",
            message.routing_key
        )),
        PublishOutcome::Refused => Some("the broker refused a message; is the queue full?".into()),
    }
}

fn to_message(
    config: &Config,
    relay: &RelayConfig,
    row: &OutboxRow,
    size_limit: usize,
) -> OutgoingMessage {
    // A payload that is too large would make the broker close the channel, and so fail every row in
    // the batch. Only its ID is published.
    let is_too_large = row.payload.len() > size_limit;
    let body = match relay.carries {
        Carries::Payload if !is_too_large => row.payload.clone(),
        _ => json!({ "id": row.id }).to_string().into(),
    };
    let tenant = row.tenant.as_deref().unwrap_or(relay.default_tenant.as_str());
    let settings = tenant.parse().ok().and_then(|tenant| config.tenants.get(&tenant));
    let signing_keys = settings.map_or(&[][..], |settings| &settings.signing_secrets);
    let mut headers = signature::sign(signing_keys, &format!("outbox-{}", row.position), &body);
    if row.tenant.is_some() || relay.default_tenant != Tenant::default() {
        headers.push(("tenant", tenant.to_owned()));
    }
    if is_too_large {
        headers.push((OMITTED_HEADER, row.payload.len().to_string()));
    }
    let routing_key = relay.routing_key.clone().unwrap_or_else(|| tenant.to_owned());
    OutgoingMessage { routing_key, message_id: row.id.clone(), headers, body }
}
