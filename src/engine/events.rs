//! Delivers each subscriber's events, at least once. One gateway does this for the whole cluster.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::bail;
use futures_util::future::join_all;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::gateway::Gateway;
use crate::{
    config::{ExchangeTarget, Subscriber, SubscriberTarget},
    formats::signature,
    ledger::{Ledger, POLL_INTERVAL, QueuedEvent},
    model::{RetryAfter, backoff},
    providers::{Exchange, Transport},
    sources::{
        RetryBackoff,
        amqp::broker::{BrokerConnection, OutgoingMessage, PublishOutcome},
    },
};

const WEBHOOK_BATCH_SIZE: u32 = 64;
const BROKER_BATCH_SIZE: u32 = 1000;
const POST_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn run(
    gateway: Arc<Gateway>,
    subscriber: Subscriber,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let ledger = &gateway.ledger;
    let transport = Transport::direct(&*gateway.network, POST_TIMEOUT)?;
    let deliver = || {
        EventSender { ledger, subscriber: &subscriber, transport: &transport, connection: None }
            .run(&stop)
    };
    let lease_name = format!("events for {}", subscriber.subscription.name);
    ledger.run_as_leader(&lease_name, &stop, deliver).await;
    Ok(())
}

struct EventSender<'a> {
    ledger: &'a Ledger,
    subscriber: &'a Subscriber,
    transport: &'a Transport,
    /// Kept from one batch to the next, if the subscriber is an exchange.
    connection: Option<BrokerConnection>,
}

/// The events of one batch, each with the result of its delivery.
type Deliveries = Vec<(QueuedEvent, Result<(), DeliveryFailure>)>;

/// Why the subscriber did not take an event.
struct DeliveryFailure {
    cause: String,
    retry_after: Option<RetryAfter>,
    /// Whether the subscriber is up and rejected only this event, so that it may take the next.
    is_about_the_event: bool,
}

impl From<&str> for DeliveryFailure {
    fn from(cause: &str) -> Self {
        Self { cause: cause.into(), retry_after: None, is_about_the_event: false }
    }
}

impl EventSender<'_> {
    async fn run(mut self, stop: &CancellationToken) {
        let what = format!("the subscriber `{}`", self.subscriber.subscription.name);
        let mut retries = RetryBackoff::default();
        while !stop.is_cancelled() {
            match self.deliver_batch().await {
                Ok(0) => {
                    stop.run_until_cancelled(sleep(POLL_INTERVAL)).await;
                }
                Ok(_) => retries.reset(&what),
                Err(error) => retries.wait_after_failure(&what, &format!("{error:#}"), stop).await,
            }
        }
    }

    /// Returns how many events it tried. Fails if the subscriber or the ledger seems to be down.
    async fn deliver_batch(&mut self) -> anyhow::Result<usize> {
        let deliveries = match &self.subscriber.target {
            SubscriberTarget::Webhook(url) => self.post_due_events(url).await?,
            SubscriberTarget::Exchange(exchange) => self.publish_due_events(exchange).await?,
        };
        let tried = deliveries.len();
        if tried > 0 {
            self.record(deliveries).await?;
        }
        Ok(tried)
    }

    /// Removes the delivered events from the queue. Each of the others is postponed by itself, so
    /// that it holds up no later event.
    async fn record(&self, deliveries: Deliveries) -> anyhow::Result<()> {
        let now = self.ledger.now();
        let mut delivered = Vec::new();
        let mut postponed = Vec::new();
        let mut last_failure = None;
        for (event, result) in deliveries {
            let Err(failure) = result else {
                delivered.push(event.sequence);
                continue;
            };
            let after_backoff = now + backoff(event.attempts + 1, event.sequence.cast_unsigned());
            let as_asked = failure.retry_after.map_or(now, |wait| wait.not_before(now));
            postponed.push((event.sequence, after_backoff.max(as_asked)));
            last_failure = Some(failure);
        }
        self.ledger.record_event_deliveries(&delivered, &postponed).await?;

        let Some(failure) = last_failure else { return Ok(()) };
        if delivered.is_empty() && !failure.is_about_the_event {
            bail!(failure.cause);
        }
        tracing::warn!(
            subscriber = self.subscriber.subscription.name.as_str(),
            count = postponed.len(),
            error = failure.cause,
            "some events will be tried again"
        );
        Ok(())
    }

    /// An event that cannot be read is kept for an operator to repair. It is postponed, so that
    /// later events can pass it.
    async fn due_events(&self, limit: u32) -> anyhow::Result<Vec<QueuedEvent>> {
        let name = &self.subscriber.subscription.name;
        let due = self.ledger.due_events(name, limit).await?;
        if let Some(&(first, _)) = due.unreadable.first() {
            let count = due.unreadable.len();
            let subscriber = name.as_str();
            tracing::error!(subscriber, count, first, "some stored events cannot be read");
            let now = self.ledger.now();
            let mut postponed = Vec::new();
            for (sequence, attempts) in due.unreadable {
                let wait = backoff(attempts.saturating_add(1), sequence.cast_unsigned());
                postponed.push((sequence, now + wait));
            }
            self.ledger.record_event_deliveries(&[], &postponed).await?;
        }
        Ok(due.readable)
    }

    fn signed_message(&self, event: &QueuedEvent) -> OutgoingMessage {
        let mut body = event.body.clone();
        body["sequence"] = event.sequence.into();
        let routing_key = body["type"].as_str().unwrap_or_default().to_owned();
        let message_id = body["id"].as_str().unwrap_or_default().to_owned();
        let body = body.to_string().into_bytes();
        let headers = signature::sign(&self.subscriber.secrets, &message_id, &body);
        OutgoingMessage { routing_key, message_id, headers, body }
    }

    async fn post_due_events(&self, url: &Url) -> anyhow::Result<Deliveries> {
        let mut events = self.due_events(WEBHOOK_BATCH_SIZE).await?;
        // Concurrent posts can overtake each other, so a batch has one event for each notification.
        let mut seen_keys = HashSet::new();
        events.retain(|event| {
            let key = event.body["data"]["idempotency_key"].as_str();
            key.is_none_or(|key| seen_keys.insert(key.to_owned()))
        });
        let results = join_all(events.iter().map(|event| self.post(url, event))).await;
        Ok(events.into_iter().zip(results).collect())
    }

    async fn post(&self, url: &Url, event: &QueuedEvent) -> Result<(), DeliveryFailure> {
        let OutgoingMessage { headers, body, .. } = self.signed_message(event);
        let exchange = self.transport.post(url, headers, body, POST_TIMEOUT).await;
        let Err(cause) = exchange.success() else { return Ok(()) };
        let mut failure = DeliveryFailure { cause, retry_after: None, is_about_the_event: false };
        if let Exchange::Replied(reply) = exchange {
            failure.retry_after = reply.retry_after;
            failure.is_about_the_event = matches!(reply.status, 400 | 409 | 413 | 422);
        }
        Err(failure)
    }

    async fn publish_due_events(
        &mut self,
        exchange: &ExchangeTarget,
    ) -> anyhow::Result<Deliveries> {
        let connection = match self.connection.take().filter(BrokerConnection::is_open) {
            Some(connection) => connection,
            None => self.connect(exchange).await?,
        };
        let events = self.due_events(BROKER_BATCH_SIZE).await?;
        let messages: Vec<_> = events.iter().map(|event| self.signed_message(event)).collect();
        let outcomes = connection.publish(&exchange.name, &messages).await?;
        let results = outcomes.into_iter().map(|outcome| match outcome {
            PublishOutcome::Confirmed => Ok(()),
            // With no queue of our own, this only means that nobody has bound a queue to the topic.
            PublishOutcome::Unroutable if exchange.queue.is_none() => Ok(()),
            PublishOutcome::Unroutable => Err("the queue is gone, or no longer bound".into()),
            PublishOutcome::Refused => Err("the broker refused an event; is a queue full?".into()),
        });
        let deliveries: Deliveries = events.into_iter().zip(results).collect();
        // After a failure we connect again, which declares the queue again in case it was deleted.
        if deliveries.iter().all(|(_, result)| result.is_ok()) {
            self.connection = Some(connection);
        }
        Ok(deliveries)
    }

    async fn connect(&self, exchange: &ExchangeTarget) -> anyhow::Result<BrokerConnection> {
        let subscription = &self.subscriber.subscription;
        let connection_name = format!("events {}", subscription.name);
        let mut connection = exchange.broker.connect(&connection_name).await?;
        connection.ensure_exchange(&exchange.name).await?;
        if let Some((queue, queue_type)) = &exchange.queue {
            connection.ensure_queue(queue, *queue_type).await?;
            for topic in &subscription.topics {
                connection.bind(queue, &exchange.name, &topic.name()).await?;
            }
        }
        connection.enable_confirms().await?;
        Ok(connection)
    }
}
