//! Holds the messages that a broker has delivered, until the driver receives them. It verifies their
//! signatures, and fills in the content of references.

use tokio::time::{Instant, sleep_until};

use super::{reference, rules::QueueRules};
use crate::{
    formats::signature,
    ledger::ArchiveReason,
    model::{NotificationId, TraceParent},
    sources::{
        budget::{MAX_BATCH_BYTES, Reservation},
        context::SourceContext,
        message::{SourceMessage, SourceRejection},
        outbox::table::{FoundRows, Outbox},
        source::{Delivery, Processed, ReceiveError},
    },
};

pub struct QueueHandle<A> {
    /// What the protocol needs to acknowledge the message.
    pub ack: A,
    /// The ID in a message that holds only an ID. It is cleared once the outbox row is found.
    reference: Option<NotificationId>,
    /// The position of the outbox row that gave the content, if that content is sensitive.
    sensitive_row: Option<i64>,
    /// How often the outbox had no row with that ID.
    misses: usize,
    /// When the message may next go to intake.
    due: Instant,
}

pub struct Inbox<'a, A> {
    rules: &'a QueueRules,
    context: &'a dyn SourceContext,
    outbox: Option<Outbox>,
    /// New deliveries, and references that wait for their outbox row.
    held: Vec<Delivery<QueueHandle<A>>>,
}

impl<'a, A> Inbox<'a, A> {
    pub fn new(rules: &'a QueueRules, context: &'a dyn SourceContext) -> Self {
        Self { rules, context, outbox: rules.outbox.as_ref().map(Outbox::at), held: Vec::new() }
    }

    /// `header` gives the value of one of the message's headers or properties.
    pub fn add(
        &mut self,
        mut message: SourceMessage,
        header: impl Fn(&str) -> Option<String>,
        ack: A,
        reservation: Reservation,
    ) {
        message.claimed_tenant = header("tenant");
        message.trace_parent = header(TraceParent::NAME);
        // The name of a JMS property cannot hold a hyphen.
        message.signature =
            signature::HEADERS.map(|name| header(name).or_else(|| header(&name.replace('-', "_"))));
        let mut handle = QueueHandle {
            ack,
            reference: None,
            sensitive_row: None,
            misses: 0,
            due: Instant::now(),
        };
        let is_readable =
            message.rejection.as_ref().is_none_or(|why| why.reason != ArchiveReason::Unparsable);
        match self.rules.verify(&message.signature, &message.body) {
            _ if !is_readable => {}
            // A message with a bad signature must not make us read the outbox.
            Err(text) => {
                message.rejection_unless_duplicate =
                    Some(SourceRejection::new(ArchiveReason::BadSignature, text))
            }
            Ok(()) if self.outbox.is_some() => {
                handle.reference = reference::referenced_id(&message.body)
            }
            Ok(()) => {}
        }
        self.held.push(Delivery { message, handle, reservation });
    }

    /// Returns once one of the messages that are held now is due.
    pub fn until_due(&self) -> impl Future<Output = ()> + use<A> {
        let first_due = self.held.iter().map(|held| held.handle.due).min();
        async move {
            match first_due {
                Some(due) if due > Instant::now() => sleep_until(due).await,
                Some(_) => {}
                None => std::future::pending().await,
            }
        }
    }

    pub fn clear(&mut self) {
        self.held.clear();
    }

    /// The handles of the first deliveries that are due: as many as fit in a batch, and at least
    /// one.
    fn next_batch(&self, now: Instant) -> Vec<&QueueHandle<A>> {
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

    pub async fn receive(&mut self) -> Result<Vec<Delivery<QueueHandle<A>>>, ReceiveError> {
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
                && let Some(row) =
                    reference::resolve(message, id, &found.rows, self.context.tenant())
            {
                handle.reference = None;
                if self.context.may_be_sensitive(&message.body) && message.body == row.payload {
                    handle.sensitive_row = Some(row.position);
                }
                *reservation = self.context.budget().charge(message.body.len());
            }
        }
        Ok(batch)
    }

    /// Removes the sensitive payloads of these messages from the outbox. Call it before they are
    /// acknowledged, so that a failure brings them back.
    pub async fn remove_sensitive_payloads(
        &mut self,
        committed: &[Processed<QueueHandle<A>>],
    ) -> anyhow::Result<()> {
        let rows: Vec<_> =
            committed.iter().filter_map(|done| done.delivery.handle.sensitive_row).collect();
        match &mut self.outbox {
            Some(outbox) if !rows.is_empty() => outbox.mark(&rows, &rows).await,
            _ => Ok(()),
        }
    }

    /// A reference can arrive before the transaction that writes its outbox row has committed.
    pub fn should_retry(&self, handle: &QueueHandle<A>, reason: ArchiveReason) -> bool {
        reason == ArchiveReason::UnknownEvent && handle.misses < self.rules.retry_delays.len()
    }

    pub fn defer(&mut self, deferred: Vec<Processed<QueueHandle<A>>>) {
        for Processed { mut delivery, .. } in deferred {
            let handle = &mut delivery.handle;
            let delay = self.rules.retry_delays.get(handle.misses).copied().unwrap_or_default();
            handle.misses += 1;
            handle.due = Instant::now() + delay;
            self.held.push(delivery);
        }
    }
}
