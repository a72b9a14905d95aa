//! What a group writes, with one statement per table.

use std::collections::BTreeMap;

use super::{
    Deed, LedgerError, Result, Routing,
    batch::OrderName,
    rows::{changing, json},
    store::{Set, Sql, Transaction, row},
};
use crate::model::{
    Entry, Fingerprint, FixedRequest, Marks, Notice, Notification, NotificationId, Record, Seq,
    State, SubscriberName, Tenant, VendorName, canonical_address,
};

#[derive(Default)]
pub(super) struct Writes<'a> {
    pub inserted: Vec<(Record, &'a Notification, &'a Routing)>,
    pub updated: Vec<Record>,
    pub history: Vec<(Seq, Entry)>,
    /// By history position.
    pub replies: Vec<(Seq, u32, &'a str)>,
    pub requests: Vec<(Seq, Fingerprint, FixedRequest)>,
    pub marks: BTreeMap<OrderName, Marks>,
    /// The rows whose personal data goes.
    pub erased: Vec<Seq>,
    /// Archive entries, and what each was replayed as.
    pub mended: Vec<(i64, &'a NotificationId)>,
    pub deeds: Vec<&'a Deed>,
    pub events: Vec<(&'a SubscriberName, Notice)>,
    pub counts: BTreeMap<(Tenant, VendorName, State), i64>,
    pub probe: bool,
}

impl Writes<'_> {
    pub fn count(&mut self, record: &Record, change: i64) {
        let key = (record.tenant.clone(), record.vendor.clone(), record.state());
        *self.counts.entry(key).or_default() += change;
    }
}

impl Transaction<'_> {
    pub async fn store(&mut self, writes: &Writes<'_>) -> Result<()> {
        self.insert_new(&writes.inserted).await?;
        self.execute_over(writes.updated.iter().map(changing).collect(), UPDATE).await?;
        let history = writes.history.iter().map(|(seq, Entry { position, at, reason, event })| {
            let reason = <&str>::from(reason);
            row! { seq: *seq, position: *position, at: *at, reason: reason, event: json(event) }
        });
        self.insert("history", history.collect()).await?;
        let replies = writes.replies.iter();
        let replies = replies.map(|&(seq, at, body)| row! { seq: seq, position: at, body: body });
        self.insert("replies", replies.collect()).await?;
        let requests = writes.requests.iter().map(|(seq, terms, request)| {
            row! { seq: *seq, terms: *terms, request: json(request) }
        });
        self.insert("requests", requests.collect()).await?;
        self.erase_rows(&writes.erased).await?;
        self.store_marks(&writes.marks).await?;
        self.close_entries(&writes.mended).await?;
        self.log(writes.deeds.iter().copied()).await?;
        self.queue_events(&writes.events).await?;
        let counts = writes.counts.iter().filter(|(_, change)| **change != 0);
        let counts = counts.map(|((tenant, vendor, state), change)| {
            row! { tenant: tenant, vendor: vendor, state: <&str>::from(state), total: *change }
        });
        self.execute_over(counts.collect(), ADD_TO_COUNTS).await?;
        if writes.probe {
            // The value always differs, because SQLite skips a write that changes nothing.
            self.execute(Sql::new("UPDATE ledger SET probes = probes + 1")).await?;
        }
        Ok(())
    }

    async fn store_marks(&mut self, marks: &BTreeMap<OrderName, Marks>) -> Result<()> {
        let marks =
            marks.iter().map(|((tenant, id), it)| row! { tenant: tenant, id: id, marks: json(it) });
        let sql = "UPDATE orders AS o SET marks = j.marks FROM @set WHERE o.tenant = j.tenant AND o.id = j.id";
        self.execute_over(marks.collect(), sql).await.map(drop)
    }

    async fn insert_new(&mut self, inserted: &[(Record, &Notification, &Routing)]) -> Result<()> {
        let mut by_name: Vec<_> = inserted.iter().collect();
        by_name.sort_by_key(|(record, ..)| (&record.tenant, &record.id));
        let notifications = by_name.into_iter().map(|(record, notification, routing)| {
            let fixed = row! {
                tenant: &record.tenant,
                id: &record.id,
                idempotency_key: record.key.to_string(),
                route: record.route.as_ref(),
                payload_hash: &routing.hash.0,
                size: notification.size,
                defaults: json(&routing.defaults),
                created_at: record.created_at,
                send_at: record.send_at,
                expires_at: record.expires_at,
                priority: <&str>::from(record.priority),
                purpose: json(&record.purpose),
                order_id: record.purpose.order.as_ref().map(|order| &order.id),
                order_rank: record.rank(),
                effect: record.purpose.effect.as_ref(),
            };
            fixed.into_iter().chain(changing(record))
        });
        if self.execute_over(notifications.collect(), INSERT).await? < inserted.len() as u64 {
            return Err(LedgerError::Contended);
        }
        let contents = inserted.iter().map(|(record, Notification { message, labels, .. }, _)| {
            let (to, address) = (&message.to, canonical_address(&message.to));
row! { seq: record.seq, recipient: to, address: address, labels: json(labels), message: json(message) }
        });
        self.insert("contents", contents.collect()).await?;
        self.insert("labels", labels(inserted)).await
    }
}

fn labels(inserted: &[(Record, &Notification, &Routing)]) -> Set {
    let of_each = inserted.iter().flat_map(|(record, notification, _)| {
        let labels = notification.labels.iter();
        labels.map(|(name, value)| row! { name: name, value: value, seq: record.seq })
    });
    of_each.collect()
}

const INSERT: &str = "
    INSERT INTO notifications (@columns) SELECT @columns FROM @set WHERE true
    ON CONFLICT (tenant, id) DO NOTHING";

const UPDATE: &str = "
    UPDATE notifications AS n SET
        vendor = j.vendor, movable_on = j.movable_on, expiring_at = j.expiring_at,
        state = j.state, reason = j.reason, queue = j.queue, due_at = j.due_at,
        vendor_message_id = j.vendor_message_id, retrying_since = j.retrying_since,
        unknown_since = j.unknown_since, acknowledged_until = j.acknowledged_until,
        contradicted = j.contradicted, witness_terms = j.witness_terms, witness_at = j.witness_at,
        blind_since = j.blind_since, failed_at = j.failed_at, assignee = j.assignee,
        facts = j.facts
    FROM @set WHERE n.seq = j.seq";

const ADD_TO_COUNTS: &str = "
    INSERT INTO counts (@columns, shard) SELECT @columns, @shard FROM @set WHERE true
    ON CONFLICT (tenant, vendor, state, shard) DO UPDATE SET total = counts.total + excluded.total";
