//! A connection to RabbitMQ: declaring queues and exchanges, and publishing with confirms.

use std::time::Duration;

use anyhow::anyhow;
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ErrorKind,
    ExchangeKind,
    options::{
        BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueBindOptions,
        QueueDeclareOptions,
    },
    protocol::{AMQPErrorKind, AMQPSoftError},
    tcp::OwnedTLSConfig,
    types::{FieldTable, ShortString},
    uri::AMQPUri,
};
use serde::Deserialize;
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::{flow_control::Reserver, frame_sanitizer, headers::field_table, timeout::with_timeout};
use crate::sources::budget::{BudgetShare, Reservation};

/// A connection that is silent for twice this long is treated as lost.
const HEARTBEAT_SECONDS: u16 = 10;
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);
/// The AMQP delivery mode of a message that survives a restart of the broker.
const PERSISTENT: u8 = 2;

/// Where a broker is, and how to log in to it.
#[derive(Clone)]
pub struct Broker {
    pub uri: AMQPUri,
    /// PEM certificates to trust, beside the system's.
    pub ca_certificates: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QueueType {
    #[default]
    Classic,
    Quorum,
}

/// A connection and one channel. Dropping it closes both.
pub struct BrokerConnection {
    connection: Connection,
    pub channel: Channel,
}

pub struct OutgoingMessage {
    pub routing_key: String,
    pub message_id: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PublishOutcome {
    /// The message is in a queue.
    Confirmed,
    /// No queue is bound to the message's routing key.
    Unroutable,
    /// The broker answered with a nack, as it does when a queue is full.
    Refused,
}

impl Broker {
    /// `purpose` goes into the connection's name, which the broker's operators see.
    pub async fn connect(&self, purpose: &str) -> anyhow::Result<BrokerConnection> {
        self.open(purpose, None).await
    }

    /// Connects for one consumer, whose deliveries wait for room in `budget`. The receiver gets
    /// each delivery's reservation before the consumer gets the delivery. Drop the receiver before
    /// you close the connection.
    pub async fn connect_consumer(
        &self,
        purpose: &str,
        budget: &BudgetShare,
    ) -> anyhow::Result<(BrokerConnection, UnboundedReceiver<Reservation>)> {
        let (consumer, reservations) = mpsc::unbounded_channel();
        let reserver = Reserver { budget: budget.clone(), consumer };
        Ok((self.open(purpose, Some(reserver)).await?, reservations))
    }

    async fn open(
        &self,
        purpose: &str,
        reserver: Option<Reserver>,
    ) -> anyhow::Result<BrokerConnection> {
        let mut uri = self.uri.clone();
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let address = format!("{}:{}", uri.authority.host, uri.authority.port);
        let name = format!("didsend {purpose}");
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.ca_certificates.clone() };
        let connecting = with_timeout(async {
            let connection = frame_sanitizer::connect(uri, tls, properties, reserver).await?;
            Ok(BrokerConnection { channel: connection.create_channel().await?, connection })
        });
        connecting.await.map_err(|error| {
            let is_untrusted = error.to_string().contains("UnknownIssuer");
            let fix = if is_untrusted { "; name its authority in `ca_file`" } else { "" };
            anyhow!("cannot connect to {address}: {error}{fix}")
        })
    }
}

impl BrokerConnection {
    pub fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    /// Waits for the last acks to reach the broker, which dropping the connection does not.
    pub async fn close(self) {
        const REPLY_SUCCESS: u16 = 200;
        let close = self.connection.close(REPLY_SUCCESS, "done".into());
        drop(tokio::time::timeout(CLOSE_TIMEOUT, close).await);
    }

    /// Reads the reply to a passive declare. If the queue or exchange does not exist, the broker
    /// has closed the channel, so this opens a new one.
    async fn exists<T>(&mut self, reply: lapin::Result<T>) -> lapin::Result<bool> {
        let not_found = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
        match reply.as_ref().map_err(lapin::Error::kind) {
            Err(ErrorKind::ProtocolError(error)) if *error.kind() == not_found => {
                self.channel = self.connection.create_channel().await?;
                Ok(false)
            }
            _ => reply.map(|_| true),
        }
    }

    /// Declares a durable queue if it is missing. An existing queue is left as it is, whatever its
    /// arguments.
    pub async fn ensure_queue(
        &mut self,
        queue: &ShortString,
        queue_type: QueueType,
    ) -> anyhow::Result<()> {
        with_timeout(async {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let reply =
                self.channel.queue_declare(queue.clone(), passive, FieldTable::default()).await;
            if !self.exists(reply).await? {
                let durable = QueueDeclareOptions { durable: true, ..Default::default() };
                let arguments = field_table([("x-queue-type", <&str>::from(queue_type).into())]);
                self.channel.queue_declare(queue.clone(), durable, arguments).await?;
            }
            Ok(())
        })
        .await
    }

    /// Declares a durable topic exchange if it is missing.
    pub async fn ensure_exchange(&mut self, exchange: &ShortString) -> anyhow::Result<()> {
        async fn declare(
            channel: &Channel,
            name: &ShortString,
            passive: bool,
        ) -> lapin::Result<()> {
            let options = ExchangeDeclareOptions { passive, durable: true, ..Default::default() };
            let arguments = FieldTable::default();
            channel.exchange_declare(name.clone(), ExchangeKind::Topic, options, arguments).await
        }
        with_timeout(async {
            let reply = declare(&self.channel, exchange, true).await;
            if !self.exists(reply).await? {
                declare(&self.channel, exchange, false).await?;
            }
            Ok(())
        })
        .await
    }

    pub async fn bind(
        &self,
        queue: &ShortString,
        exchange: &ShortString,
        key: &str,
    ) -> anyhow::Result<()> {
        let key = ShortString::try_new(key)?;
        let options = QueueBindOptions::default();
        let arguments = FieldTable::default();
        let bind =
            self.channel.queue_bind(queue.clone(), exchange.clone(), key, options, arguments);
        with_timeout(bind).await
    }

    /// Call this once before [`Self::publish`].
    pub async fn enable_confirms(&self) -> anyhow::Result<()> {
        with_timeout(self.channel.confirm_select(ConfirmSelectOptions::default())).await
    }

    /// Publishes the messages as persistent, and returns their outcomes in order. After an error,
    /// any of the messages may have reached the broker.
    pub async fn publish(
        &self,
        exchange: &ShortString,
        messages: &[OutgoingMessage],
    ) -> anyhow::Result<Vec<PublishOutcome>> {
        let mut confirms = Vec::new();
        let mut failure = None;
        for OutgoingMessage { routing_key, message_id, headers, body } in messages {
            let mut properties = BasicProperties::default()
                .with_delivery_mode(PERSISTENT)
                .with_content_type("application/json".into())
                .with_headers(field_table(headers.iter().cloned()));
            // The message ID is only for display, so it is left out if it is too long.
            if let Ok(message_id) = ShortString::try_new(message_id.as_str()) {
                properties = properties.with_message_id(message_id);
            }
            let key = ShortString::try_new(routing_key.as_str())?;
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            let publish =
                self.channel.basic_publish(exchange.clone(), key, options, body, properties);
            match with_timeout(publish).await {
                Ok(confirm) => confirms.push(confirm),
                Err(error) => {
                    // If the broker closed the channel, an earlier confirm fails with its reason,
                    // which is the better error. So the confirms are awaited first.
                    failure = Some(error);
                    break;
                }
            }
        }
        let mut outcomes = Vec::new();
        let mut returned = Vec::new();
        for confirm in confirms {
            let confirmation = with_timeout(confirm).await?;
            outcomes.push(match confirmation {
                Confirmation::Ack(_) => PublishOutcome::Confirmed,
                Confirmation::Nack(_) | Confirmation::NotRequested => PublishOutcome::Refused,
            });
            if let Some(message) = confirmation.take_message() {
                returned.push(message.delivery);
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        // A returned message has no sequence number, and lapin may attach it to another message's
        // confirm. So it is matched by its routing key and its body.
        for (outcome, message) in outcomes.iter_mut().zip(messages) {
            let was_returned = returned.iter().any(|delivery| {
                delivery.routing_key.as_str() == message.routing_key
                    && delivery.data == message.body
            });
            if was_returned {
                *outcome = PublishOutcome::Unroutable;
            }
        }
        Ok(outcomes)
    }
}

/// The broker's `max_message_size`, if the error is that a message exceeded it.
pub fn exceeded_size_limit(error: &anyhow::Error) -> Option<usize> {
    error.to_string().rsplit_once("max size ")?.1.parse().ok()
}
