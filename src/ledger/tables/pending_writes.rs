//! Stores what a write batch has changed, with one statement for each table.

use std::{collections::BTreeMap, sync::Arc};

use super::orders::OrderId;
use crate::{
    ledger::{
        audit_entry::AuditEntry,
        error::{LedgerError, Result},
        requests::Routing,
        rows::{json, mutable_columns},
        store::{RowSet, Sql, Transaction, row},
    },
    model::{
        HistoryEntry, IdentityFingerprint, Notification, NotificationId, Record, Seq, State,
        SubscriberEvent, SubscriberName, Tenant, VendorName, Watermarks, canonical_address,
    },
};

const UPDATE: &str = "UPDATE notifications AS n @changes";

const STORE_REQUESTS: &str = "INSERT INTO requests (@columns) @values
    ON CONFLICT (seq, terms) DO UPDATE SET request = excluded.request";

/// `WHERE true` tells SQLite's parser that `ON CONFLICT` is not a join condition.
const ADD_TO_COUNTS: &str = "
    INSERT INTO counts (@columns, shard) SELECT @columns, @shard FROM @set WHERE true
    ON CONFLICT (tenant, vendor, state, shard) DO UPDATE SET total = counts.total + excluded.total";

/// Everything that a transaction writes at its end.
#[derive(Default)]
pub struct PendingWrites<'a> {
    pub inserted: Vec<NewNotification<'a>>,
    pub updated: Vec<Arc<Record>>,
    pub history: Vec<(Seq, HistoryEntry)>,
    /// Each vendor reply, with the position of its entry in the history.
    pub replies: Vec<(Seq, u32, &'a str)>,
    /// Each rendered request, as JSON.
    pub requests: Vec<(Seq, IdentityFingerprint, String)>,
    pub watermarks: BTreeMap<OrderId, Watermarks>,
    /// The notifications whose personal data is to be erased.
    pub erased: Vec<Seq>,
    /// The number of each archive entry that was redriven, and the ID of the new notification.
    pub redriven: Vec<(i64, &'a NotificationId)>,
    pub audit_entries: Vec<&'a AuditEntry>,
    pub events: Vec<(&'a SubscriberName, SubscriberEvent)>,
    /// How much to add to each total.
    pub counts: BTreeMap<(Tenant, VendorName, State), i64>,
    /// Whether to write something even if nothing has changed, to test that writes work.
    pub checks_writable: bool,
}

pub struct NewNotification<'a> {
    pub record: Arc<Record>,
    pub notification: &'a Notification,
    pub routing: &'a Routing,
}

impl PendingWrites<'_> {
    /// Adds `change` to the total for the record's tenant, vendor and state.
    pub fn add_to_count(&mut self, record: &Record, change: i64) {
        let key = (record.tenant.clone(), record.vendor.clone(), record.state());
        *self.counts.entry(key).or_default() += change;
    }
}

impl Transaction<'_> {
    pub async fn write_all(&mut self, writes: &PendingWrites<'_>) -> Result<()> {
        self.insert_new(&writes.inserted).await?;
        let updated = writes.updated.iter().map(|record| mutable_columns(record));
        self.execute_for_rows(updated.collect(), UPDATE).await?;
        let history =
            writes.history.iter().map(|(seq, HistoryEntry { position, at, reason, event })| {
                let reason = <&str>::from(reason);
                row! { seq: *seq, position: *position, at: *at, reason: reason, event: json(event) }
            });
        self.insert("history", history.collect()).await?;
        let replies = writes.replies.iter();
        let replies = replies.map(|&(seq, at, body)| row! { seq: seq, position: at, body: body });
        self.insert("replies", replies.collect()).await?;
        let requests = writes.requests.iter().map(|(seq, fingerprint, request)| {
            row! { seq: *seq, terms: *fingerprint, request: request }
        });
        self.execute_for_rows(requests.collect(), STORE_REQUESTS).await?;
        self.erase_notifications(&writes.erased).await?;
        self.store_watermarks(&writes.watermarks).await?;
        self.mark_redriven(&writes.redriven).await?;
        self.append_audit_entries(writes.audit_entries.iter().copied()).await?;
        self.queue_events(&writes.events).await?;
        let counts = writes.counts.iter().filter(|(_, change)| **change != 0);
        let counts = counts.map(|((tenant, vendor, state), change)| {
            row! { tenant: tenant, vendor: vendor, state: <&str>::from(state), total: *change }
        });
        self.execute_for_rows(counts.collect(), ADD_TO_COUNTS).await?;
        if writes.checks_writable {
            // The value always differs, because SQLite skips a write that changes nothing.
            self.execute(Sql::new("UPDATE ledger SET probes = probes + 1")).await?;
        }
        Ok(())
    }

    async fn insert_new(&mut self, inserted: &[NewNotification<'_>]) -> Result<()> {
        self.take_ids(inserted).await?;
        let notifications =
            inserted.iter().map(|NewNotification { record, notification, .. }| {
                let fixed_columns = row! {
                    tenant: &record.tenant,
                    id: &record.id,
                    idempotency_key: record.key.to_string(),
                    route: record.route.as_ref(),
                    size: notification.size,
                    created_at: record.created_at,
                    send_at: record.send_at,
                    expires_at: record.expires_at,
                    priority: <&str>::from(record.priority),
                    purpose: json(&record.ordering_key),
                    order_id: record.ordering_key.order.as_ref().map(|order| &order.id),
                    order_rank: record.rank(),
                    effect: record.ordering_key.effect.as_ref(),
                };
                fixed_columns.into_iter().chain(mutable_columns(record))
            });
        self.insert("notifications", notifications.collect()).await?;
        let contents = inserted.iter().map(|NewNotification { record, notification, .. }| {
            row! {
                seq: record.seq,
                recipient: &notification.message.to,
                address: canonical_address(&notification.message.to),
                labels: json(&notification.labels),
                message: json(&notification.message),
            }
        });
        self.insert("contents", contents.collect()).await?;
        self.insert("labels", label_rows(inserted)).await
    }

    /// Fails with [`LedgerError::Contended`] if another gateway has just taken one of the IDs.
    async fn take_ids(&mut self, inserted: &[NewNotification<'_>]) -> Result<()> {
        let mut in_lock_order: Vec<_> = inserted.iter().collect();
        in_lock_order.sort_by_key(|new| (&new.record.tenant, &new.record.id));
        let names = in_lock_order.into_iter().map(|NewNotification { record, routing, .. }| {
            row! {
                seq: record.seq,
                tenant: &record.tenant,
                id: &record.id,
                idempotency_key: record.key.to_string(),
                payload_hash: &routing.hash.0,
                defaults: json(&routing.defaults),
            }
        });
        let take = "INSERT INTO names (@columns) @values ON CONFLICT (tenant, id) DO NOTHING";
        let taken = self.execute_for_rows(names.collect(), take).await?;
        if taken < inserted.len() as u64 { Err(LedgerError::Contended) } else { Ok(()) }
    }
}

fn label_rows<'a>(inserted: &[NewNotification<'a>]) -> RowSet<'a> {
    let rows = inserted.iter().flat_map(|NewNotification { record, notification, .. }| {
        let labels = notification.labels.iter();
        labels.map(|(name, value)| row! { name: name, value: value, seq: record.seq })
    });
    rows.collect()
}
