//! Fills a RabbitMQ queue for a gateway to consume.

use anyhow::{Result, ensure};
use lapin::{BasicProperties, Connection, options::QueueDeclareOptions};

use crate::server_url;

/// Publishes the bodies as persistent messages, to a new durable queue. Returns the config of a
/// source that consumes it.
pub async fn fill(bodies: impl Iterator<Item = String>) -> Result<String> {
    let url = server_url("rabbitmq")?;
    let queue = &format!("bench-{}", fastrand::u64(..))[..];
    let connection = Connection::connect(&url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    let mut confirms = Vec::new();
    let durable = QueueDeclareOptions { durable: true, ..Default::default() };
    channel.queue_declare(queue.into(), durable, Default::default()).await?;
    channel.confirm_select(Default::default()).await?;
    for body in bodies {
        let options = Default::default();
        let kept = BasicProperties::default().with_delivery_mode(2);
        let publish =
            channel.basic_publish("".into(), queue.into(), options, body.as_bytes(), kept);
        confirms.push(publish.await?);
    }
    for confirm in confirms {
        ensure!(confirm.await?.is_ack(), "the broker refused a message");
    }
    Ok(format!("[sources.orders]\nkind = 'amqp'\nurl = '{url}'\nqueue = '{queue}'"))
}
