//! The `Source` that consumes a queue by STOMP.

use anyhow::Context as _;

use super::{
    config::StompConfig,
    connection::Connection,
    frame::{Frame, encode},
};
use crate::{
    ledger::ArchiveReason,
    model::SourceReceipt,
    sources::{
        context::SourceContext,
        message::{SourceMessage, SourceRejection},
        queue::{Inbox, QueueHandle},
        source::{Connected, Delivery, Processed, ReceiveError, Source},
    },
};

pub struct StompSource<'a> {
    config: &'a StompConfig,
    context: &'a dyn SourceContext,
    connection: Option<Connection>,
    /// Each message is held with the frame that acknowledges it.
    inbox: Inbox<'a, String>,
}

impl<'a> StompSource<'a> {
    pub fn new(config: &'a StompConfig, context: &'a dyn SourceContext) -> Self {
        Self { config, context, connection: None, inbox: Inbox::new(&config.rules, context) }
    }

    fn connection(&mut self) -> anyhow::Result<&mut Connection> {
        self.connection.as_mut().context("it is not connected")
    }

    fn hold(&mut self, Frame { headers, body, reservation, .. }: Frame) -> anyhow::Result<()> {
        let header = |name: &str| headers.get(name).cloned();
        let receipt = SourceReceipt {
            source: self.context.name().clone(),
            message_id: header("message-id"),
            redelivered: header("redelivered").is_some_and(|flag| flag == "true"),
            delivery_count: None,
            received_at: self.context.now(),
        };
        let id = header("ack").context("the broker sent a message with no `ack` header")?;
        let mut message = SourceMessage::new(body, receipt);
        // STOMP cannot carry a MapMessage or an ObjectMessage, so the archive cannot keep one. After a
        // NACK, ActiveMQ Classic keeps it in its dead-letter queue.
        let command = if message.body.is_empty() { "NACK" } else { "ACK" };
        if message.body.is_empty() {
            let text = "it has no body that STOMP can carry; send the JSON as a TextMessage or a BytesMessage";
            message.rejection = Some(SourceRejection::new(ArchiveReason::Unparsable, text));
        }
        self.inbox.add(message, header, encode(command, &[("id", &id)]), reservation);
        Ok(())
    }
}

impl Source for StompSource<'_> {
    type Handle = QueueHandle<String>;

    async fn connect(&mut self) -> anyhow::Result<Connected> {
        let mut failures = Vec::new();
        for broker in &self.config.brokers {
            match Connection::open(broker, self.config, self.context.budget()).await {
                Ok(connection) => {
                    self.connection = Some(connection);
                    return Ok(Connected::Now);
                }
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        anyhow::bail!(failures.join("; "))
    }

    /// Waits until a message arrives or a held one is due, and then holds all that have arrived.
    async fn wait_for_messages(&mut self) -> anyhow::Result<()> {
        let due = self.inbox.until_due();
        let frames = &mut self.connection()?.frames;
        let mut next = tokio::select! {
            biased;
            next = frames.recv() => Some(next.context("the connection is lost")?),
            () = due => None,
        };
        while let Some(frame) = next.transpose()? {
            if frame.command == "MESSAGE" {
                self.hold(frame)?;
            }
            next = self.connection()?.frames.try_recv().ok();
        }
        Ok(())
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
        let frames: String =
            committed.iter().map(|processed| processed.delivery.handle.ack.as_str()).collect();
        if self.connection()?.write(&frames).await.is_ok() {
            return Ok(Vec::new());
        }
        // Part of a frame may have been written, so the connection cannot be used again.
        self.connection = None;
        Ok((0..committed.len()).collect())
    }

    async fn disconnect(&mut self) {
        self.inbox.clear();
        if let Some(connection) = self.connection.take() {
            connection.close().await;
        }
    }
}
