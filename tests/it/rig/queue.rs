//! A RabbitMQ queue, as a producer or another consumer sees it.

use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties,
    message::Delivery,
    options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use serde_json::Value;

use super::{
    builders::unique,
    servers::{Server, ServerKind},
    wait::wait_for_some,
};

pub struct Queue {
    pub url: String,
    pub name: String,
}

impl Queue {
    /// Chooses a new queue name on this broker. The queue is not declared yet.
    pub fn on(server: &Server) -> Self {
        Self { url: server.url(), name: unique("queue") }
    }

    /// Like [`Self::on`], on the shared broker.
    pub fn new() -> Self {
        Self::on(&Server::shared(ServerKind::RabbitMq))
    }

    /// The config of a source named `orders` that consumes this queue.
    pub fn source_config(&self) -> String {
        format!("[sources.orders]\nkind = 'amqp'\nurl = '{}'\nqueue = '{}'\n", self.url, self.name)
    }

    /// Opens a new connection each time, because a connection does not survive a broker's restart.
    pub async fn channel(&self) -> Channel {
        let connection = Connection::connect(&self.url, ConnectionProperties::default()).await;
        connection.unwrap().create_channel().await.unwrap()
    }

    pub async fn declare(&self, arguments: &[(&str, AMQPValue)]) {
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        let channel = self.channel().await;
        channel
            .queue_declare(self.name.as_str().into(), durable, field_table(arguments))
            .await
            .unwrap();
    }

    /// Declares the queue so that it survives a crash of the broker. RabbitMQ 3.10 confirms a
    /// declaration before that is on disk, and a crash just then loses the queue and its messages.
    /// Declaring a second queue flushes the first declaration.
    pub async fn declare_and_flush(&self) {
        self.declare(&[]).await;
        Self { url: self.url.clone(), name: unique("flush") }.declare(&[]).await;
    }

    pub async fn delete(&self) {
        self.channel()
            .await
            .queue_delete(self.name.as_str().into(), Default::default())
            .await
            .unwrap();
    }

    pub async fn publish(&self, messages: impl IntoIterator<Item = Value>) {
        let plain = |json: Value| (json.to_string().into_bytes(), BasicProperties::default());
        self.publish_raw(messages.into_iter().map(plain)).await;
    }

    /// Publishes persistent messages, and waits until the broker has confirmed them all.
    pub async fn publish_raw(
        &self,
        messages: impl IntoIterator<Item = (Vec<u8>, BasicProperties)>,
    ) {
        let channel = self.channel().await;
        let mut confirms = Vec::new();
        channel.confirm_select(Default::default()).await.unwrap();
        for (body, properties) in messages {
            let key = self.name.as_str().into();
            let properties = properties.with_delivery_mode(2);
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            confirms.push(channel.basic_publish("".into(), key, options, &body, properties).await);
        }
        for confirm in confirms {
            assert_eq!(confirm.unwrap().await.unwrap(), Confirmation::Ack(None));
        }
    }

    /// Waits until the queue has no consumer, and returns how many messages it holds. The broker
    /// has requeued any unacknowledged messages by then, so the count includes them.
    pub async fn messages_left(&self) -> u32 {
        let channel = self.channel().await;
        wait_for_some("the queue has no consumer", async || {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let queue =
                channel.queue_declare(self.name.as_str().into(), passive, field_table(&[])).await;
            queue
                .ok()
                .filter(|queue| queue.consumer_count() == 0)
                .map(|queue| queue.message_count())
        })
        .await
    }

    /// Waits until the queue exists and has a message, and removes that message.
    pub async fn next_message(&self) -> Delivery {
        wait_for_some("the queue has a message", async || {
            let name = self.name.as_str().into();
            let options = BasicGetOptions { no_ack: true };
            Some(self.channel().await.basic_get(name, options).await.ok()??.delivery)
        })
        .await
    }
}

pub fn amqp_string(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub fn field_table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), value.clone());
    }
    table
}

/// A message with Standard Webhooks signature headers. Its timestamp is years old, and a wrong
/// signature comes before the right one, because a source must accept both.
pub fn signed_message(payload: Value, secret: &str) -> (Vec<u8>, BasicProperties) {
    let body = payload.to_string().into_bytes();
    let long_ago = 1_600_000_000;
    let signature =
        standardwebhooks::Webhook::new(secret).unwrap().sign("m", long_ago, &body).unwrap();
    let headers = field_table(&[
        ("webhook-id", amqp_string("m")),
        ("webhook-timestamp", AMQPValue::LongLongInt(long_ago)),
        ("webhook-signature", amqp_string(&format!("v1,AAAA {signature}"))),
    ]);
    (body, BasicProperties::default().with_headers(headers))
}
