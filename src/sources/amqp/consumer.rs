//! The `Source` that consumes a RabbitMQ queue.
//!
//! While the ledger is down, deliveries are held and never requeued: each requeue counts against a
//! quorum queue's delivery limit, past which the broker drops the message. lapin sends heartbeats
//! by itself, so this source needs no `keep_alive`.

use anyhow::{Context as _, anyhow, bail};
use futures_util::{FutureExt, StreamExt, future::join_all};
use lapin::{
    Consumer,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions},
    types::FieldTable,
};
use tokio::time::{Instant, sleep_until};

use super::{
    broker::{BrokerConnection, with_timeout},
    config::AmqpConfig,
    delivery::{self, AmqpHandle},
    reference,
};
use crate::{
    ledger::ArchiveReason,
    sources::{
        context::SourceContext,
        outbox::table::{FoundRows, Outbox},
        source::{Connected, Delivery, Processed, ReceiveError, Source},
    },
};

const MAX_BATCH_BYTES: usize = 16 << 20;

pub struct AmqpSource<'a> {
    config: &'a AmqpConfig,
    context: &'a dyn SourceContext,
    subscription: Option<Subscription>,
    outbox: Option<Outbox>,
    /// Deliveries that the driver has yet to receive: new ones, and references that wait for their
    /// outbox row.
    held: Vec<Delivery<AmqpHandle>>,
}

struct Subscription {
    connection: BrokerConnection,
    consumer: Consumer,
}

impl<'a> AmqpSource<'a> {
    pub fn new(config: &'a AmqpConfig, context: &'a dyn SourceContext) -> Self {
        let outbox = config.outbox.as_ref().map(Outbox::at);
        Self { config, context, subscription: None, outbox, held: Vec::new() }
    }

    /// Reads the outbox rows for the references that are due.
    async fn find_referenced_rows(&mut self, now: Instant) -> anyhow::Result<FoundRows> {
        let mut ids = Vec::new();
        for Delivery { handle, .. } in &self.held {
            if let Some(id) = &handle.reference
                && handle.due <= now
            {
                ids.push(id.as_str());
            }
        }
        match &mut self.outbox {
            Some(outbox) if !ids.is_empty() => outbox.find(&ids).await,
            _ => Ok(FoundRows::default()),
        }
    }
}

impl Source for AmqpSource<'_> {
    type Handle = AmqpHandle;

    async fn connect(&mut self) -> anyhow::Result<Connected> {
        let AmqpConfig { broker, queue, queue_type, prefetch, .. } = self.config;
        let mut connection = broker.connect(&format!("source {}", self.context.name())).await?;
        connection.ensure_queue(queue, *queue_type).await?;
        let channel = &connection.channel;
        with_timeout(channel.basic_qos(*prefetch, BasicQosOptions::default())).await?;
        let options = BasicConsumeOptions::default();
        let consume =
            channel.basic_consume(queue.clone(), "".into(), options, FieldTable::default());
        let consumer = with_timeout(consume).await?;
        self.subscription = Some(Subscription { connection, consumer });
        Ok(Connected::Now)
    }

    /// Waits until a delivery arrives or a held one is due, and then holds all that have arrived.
    async fn wait_for_messages(&mut self) -> anyhow::Result<()> {
        let consumer = &mut self.subscription.as_mut().context("it is not connected")?.consumer;
        let first_due = self.held.iter().map(|held| held.handle.due).min();
        let mut next = tokio::select! {
            biased;
            next = consumer.next() => next,
            () = sleep_until(first_due.unwrap_or_else(Instant::now)), if first_due.is_some() => {
                return Ok(());
            }
        };
        let mut bytes = 0;
        loop {
            let arrived = match next {
                Some(Ok(arrived)) => arrived,
                Some(Err(error)) => return Err(anyhow!("{error}")),
                None => bail!("the broker ended the subscription; was the queue deleted?"),
            };
            bytes += arrived.data.len();
            self.held.push(delivery::read(arrived, self.config, self.context));
            if bytes >= MAX_BATCH_BYTES {
                return Ok(());
            }
            match consumer.next().now_or_never() {
                Some(ready) => next = ready,
                None => return Ok(()),
            }
        }
    }

    async fn receive(&mut self) -> Result<Vec<Delivery<AmqpHandle>>, ReceiveError> {
        let now = Instant::now();
        let found = self.find_referenced_rows(now).await.map_err(ReceiveError::Blocked)?;
        // A reference whose row did not fit in this read stays held, for the next batch.
        let is_ready = |handle: &AmqpHandle| match &handle.reference {
            Some(id) if found.unread_ids.iter().any(|unread| unread == id.as_str()) => false,
            _ => handle.due <= now,
        };
        let mut batch: Vec<_> = self.held.extract_if(.., |held| is_ready(&held.handle)).collect();
        for Delivery { message, handle } in &mut batch {
            if let Some(id) = &handle.reference
                && reference::resolve(message, id, &found.rows, self.context.tenant())
            {
                handle.reference = None;
            }
        }
        Ok(batch)
    }

    /// A reference can arrive before the transaction that writes its outbox row has committed.
    fn should_retry(&self, handle: &AmqpHandle, reason: ArchiveReason) -> bool {
        reason == ArchiveReason::UnknownEvent && handle.misses < self.config.retry_delays.len()
    }

    async fn defer(&mut self, deferred: Vec<Processed<AmqpHandle>>) -> anyhow::Result<()> {
        for Processed { mut delivery, .. } in deferred {
            let handle = &mut delivery.handle;
            let delay = self.config.retry_delays.get(handle.misses).copied().unwrap_or_default();
            handle.misses += 1;
            handle.due = Instant::now() + delay;
            self.held.push(delivery);
        }
        Ok(())
    }

    async fn acknowledge(
        &mut self,
        committed: &[Processed<AmqpHandle>],
    ) -> anyhow::Result<Vec<usize>> {
        let mut acks = Vec::with_capacity(committed.len());
        for Processed { delivery, .. } in committed {
            acks.push(with_timeout(delivery.handle.acker.ack(BasicAckOptions::default())));
        }
        let mut unsent = Vec::new();
        for (index, was_sent) in join_all(acks).await.into_iter().enumerate() {
            // On a closed channel, lapin's ack returns false and not an error.
            if !matches!(was_sent, Ok(true)) {
                unsent.push(index);
            }
        }
        Ok(unsent)
    }

    async fn disconnect(&mut self) {
        self.held.clear();
        if let Some(Subscription { connection, consumer }) = self.subscription.take() {
            drop(consumer);
            connection.close().await;
        }
    }
}
