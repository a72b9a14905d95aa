//! Reaching RabbitMQ. lapin's own recovery stays off: each user of this reconnects by itself.

mod screen;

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
    types::{AMQPValue, FieldTable, ShortString},
    uri::AMQPUri,
};
use serde::Deserialize;

pub use self::screen::UNREADABLE;

/// A connection that carries nothing for twice this long is given up.
const HEARTBEAT_SECONDS: u16 = 10;
const PATIENCE: Duration = Duration::from_secs(15);
const PERSISTENT: u8 = 2;

#[derive(Clone)]
pub struct Broker {
    pub uri: AMQPUri,
    /// PEM certificates to trust, beside the system's.
    pub authorities: Option<String>,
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
pub struct Link {
    connection: Connection,
    pub channel: Channel,
}

pub struct Outgoing {
    pub routing_key: String,
    pub message_id: String,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Published {
    /// A queue has it.
    Confirmed,
    Unroutable,
    Refused,
}

impl Broker {
    /// `purpose` names the connection to the broker's operators.
    pub async fn connect(&self, purpose: &str) -> anyhow::Result<Link> {
        let mut uri = self.uri.clone();
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        let address = format!("{}:{}", uri.authority.host, uri.authority.port);
        let name = format!("didsend {purpose}");
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let tls = OwnedTLSConfig { identity: None, cert_chain: self.authorities.clone() };
        let link = patiently(async {
            let connection = screen::connect(uri, tls, properties).await?;
            Ok(Link { channel: connection.create_channel().await?, connection })
        });
        link.await.map_err(|error| {
            let is_untrusted = error.to_string().contains("UnknownIssuer");
            let fix = if is_untrusted { "; name its authority in `ca_file`" } else { "" };
            anyhow!("cannot connect to {address}: {error}{fix}")
        })
    }
}

impl Link {
    pub fn is_open(&self) -> bool {
        self.channel.status().connected()
    }

    /// Unlike a drop, it waits for the last acks to reach the broker.
    pub async fn close(self) {
        const REPLY_SUCCESS: u16 = 200;
        let close = self.connection.close(REPLY_SUCCESS, "done".into());
        drop(tokio::time::timeout(Duration::from_secs(2), close).await);
    }

    /// Whether `probe` found something. The broker closes the channel if not, so it gets a new one.
    async fn found<T>(&mut self, probe: lapin::Result<T>) -> lapin::Result<bool> {
        let not_found = AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND);
        match probe.as_ref().map_err(lapin::Error::kind) {
            Err(ErrorKind::ProtocolError(error)) if *error.kind() == not_found => {
                self.channel = self.connection.create_channel().await?;
                Ok(false)
            }
            _ => probe.map(|_| true),
        }
    }

    /// A queue that exists is left as it is, whatever its arguments.
    pub async fn ensure_queue(
        &mut self,
        queue: &ShortString,
        kind: QueueType,
    ) -> anyhow::Result<()> {
        patiently(async {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            let probe = self.channel.queue_declare(queue.clone(), passive, FieldTable::default());
            let probe = probe.await;
            if !self.found(probe).await? {
                let durable = QueueDeclareOptions { durable: true, ..Default::default() };
                let arguments = table([("x-queue-type", <&str>::from(kind).into())]);
                self.channel.queue_declare(queue.clone(), durable, arguments).await?;
            }
            Ok(())
        })
        .await
    }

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
        patiently(async {
            let probe = declare(&self.channel, exchange, true).await;
            if !self.found(probe).await? {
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
        let (key, options) = (ShortString::try_new(key)?, QueueBindOptions::default());
        let arguments = FieldTable::default();
        patiently(self.channel.queue_bind(queue.clone(), exchange.clone(), key, options, arguments))
            .await
    }

    pub async fn ask_for_confirms(&self) -> anyhow::Result<()> {
        patiently(self.channel.confirm_select(ConfirmSelectOptions::default())).await
    }

    /// Publishes persistently, and answers in order. After an error, any of them may have arrived.
    pub async fn publish(
        &self,
        exchange: &ShortString,
        messages: &[Outgoing],
    ) -> anyhow::Result<Vec<Published>> {
        let (mut confirms, mut failure) = (Vec::new(), None);
        for Outgoing { routing_key, message_id, headers, body } in messages {
            let mut properties = BasicProperties::default()
                .with_delivery_mode(PERSISTENT)
                .with_content_type("application/json".into())
                .with_headers(table(headers.iter().cloned()));
            // It is only for display, so one that is too long can be left out.
            if let Ok(message_id) = ShortString::try_new(message_id.as_str()) {
                properties = properties.with_message_id(message_id);
            }
            let (exchange, key) = (exchange.clone(), ShortString::try_new(routing_key.as_str())?);
            let options = BasicPublishOptions { mandatory: true, ..Default::default() };
            let publish = self.channel.basic_publish(exchange, key, options, body, properties);
            match patiently(publish).await {
                Ok(confirm) => confirms.push(confirm),
                Err(error) => {
                    // If the broker closed the channel, an earlier confirm has its reason.
                    failure = Some(error);
                    break;
                }
            }
        }
        let (mut published, mut returned) = (Vec::new(), Vec::new());
        for confirm in confirms {
            let confirmation = patiently(confirm).await?;
            published.push(match confirmation {
                Confirmation::Ack(_) => Published::Confirmed,
                Confirmation::Nack(_) | Confirmation::NotRequested => Published::Refused,
            });
            returned.extend(confirmation.take_message().map(|it| it.delivery));
        }
        failure.map_or(Ok(()), Err)?;
        // A return carries no number, and lapin may hang it on another message's confirm.
        for (outcome, message) in published.iter_mut().zip(messages) {
            let is_it = |it: &lapin::message::Delivery| {
                it.routing_key.as_str() == message.routing_key && it.data == message.body
            };
            if returned.iter().any(is_it) {
                *outcome = Published::Unroutable;
            }
        }
        Ok(published)
    }
}

/// The broker's `max_message_size`, if exceeding it is what closed the channel.
pub fn size_limit(error: &anyhow::Error) -> Option<usize> {
    error.to_string().rsplit_once("max size ")?.1.parse().ok()
}

/// A header's value as text, if it is text, a flag or a whole number.
pub fn header(properties: &BasicProperties, name: &str) -> Option<String> {
    Some(match properties.headers().as_ref()?.inner().get(name)? {
        AMQPValue::LongString(text) => String::from_utf8_lossy(text.as_bytes()).into(),
        AMQPValue::ByteArray(bytes) => String::from_utf8_lossy(bytes.as_slice()).into(),
        AMQPValue::Boolean(flag) => flag.to_string(),
        AMQPValue::ShortString(text) => text.to_string(),
        AMQPValue::ShortShortInt(number) => number.to_string(),
        AMQPValue::ShortShortUInt(number) => number.to_string(),
        AMQPValue::ShortInt(number) => number.to_string(),
        AMQPValue::ShortUInt(number) => number.to_string(),
        AMQPValue::LongInt(number) => number.to_string(),
        AMQPValue::LongUInt(number) => number.to_string(),
        AMQPValue::LongLongInt(number) => number.to_string(),
        AMQPValue::Timestamp(number) => number.to_string(),
        _ => return None,
    })
}

fn table(entries: impl IntoIterator<Item = (&'static str, String)>) -> FieldTable {
    let mut table = FieldTable::default();
    for (name, value) in entries {
        table.insert(name.into(), AMQPValue::LongString(value.into()));
    }
    table
}

pub async fn patiently<T>(request: impl Future<Output = lapin::Result<T>>) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(PATIENCE, request).await;
    // lapin's errors repeat their causes, so only the outermost is kept.
    answer.map_err(|_| anyhow!("no answer in {PATIENCE:?}"))?.map_err(|error| anyhow!("{error}"))
}
