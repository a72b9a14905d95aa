//! Publishes an outbox to RabbitMQ. It needs no ledger, and any number can run at once.

use std::time::Duration;

use anyhow::bail;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Pause;
use crate::{
    config::{Carries, Config, Relay},
    formats::signature,
    intake::SIZE_LIMIT,
    ledger::POLL,
    model::Tenant,
    sources::{
        amqp::{
            broker,
            broker::{Link, Outgoing, Published},
        },
        outbox::table::{Entry, Outbox},
    },
};

const WHAT: &str = "the relay";
/// The header that gives the size of a payload that was too large to publish.
pub const OMITTED: &str = "didsend-omitted-bytes";

pub async fn run(config: &Config, relay: &Relay, stop: &CancellationToken) {
    let (mut outbox, mut link, mut pause) = (Outbox::at(&relay.outbox), None, Pause::default());
    let mut size_limit = SIZE_LIMIT;
    while !stop.is_cancelled() {
        match round(config, relay, &mut outbox, &mut link, size_limit).await {
            // While refused rows wait for their lease to end, an empty round proves nothing.
            Ok(0) => drop(stop.run_until_cancelled(tokio::time::sleep(POLL)).await),
            Ok(count) => {
                pause.end(WHAT);
                tracing::debug!(count, "published and marked");
            }
            Err(error) => {
                size_limit = broker::size_limit(&error).unwrap_or(size_limit);
                pause.after(WHAT, &format!("{error:#}"), stop).await;
            }
        }
    }
}

/// Returns how many rows it marked.
async fn round(
    config: &Config,
    relay: &Relay,
    outbox: &mut Outbox,
    kept: &mut Option<Link>,
    size_limit: usize,
) -> anyhow::Result<usize> {
    let link = match kept.take().filter(Link::is_open) {
        Some(link) => kept.insert(link),
        None => {
            let link = relay.broker.connect("relay").await?;
            link.ask_for_confirms().await?;
            tracing::info!("connected to the broker");
            kept.insert(link)
        }
    };
    let entries = outbox.lease(&[]).await?;
    prune(outbox, relay.keep).await;
    if entries.is_empty() {
        return Ok(0);
    }
    let messages: Vec<_> =
        entries.iter().map(|entry| outgoing(config, relay, entry, size_limit)).collect();
    let published = link.publish(&relay.exchange, &messages).await.inspect_err(|_| *kept = None)?;
    let confirmed = entries.iter().zip(&published).filter(|(_, it)| **it == Published::Confirmed);
    let positions: Vec<_> = confirmed.map(|(entry, _)| entry.position).collect();
    outbox.mark(&positions).await?;

    let Some((message, fate)) =
        messages.iter().zip(published).find(|(_, it)| *it != Published::Confirmed)
    else {
        return Ok(positions.len());
    };
    let trouble = match fate {
        Published::Unroutable => format!(
            "no queue takes the routing key `{}`; start a gateway that consumes it, or bind one",
            message.routing_key
        ),
        _ => "the broker refused a message; is the queue full?".into(),
    };
    if positions.is_empty() {
        bail!(trouble);
    }
    tracing::warn!(error = trouble, "some rows will be published again");
    Ok(positions.len())
}

fn outgoing(config: &Config, relay: &Relay, entry: &Entry, size_limit: usize) -> Outgoing {
    // A row that is too large for the broker would close the channel on every row beside it.
    let omitted = Some(entry.payload.len()).filter(|&size| size > size_limit);
    let body = match relay.carries {
        Carries::Payload if omitted.is_none() => entry.payload.clone(),
        _ => json!({ "id": entry.id }).to_string().into(),
    };
    let tenant = entry.tenant.as_deref().unwrap_or(relay.tenant.as_str());
    let settings = tenant.parse().ok().and_then(|tenant| config.tenants.get(&tenant));
    let secrets = settings.map_or(&[][..], |tenant| &tenant.signing_secrets);
    let mut headers = signature::sign(secrets, &format!("outbox-{}", entry.position), &body);
    let is_known = entry.tenant.is_some() || relay.tenant != Tenant::default();
    headers.extend(is_known.then(|| ("tenant", tenant.to_owned())));
    headers.extend(omitted.map(|size| (OMITTED, size.to_string())));
    let routing_key = relay.routing_key.clone().unwrap_or_else(|| tenant.to_owned());
    Outgoing { routing_key, message_id: entry.id.clone(), headers, body }
}

/// Old rows do no harm, so failing to delete them stops nothing.
pub async fn prune(outbox: &mut Outbox, keep: Duration) {
    if let Err(error) = outbox.prune(keep).await {
        tracing::warn!(%error, "marked rows cannot be pruned");
    }
}
