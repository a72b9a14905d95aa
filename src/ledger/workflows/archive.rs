//! Archives the messages that cannot be accepted, and queues an event for each new entry.

use serde_json::json;

use crate::{
    ledger::{
        error::Result,
        handle::Ledger,
        store::WriterRole,
        tables::{
            archive::{ArchiveReason, ArchivedMessage, PoisonMessage, sha256_hex},
            bulk::split_by_size,
            events::event_rows,
        },
    },
    model::{SourceName, SubscriberEvent, Tenant, Topic},
};

impl Ledger {
    /// The same bytes from the same source and outbox row make one entry and one event, however
    /// often they arrive.
    pub async fn archive(
        &self,
        source: &SourceName,
        tenant: &Tenant,
        messages: &[PoisonMessage<'_>],
    ) -> Result<Vec<ArchivedMessage>> {
        let mut entries = Vec::new();
        for batch in split_by_size(messages, |message| message.raw.len() as u64) {
            entries.append(&mut self.archive_batch(source, tenant, batch).await?);
        }
        Ok(entries)
    }

    async fn archive_batch(
        &self,
        source: &SourceName,
        tenant: &Tenant,
        messages: Vec<&PoisonMessage<'_>>,
    ) -> Result<Vec<ArchivedMessage>> {
        let mut messages: Vec<_> =
            messages.into_iter().map(|message| (sha256_hex(message.raw), message)).collect();
        // Every gateway writes them in the same sequence, so that two cannot deadlock.
        messages.sort_by_cached_key(|(sha256, message)| (sha256.clone(), message.outbox_id));
        let (mut transaction, _) = self.begin_as(WriterRole::Intake, None).await?;
        transaction.mode().await?.ensure_writable()?;
        let mut entries = Vec::new();
        for (sha256, message) in messages {
            entries
                .extend(transaction.upsert_archive_entry(source, tenant, sha256, message).await?);
        }
        let context = self.context();
        let mut events = Vec::new();
        for entry in entries.iter().filter(|entry| entry.count == 1) {
            let event = archived_event(entry);
            for subscription in &context.subscriptions {
                if subscription.wants(Topic::Archived, tenant) {
                    events.push((&subscription.name, event.clone()));
                }
            }
        }
        transaction.insert("events", event_rows(&events)).await?;
        transaction.commit().await?;
        Ok(entries)
    }
}

/// An error text may quote the message, so the event has only the reason code.
fn archived_event(entry: &ArchivedMessage) -> SubscriberEvent {
    let ArchivedMessage { number, source, reason, tenant, sha256, size, metadata, .. } = entry;
    // The event goes to the source's tenant, who must not learn about another tenant's orders.
    let is_foreign = *reason == ArchiveReason::WrongTenant;
    let if_own = |text: &Option<String>| if is_foreign { None } else { text.clone() };
    let data = json!({
        "number": number, "source": source, "reason": reason, "tenant": tenant,
        "event_id": if_own(&metadata.event_id), "order": if_own(&metadata.order),
        "outbox_id": if_own(&entry.outbox_id), "sha256": sha256, "size": size,
    });
    SubscriberEvent {
        id: uuid::Uuid::new_v4(),
        topic: Topic::Archived,
        timestamp: entry.first_at,
        data,
    }
}
