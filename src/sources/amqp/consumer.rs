//! The `Source` that consumes a RabbitMQ queue.
//!
//! While the ledger is down, deliveries are held and never requeued: each requeue counts against a
//! quorum queue's delivery limit, past which the broker drops the message. lapin sends heartbeats
//! by itself, and the broker's `flow_control` keeps the connection open while the budget is spent,
//! so this source needs no `keep_alive`.

use anyhow::{Context as _, anyhow, bail};
use futures_util::{FutureExt, StreamExt, future::join_all};
use lapin::{
    Acker, Consumer,
    options::{BasicAckOptions, BasicConsumeOptions, BasicQosOptions},
    types::FieldTable,
};
use tokio::sync::mpsc::UnboundedReceiver;

use super::{
    broker::{BrokerConnection, OMITTED_HEADER, UNREADABLE_HEADER, header_text, with_timeout},
    config::AmqpConfig,
};
use crate::{
    ledger::ArchiveReason,
    model::SourceReceipt,
    sources::{
        budget::Reservation,
        context::SourceContext,
        message::{SourceMessage, SourceRejection},
        queue::{Inbox, QueueHandle},
        source::{Connected, Delivery, Processed, ReceiveError, Source},
    },
};

pub struct AmqpSource<'a> {
    config: &'a AmqpConfig,
    context: &'a dyn SourceContext,
    subscription: Option<Subscription>,
    inbox: Inbox<'a, Acker>,
}

struct Subscription {
    connection: BrokerConnection,
    consumer: Consumer,
    /// One for each of the consumer's deliveries, in the same order.
    reservations: UnboundedReceiver<Reservation>,
}

impl<'a> AmqpSource<'a> {
    pub fn new(config: &'a AmqpConfig, context: &'a dyn SourceContext) -> Self {
        Self { config, context, subscription: None, inbox: Inbox::new(&config.rules, context) }
    }

    fn hold(&mut self, delivery: lapin::message::Delivery, reservation: Reservation) {
        let lapin::message::Delivery { redelivered, properties, data, acker, .. } = delivery;
        let header = |name: &str| header_text(&properties, name);
        let receipt = SourceReceipt {
            source: self.context.name().clone(),
            message_id: properties.message_id().as_ref().map(|id| id.as_str().to_owned()),
            redelivered,
            delivery_count: header("x-delivery-count").and_then(|count| count.parse().ok()),
            received_at: self.context.now(),
        };
        let mut message = SourceMessage::new(data, receipt);
        let omitted_bytes = header(OMITTED_HEADER).and_then(|size| size.parse::<u64>().ok());
        if header(UNREADABLE_HEADER).is_some() {
            let text = "its AMQP properties cannot be read; make every ID and header name in them UTF-8 text";
            message.rejection = Some(SourceRejection::new(ArchiveReason::Unparsable, text));
        } else if let (Some(size), None) = (omitted_bytes, &self.config.rules.outbox) {
            let text =
                format!("its {size} bytes were too many to relay, and are only in the outbox");
            message.rejection = Some(SourceRejection::new(ArchiveReason::TooLarge, text));
        }
        self.inbox.add(message, header, acker, reservation);
    }

    fn subscription(&mut self) -> anyhow::Result<&mut Subscription> {
        self.subscription.as_mut().context("it is not connected")
    }
}

impl Source for AmqpSource<'_> {
    type Handle = QueueHandle<Acker>;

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
        let due = self.inbox.until_due();
        let consumer = &mut self.subscription()?.consumer;
        let mut next = tokio::select! {
            biased;
            next = consumer.next() => next,
            () = due => return Ok(()),
        };
        loop {
            let arrived = match next {
                Some(Ok(arrived)) => arrived,
                Some(Err(error)) => return Err(anyhow!("{error}")),
                None => bail!("the broker ended the subscription; was the queue deleted?"),
            };
            let reservation = self
                .subscription()?
                .reservations
                .try_recv()
                .context("a delivery has no reservation")?;
            self.hold(arrived, reservation);
            match self.subscription()?.consumer.next().now_or_never() {
                Some(ready) => next = ready,
                None => return Ok(()),
            }
        }
    }

    async fn receive(&mut self) -> Result<Vec<Delivery<Self::Handle>>, ReceiveError> {
        self.inbox.receive().await
    }

    fn should_retry(&self, handle: &Self::Handle, reason: ArchiveReason) -> bool {
        self.inbox.should_retry(handle, reason)
    }

    async fn defer(&mut self, deferred: Vec<Processed<Self::Handle>>) -> anyhow::Result<()> {
        self.inbox.defer(deferred);
        Ok(())
    }

    async fn acknowledge(
        &mut self,
        committed: &[Processed<Self::Handle>],
    ) -> anyhow::Result<Vec<usize>> {
        self.inbox.remove_sensitive_payloads(committed).await?;
        let mut acks = Vec::with_capacity(committed.len());
        for Processed { delivery, .. } in committed {
            acks.push(with_timeout(delivery.handle.ack.ack(BasicAckOptions::default())));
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
        self.inbox.clear();
        if let Some(Subscription { connection, consumer, reservations }) = self.subscription.take()
        {
            drop(consumer);
            drop(reservations);
            connection.close().await;
        }
    }
}
