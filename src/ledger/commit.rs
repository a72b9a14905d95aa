//! What a group writes, with one statement per table.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Deed, LedgerError, Result, Routing,
    batch::OrderName,
    rows::{changing, json},
    store::{Set, Sql, Transaction, row},
};
use crate::model::{
    Entry, Fingerprint, Marks, Notice, Notification, NotificationId, Record, Seq, State,
    SubscriberName, Tenant, VendorName, canonical_address,
};

#[derive(Default)]
pub(super) struct Writes<'a> {
    pub inserted: Vec<(Arc<Record>, &'a Notification, &'a Routing)>,
    pub updated: Vec<Arc<Record>>,
    pub history: Vec<(Seq, Entry)>,
    /// By history position.
    pub replies: Vec<(Seq, u32, &'a str)>,
    /// Each a `FixedRequest`, as JSON.
    pub requests: Vec<(Seq, Fingerprint, String)>,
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
        self.execute_over(writes.updated.iter().map(|it| changing(it)).collect(), UPDATE).await?;
        let history = writes.history.iter().map(|(seq, Entry { position, at, reason, event })| {
            let reason = <&str>::from(reason);
            row! { seq: *seq, position: *position, at: *at, reason: reason, event: json(event) }
        });
        self.insert("history", history.collect()).await?;
        let replies = writes.replies.iter();
        let replies = replies.map(|&(seq, at, body)| row! { seq: seq, position: at, body: body });
        self.insert("replies", replies.collect()).await?;
        let requests = writes.requests.iter().map(|(seq, terms, request)| {
            row! { seq: *seq, terms: *terms, request: request }
        });
        self.execute_over(requests.collect(), STORE_REQUESTS).await?;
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

    async fn insert_new(
        &mut self,
        inserted: &[(Arc<Record>, &Notification, &Routing)],
    ) -> Result<()> {
        self.take_names(inserted).await?;
        let notifications = inserted.iter().map(|(record, notification, _)| {
            let fixed = row! {
                tenant: &record.tenant,
                id: &record.id,
                idempotency_key: record.key.to_string(),
                route: record.route.as_ref(),
                size: notification.size,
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
        self.insert("notifications", notifications.collect()).await?;
        let contents = inserted.iter().map(|(record, Notification { message, labels, .. }, _)| {
            let (to, address) = (&message.to, canonical_address(&message.to));
            let (labels, message) = (json(labels), json(message));
            row! { seq: record.seq, recipient: to, address: address, labels: labels, message: message }
        });
        self.insert("contents", contents.collect()).await?;
        self.insert("labels", labels(inserted)).await
    }

    async fn take_names(
        &mut self,
        inserted: &[(Arc<Record>, &Notification, &Routing)],
    ) -> Result<()> {
        let mut by_name: Vec<_> = inserted.iter().collect();
        by_name.sort_by_key(|(record, ..)| (&record.tenant, &record.id));
        let names = by_name.into_iter().map(|(record, _, routing)| {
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
        let taken = self.execute_over(names.collect(), take).await?;
        if taken < inserted.len() as u64 { Err(LedgerError::Contended) } else { Ok(()) }
    }
}

fn labels<'a>(inserted: &[(Arc<Record>, &'a Notification, &Routing)]) -> Set<'a> {
    let of_each = inserted.iter().flat_map(|(record, notification, _)| {
        let labels = notification.labels.iter();
        labels.map(|(name, value)| row! { name: name, value: value, seq: record.seq })
    });
    of_each.collect()
}

const UPDATE: &str = "UPDATE notifications AS n @changes";

const STORE_REQUESTS: &str = "INSERT INTO requests (@columns) @values
    ON CONFLICT (seq, terms) DO UPDATE SET request = excluded.request";

/// `WHERE true` tells SQLite's parser that `ON CONFLICT` is no join condition.
const ADD_TO_COUNTS: &str = "
    INSERT INTO counts (@columns, shard) SELECT @columns, @shard FROM @set WHERE true
    ON CONFLICT (tenant, vendor, state, shard) DO UPDATE SET total = counts.total + excluded.total";
