//! Delivers each subscriber's events, at least once.

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::bail;
use futures_util::future::join_all;
use serde_json::Value;

use super::{Gateway, Pause};
use crate::{
    config::{Exchange, Subscriber, Target},
    formats::signature,
    ledger::{POLL, QueuedEvent},
    model::{RetryAfter, backoff},
    providers,
    providers::Transport,
    sources::amqp::broker::{Link, Outgoing, Published},
};

const POSTS_AT_ONCE: u32 = 64;
const PUBLISHES_AT_ONCE: u32 = 1000;
const POST_TIMEOUT: Duration = Duration::from_secs(15);

/// Why an event was not taken.
struct Refusal {
    cause: String,
    retry_after: Option<RetryAfter>,
    /// The subscriber is up, and may well take the next.
    is_about_the_event: bool,
}

impl From<&str> for Refusal {
    fn from(cause: &str) -> Self {
        Self { cause: cause.into(), retry_after: None, is_about_the_event: false }
    }
}

pub async fn run(gateway: Arc<Gateway>, subscriber: Subscriber) -> anyhow::Result<()> {
    let transport = Transport::direct(&*gateway.network, POST_TIMEOUT)?;
    let what = format!("the subscriber `{}`", subscriber.subscription.name);
    let deliver = || async {
        let (gateway, subscriber, transport) = (&*gateway, &subscriber, &transport);
        let (mut courier, mut pause) =
            (Courier { gateway, subscriber, transport, link: None }, Pause::default());
        while !gateway.draining.is_cancelled() {
            match courier.round().await {
                Ok(0) => drop(gateway.draining.run_until_cancelled(tokio::time::sleep(POLL)).await),
                Ok(_) => pause.end(&what),
                Err(error) => pause.after(&what, &format!("{error:#}"), &gateway.draining).await,
            }
        }
    };
    let duty = format!("events for {}", subscriber.subscription.name);
    gateway.ledger.on_duty(&duty, &gateway.draining, deliver).await;
    Ok(())
}

struct Courier<'a> {
    gateway: &'a Gateway,
    subscriber: &'a Subscriber,
    transport: &'a Transport,
    link: Option<Link>,
}

impl Courier<'_> {
    /// Returns how many events it tried. One that is refused waits, and holds up no other.
    async fn round(&mut self) -> anyhow::Result<usize> {
        let (ledger, name) = (&self.gateway.ledger, &self.subscriber.subscription.name);
        let (events, results) = match &self.subscriber.target {
            Target::Webhook(url) => {
                let (mut events, mut seen) =
                    (self.due_events(POSTS_AT_ONCE).await?, HashSet::new());
                // Posts overtake each other, so a notification has only one under way.
                let about = |event: &QueuedEvent| {
                    event.body["data"]["idempotency_key"].as_str().map(String::from)
                };
                events.retain(|event| about(event).is_none_or(|key| seen.insert(key)));
                let results = join_all(events.iter().map(|event| self.post(url, event))).await;
                (events, results)
            }
            Target::Exchange(exchange) => {
                let link = match self.link.take().filter(Link::is_open) {
                    Some(link) => link,
                    None => self.connect(exchange).await?,
                };
                let events = self.due_events(PUBLISHES_AT_ONCE).await?;
                let results = self.publish(&link, exchange, &events).await?;
                // Connecting again declares the queue again, in case it was deleted.
                self.link = results.iter().all(Result::is_ok).then_some(link);
                (events, results)
            }
        };
        let (now, mut taken, mut put_off, mut cause) = (ledger.now(), Vec::new(), Vec::new(), None);
        for (event, result) in events.iter().zip(results) {
            let Err(refusal) = result else {
                taken.push(event.sequence);
                continue;
            };
            let ready = now + backoff(event.attempts + 1, event.sequence.cast_unsigned());
            let asked = refusal.retry_after.map_or(now, |wait| wait.not_before(now));
            put_off.push((event.sequence, ready.max(asked)));
            cause = Some(refusal);
        }
        if !events.is_empty() {
            ledger.settle_events(&taken, &put_off).await?;
        }
        match cause {
            Some(it) if taken.is_empty() && !it.is_about_the_event => bail!(it.cause),
            Some(Refusal { cause, .. }) => {
                let (subscriber, count) = (name.as_str(), put_off.len());
                tracing::warn!(subscriber, count, error = cause, "some events will be tried again");
            }
            None => {}
        }
        Ok(events.len())
    }

    /// An event that cannot be read is kept for a person to repair, and put off so that others pass.
    async fn due_events(&self, limit: u32) -> anyhow::Result<Vec<QueuedEvent>> {
        let (ledger, name) = (&self.gateway.ledger, &self.subscriber.subscription.name);
        let due = ledger.due_events(name, limit).await?;
        if let Some(&(first, _)) = due.unreadable.first() {
            let (subscriber, count) = (name.as_str(), due.unreadable.len());
            tracing::error!(subscriber, count, first, "some stored events cannot be read");
            let (now, mut put_off) = (ledger.now(), Vec::new());
            for (sequence, attempts) in due.unreadable {
                let wait = backoff(attempts.saturating_add(1), sequence.cast_unsigned());
                put_off.push((sequence, now + wait));
            }
            ledger.settle_events(&[], &put_off).await?;
        }
        Ok(due.readable)
    }

    fn outgoing(&self, event: &QueuedEvent) -> Outgoing {
        let mut body = event.body.clone();
        body["sequence"] = event.sequence.into();
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (routing_key, message_id) = (text(&body["type"]), text(&body["id"]));
        let body = body.to_string().into_bytes();
        let headers = signature::sign(&self.subscriber.secrets, &message_id, &body);
        Outgoing { routing_key, message_id, headers, body }
    }

    async fn post(&self, url: &url::Url, event: &QueuedEvent) -> Result<(), Refusal> {
        let Outgoing { headers, body, .. } = self.outgoing(event);
        let answer = self.transport.post(url, headers, body, POST_TIMEOUT).await;
        let (retry_after, is_about_the_event) = match &answer {
            providers::Exchange::Replied(it) => {
                (it.retry_after, matches!(it.status, 400 | 409 | 413 | 422))
            }
            _ => (None, false),
        };
        answer.success().map_err(|cause| Refusal { cause, retry_after, is_about_the_event })
    }

    async fn connect(&self, exchange: &Exchange) -> anyhow::Result<Link> {
        let subscription = &self.subscriber.subscription;
        let mut link = exchange.broker.connect(&format!("events {}", subscription.name)).await?;
        link.ensure_exchange(&exchange.name).await?;
        if let Some((queue, kind)) = &exchange.queue {
            link.ensure_queue(queue, *kind).await?;
            for topic in &subscription.topics {
                link.bind(queue, &exchange.name, &topic.name()).await?;
            }
        }
        link.ask_for_confirms().await?;
        Ok(link)
    }

    async fn publish(
        &self,
        link: &Link,
        exchange: &Exchange,
        events: &[QueuedEvent],
    ) -> anyhow::Result<Vec<Result<(), Refusal>>> {
        let messages: Vec<_> = events.iter().map(|event| self.outgoing(event)).collect();
        let published = link.publish(&exchange.name, &messages).await?.into_iter();
        let results = published.map(|published| match published {
            Published::Confirmed => Ok(()),
            // On a topic exchange, it only means that no one is interested.
            Published::Unroutable if exchange.queue.is_none() => Ok(()),
            Published::Unroutable => Err("the queue is gone, or no longer bound".into()),
            Published::Refused => Err("the broker refused an event; is a queue full?".into()),
        });
        Ok(results.collect())
    }
}
