//! The `Source` that pulls from a topic's queues. RocketMQ acknowledges by offset, so a queue's
//! committed offset is that of its first message that is not in the ledger yet.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Context as _;
use futures_util::FutureExt;
use tokio::time::{Instant, timeout};

use super::{
    config::RocketMqConfig,
    group::{Queue, own_queues},
    remoting::{Connections, Request},
    stored_message::{StoredMessage, decode_all},
};
use crate::{
    ledger::ArchiveReason,
    model::SourceReceipt,
    sources::{
        budget::MAX_BATCH_BYTES,
        context::SourceContext,
        message::{SourceMessage, SourceRejection},
        queue::{Inbox, QueueHandle},
        source::{Connected, Delivery, Processed, ReceiveError, Source},
    },
};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A queue is not pulled from while this many of its messages wait for their outbox rows.
const MAX_UNACKNOWLEDGED: usize = 500;
/// The pull carries its own subscription.
const HAS_SUBSCRIPTION: u32 = 4;
/// The codes of an answer that has no message, and gives the next offset.
const NOTHING_PULLED: [i32; 3] = [19, 20, 21];
const NO_OFFSET_YET: i32 = 22;

pub struct RocketMqSource<'a> {
    config: &'a RocketMqConfig,
    context: &'a dyn SourceContext,
    client_id: String,
    connections: Connections,
    progress: BTreeMap<Queue, Progress>,
    next_heartbeat: Instant,
    inbox: Inbox<'a, (Queue, i64)>,
}

struct Progress {
    next_to_pull: i64,
    unacknowledged: BTreeSet<i64>,
}

impl<'a> RocketMqSource<'a> {
    pub fn new(config: &'a RocketMqConfig, context: &'a dyn SourceContext) -> Self {
        Self {
            config,
            context,
            client_id: format!("didsend@{}", uuid::Uuid::new_v4()),
            connections: Connections::default(),
            progress: BTreeMap::new(),
            next_heartbeat: Instant::now(),
            inbox: Inbox::new(&config.rules, context),
        }
    }

    fn fields(&self, queue: &Queue, more: &[(&'static str, i64)]) -> Vec<(&'static str, String)> {
        let common = [
            ("consumerGroup", self.config.group.clone()),
            ("topic", self.config.topic.clone()),
            ("queueId", queue.id.to_string()),
        ];
        common
            .into_iter()
            .chain(more.iter().map(|(name, value)| (*name, value.to_string())))
            .collect()
    }

    /// A group that has no offset yet starts at the oldest message.
    async fn rebalance(&mut self) -> anyhow::Result<()> {
        let own = own_queues(&mut self.connections, self.config, &self.client_id).await?;
        self.progress.retain(|queue, _| own.contains(queue));
        for queue in own {
            if !self.progress.contains_key(&queue) {
                let fields = self.fields(&queue, &[]);
                let answer = self
                    .connections
                    .call(&queue.broker, Request::QueryOffset, &fields, &[])
                    .await?;
                let next_to_pull = if answer.code == NO_OFFSET_YET {
                    0
                } else {
                    answer.require_success()?.number("offset")?
                };
                self.progress
                    .insert(queue, Progress { next_to_pull, unacknowledged: BTreeSet::new() });
            }
        }
        self.next_heartbeat = Instant::now() + HEARTBEAT_INTERVAL;
        Ok(())
    }

    /// Pulls one batch from the queue, and returns its size in bytes.
    async fn pull(&mut self, queue: &Queue, mut offset: i64) -> anyhow::Result<usize> {
        let mut fields = self.fields(
            queue,
            &[
                ("queueOffset", offset),
                ("maxMsgNums", 32),
                ("sysFlag", HAS_SUBSCRIPTION.into()),
                ("commitOffset", 0),
                ("suspendTimeoutMillis", 0),
                ("subVersion", 0),
            ],
        );
        fields.extend([("subscription", "*".into()), ("expressionType", "TAG".into())]);
        let mut answer = self.connections.call(&queue.broker, Request::Pull, &fields, &[]).await?;
        if !NOTHING_PULLED.contains(&answer.code) {
            answer = answer.require_success()?;
        }
        let mut pulled = Vec::new();
        let mut bytes = 0;
        offset = answer.number("nextBeginOffset")?;
        for message in
            decode_all(&answer.body).context("the broker's messages cannot be decoded")?
        {
            // Compressed messages can grow a thousandfold, so the rest is left for the next pull.
            if bytes >= MAX_BATCH_BYTES {
                offset = message.offset;
                break;
            }
            pulled.push(message.offset);
            bytes += self.hold(queue, &message);
        }
        if let Some(progress) = self.progress.get_mut(queue) {
            progress.next_to_pull = offset;
            progress.unacknowledged.extend(pulled);
        }
        Ok(bytes)
    }

    fn hold(&mut self, queue: &Queue, stored: &StoredMessage) -> usize {
        let header = |name: &str| stored.properties.get(name).cloned();
        let receipt = SourceReceipt {
            source: self.context.name().clone(),
            message_id: header("UNIQ_KEY"),
            redelivered: stored.retries > 0,
            delivery_count: None,
            received_at: self.context.now(),
        };
        let message = match stored.plain_body() {
            Some(body) => SourceMessage::new(body, receipt),
            None => {
                let text = "it cannot be decompressed; use zlib, and at most 14 MiB";
                SourceMessage {
                    rejection: Some(SourceRejection::new(ArchiveReason::Unparsable, text)),
                    ..SourceMessage::new(stored.body.into(), receipt)
                }
            }
        };
        let bytes = message.body.len();
        self.inbox.add(
            message,
            header,
            (queue.clone(), stored.offset),
            self.context.budget().charge(bytes),
        );
        bytes
    }

    async fn commit_offset(&mut self, queue: &Queue) -> anyhow::Result<()> {
        let Some(progress) = self.progress.get(queue) else { return Ok(()) };
        let offset = *progress.unacknowledged.first().unwrap_or(&progress.next_to_pull);
        let fields = self.fields(queue, &[("commitOffset", offset)]);
        self.connections
            .call(&queue.broker, Request::CommitOffset, &fields, &[])
            .await?
            .require_success()
            .map(drop)
    }
}

impl Source for RocketMqSource<'_> {
    type Handle = QueueHandle<(Queue, i64)>;

    async fn connect(&mut self) -> anyhow::Result<Connected> {
        self.rebalance().await.map(|()| Connected::Now)
    }

    async fn wait_for_messages(&mut self) -> anyhow::Result<()> {
        loop {
            if Instant::now() >= self.next_heartbeat {
                self.rebalance().await?;
            }
            let has_room = self
                .progress
                .iter()
                .filter(|(_, progress)| progress.unacknowledged.len() < MAX_UNACKNOWLEDGED);
            let mut queues: Vec<_> =
                has_room.map(|(queue, progress)| (queue.clone(), progress.next_to_pull)).collect();
            // A batch may be full before the last queue is reached, so no queue is always last.
            fastrand::shuffle(&mut queues);
            let mut room = self.context.budget().reserve_batch(MAX_BATCH_BYTES).bytes();
            if self.inbox.until_due().now_or_never().is_none() {
                for (queue, offset) in queues {
                    if room > 0 {
                        room = room.saturating_sub(self.pull(&queue, offset).await?);
                    }
                }
            }
            if timeout(POLL_INTERVAL, self.inbox.until_due()).await.is_ok() {
                return Ok(());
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
        let mut by_queue: BTreeMap<&Queue, Vec<usize>> = BTreeMap::new();
        for (index, processed) in committed.iter().enumerate() {
            let (queue, offset) = &processed.delivery.handle.ack;
            by_queue.entry(queue).or_default().push(index);
            if let Some(progress) = self.progress.get_mut(queue) {
                progress.unacknowledged.remove(offset);
            }
        }
        let mut unsent = Vec::new();
        for (queue, mut indexes) in by_queue {
            if self.commit_offset(queue).await.is_err() {
                unsent.append(&mut indexes);
            }
        }
        Ok(unsent)
    }

    async fn disconnect(&mut self) {
        self.inbox.clear();
        self.progress.clear();
        self.connections = Connections::default();
    }
}
