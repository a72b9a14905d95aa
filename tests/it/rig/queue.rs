//! A RabbitMQ queue, as a producer or another consumer sees it.

use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties,
    message::Delivery,
    options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use serde_json::Value;

use super::{Kind, Server, servers::unique, until};

pub struct Queue {
    pub url: String,
    pub name: String,
}

impl Queue {
    /// It is not declared yet.
    pub fn on(server: &Server) -> Self {
        Self { url: server.url(), name: unique("queue") }
    }

    pub fn new() -> Self {
        Self::on(&Server::shared(Kind::RabbitMq))
    }

    /// The config of a source named `orders` that consumes it.
    pub fn source(&self) -> String {
        format!("[sources.orders]\nkind = 'amqp'\nurl = '{}'\nqueue = '{}'\n", self.url, self.name)
    }

    /// On a new connection, which outlasts no restart of the broker.
    pub async fn channel(&self) -> Channel {
        let connection = Connection::connect(&self.url, ConnectionProperties::default()).await;
        connection.unwrap().create_channel().await.unwrap()
    }

    pub async fn declare(&self, arguments: &[(&str, AMQPValue)]) {
        let (durable, channel) =
            (QueueDeclareOptions { durable: true, ..Default::default() }, self.channel().await);
        channel.queue_declare(self.name.as_str().into(), durable, table(arguments)).await.unwrap();
    }

    /// RabbitMQ 3.10 confirms a declaration before its commit is on disk, and a crash just then
    /// loses the queue with its messages. A second declaration flushes the first.
    pub async fn declare_for_a_crash(&self) {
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

    /// Returns once the queue has them all.
    pub async fn publish_raw(
        &self,
        messages: impl IntoIterator<Item = (Vec<u8>, BasicProperties)>,
    ) {
        let (channel, mut confirms) = (self.channel().await, Vec::new());
        channel.confirm_select(Default::default()).await.unwrap();
        for (body, properties) in messages {
            let (key, properties) = (self.name.as_str().into(), properties.with_delivery_mode(2));
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            confirms.push(channel.basic_publish("".into(), key, options, &body, properties).await);
        }
        for confirm in confirms {
            assert_eq!(confirm.unwrap().await.unwrap(), Confirmation::Ack(None));
        }
    }

    /// How many messages it holds, once it has no consumer. That counts the ones never acked.
    pub async fn left(&self) -> u32 {
        let channel = self.channel().await;
        until("the queue has no consumer", async || {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let queue = channel.queue_declare(self.name.as_str().into(), passive, table(&[])).await;
            queue.ok().filter(|it| it.consumer_count() == 0).map(|it| it.message_count())
        })
        .await
    }

    /// Waits for the queue to exist, and to have a message.
    pub async fn take(&self) -> Delivery {
        until("the queue has a message", async || {
            let (name, options) = (self.name.as_str().into(), BasicGetOptions { no_ack: true });
            Some(self.channel().await.basic_get(name, options).await.ok()??.delivery)
        })
        .await
    }
}

pub fn text(text: &str) -> AMQPValue {
    AMQPValue::LongString(text.into())
}

pub fn table(entries: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert((*name).into(), value.clone());
    }
    table
}
