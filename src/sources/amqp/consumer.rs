//! The `Source` that consumes a RabbitMQ queue.
//!
//! While the ledger is down, deliveries are held and never requeued: each requeue counts against a
//! quorum queue's delivery limit, past which the broker drops the message. lapin sends heartbeats
//! by itself, and the broker's `flow_control` keeps the connection open while the budget is spent,
//! so this source needs no `keep_alive`.

use anyhow::{Context as _, anyhow, bail};
use futures_util::{FutureExt, StreamExt, future::join_all};
use lapin::{
    Consumer,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions},
    types::FieldTable,
};
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, sleep_until},
};

use super::{
    broker::{BrokerConnection, with_timeout},
    config::AmqpConfig,
    delivery::{self, AmqpHandle},
    reference,
};
use crate::{
    ledger::ArchiveReason,
    sources::{
        budget::{MAX_BATCH_BYTES, Reservation},
        context::SourceContext,
        outbox::table::{FoundRows, Outbox},
        source::{Connected, Delivery, Processed, ReceiveError, Source},
    },
};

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
    /// One for each of the consumer's deliveries, in the same order.
    reservations: UnboundedReceiver<Reservation>,
}

impl<'a> AmqpSource<'a> {
    pub fn new(config: &'a AmqpConfig, context: &'a dyn SourceContext) -> Self {
        let outbox = config.outbox.as_ref().map(Outbox::at);
        Self { config, context, subscription: None, outbox, held: Vec::new() }
    }

    /// The handles of the first deliveries that are due: as many as fit in a batch, and at least
    /// one.
    fn next_batch(&self, now: Instant) -> Vec<&AmqpHandle> {
        let mut handles = Vec::new();
        let mut bytes = 0;
        for held in self.held.iter().filter(|held| held.handle.due <= now) {
            bytes += held.reservation.bytes();
            if bytes > MAX_BATCH_BYTES && !handles.is_empty() {
                break;
            }
            handles.push(&held.handle);
        }
        handles
    }

    /// Reads the outbox rows that the batch refers to. It reads the first reference's rows even if
    /// the budget is spent, since the messages that spent it may be waiting behind that reference.
    /// The reservation covers the rows until their messages are charged for them.
    async fn find_rows(
        &mut self,
        ids: &[String],
    ) -> anyhow::Result<(FoundRows, Option<Reservation>)> {
        match &mut self.outbox {
            Some(outbox) if !ids.is_empty() => {
                let room = self.context.budget().reserve_batch(MAX_BATCH_BYTES);
                Ok((outbox.find(ids, room.bytes()).await?, Some(room)))
            }
            _ => Ok((FoundRows::default(), None)),
        }
    }
}

impl Source for AmqpSource<'_> {
    type Handle = AmqpHandle;

    async fn connect(&mut self) -> anyhow::Result<Connected> {
        let AmqpConfig { broker, queue, queue_type, prefetch, .. } = self.config;
        let purpose = format!("source {}", self.context.name());
        let (mut connection, reservations) =
            broker.connect_consumer(&purpose, self.context.budget()).await?;
        connection.ensure_queue(queue, *queue_type).await?;
        let channel = &connection.channel;
        with_timeout(channel.basic_qos(*prefetch, BasicQosOptions::default())).await?;
        let options = BasicConsumeOptions::default();
        let consume =
            channel.basic_consume(queue.clone(), "".into(), options, FieldTable::default());
        let consumer = with_timeout(consume).await?;
        self.subscription = Some(Subscription { connection, consumer, reservations });
        Ok(Connected::Now)
    }

    /// Waits until a delivery arrives or a held one is due, and then holds all that have arrived.
    async fn wait_for_messages(&mut self) -> anyhow::Result<()> {
        let Subscription { consumer, reservations, .. } =
            self.subscription.as_mut().context("it is not connected")?;
        let first_due = self.held.iter().map(|held| held.handle.due).min();
        let mut next = tokio::select! {
            biased;
            next = consumer.next() => next,
            () = sleep_until(first_due.unwrap_or_else(Instant::now)), if first_due.is_some() => {
                return Ok(());
            }
        };
        loop {
            let arrived = match next {
                Some(Ok(arrived)) => arrived,
                Some(Err(error)) => return Err(anyhow!("{error}")),
                None => bail!("the broker ended the subscription; was the queue deleted?"),
            };
            let reservation = reservations.try_recv().context("a delivery has no reservation")?;
            self.held.push(delivery::read(arrived, reservation, self.config, self.context));
            match consumer.next().now_or_never() {
                Some(ready) => next = ready,
                None => return Ok(()),
            }
        }
    }

    async fn receive(&mut self) -> Result<Vec<Delivery<AmqpHandle>>, ReceiveError> {
        let now = Instant::now();
        let handles = self.next_batch(now);
        let mut count = handles.len();
        let mut ids = Vec::new();
        let mut indexes = Vec::new();
        for (index, handle) in handles.into_iter().enumerate() {
            if let Some(id) = &handle.reference {
                ids.push(id.as_str().to_owned());
                indexes.push(index);
            }
        }
        let (found, _room) = self.find_rows(&ids).await.map_err(ReceiveError::Blocked)?;
        // The batch ends before the first reference whose row did not fit, which keeps the order.
        if let Some(first_unread) = indexes.get(found.id_count) {
            count = *first_unread;
        }
        let due = self.held.extract_if(.., |held| held.handle.due <= now);
        let mut batch: Vec<_> = due.take(count).collect();
        for Delivery { message, handle, reservation } in &mut batch {
            if let Some(id) = &handle.reference
                && reference::resolve(message, id, &found.rows, self.context.tenant())
            {
                handle.reference = None;
                *reservation = self.context.budget().charge(message.body.len());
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
        if let Some(Subscription { connection, consumer, reservations }) = self.subscription.take()
        {
            drop(consumer);
            drop(reservations);
            connection.close().await;
        }
    }
}
