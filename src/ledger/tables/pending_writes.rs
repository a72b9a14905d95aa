//! Stores what a transaction has changed. On PostgreSQL, the usual changes take one round trip.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    contents::{attachment_rows, labels_column, other_address_rows, recipients_column},
    events::event_rows,
    notifications::seq_rows,
    orders::OrderId,
    row_writes::{RowWrite, row_statements},
};
use crate::{
    ledger::{
        audit_entry::AuditEntry,
        encoding::{content::EncodedMessage, json},
        error::{LedgerError, Result},
        requests::Routing,
        store::{RowSet, Sql, Transaction, WriterRole, row},
    },
    model::{
        IdempotencyKey, IdentityFingerprint, Notification, NotificationId, Record, Seq, State,
        SubscriberEvent, SubscriberName, Tenant, VendorName, Watermarks, canonical_address,
    },
};

const TAKE_KEYS: &str = "INSERT INTO notification_keys (@columns) @values ON CONFLICT DO NOTHING";

const TAKE_RECIPIENTS: &str =
    "INSERT INTO mail_recipients (@columns) @values ON CONFLICT DO NOTHING";

const STORE_REQUESTS: &str = "INSERT INTO requests (@columns) @values
    ON CONFLICT (seq, fingerprint) DO UPDATE SET request = excluded.request";

/// Everything that a transaction writes at its end.
#[derive(Default)]
pub struct PendingWrites<'a> {
    pub rows: Vec<RowWrite>,
    /// What the new notifications among `rows` store in other tables.
    pub new: Vec<NewContent<'a>>,
    /// Each vendor reply, with the position of its entry in the history.
    pub replies: Vec<(Seq, u32, &'a str)>,
    /// The encoded requests to store, by notification and vendor identity.
    pub requests: BTreeMap<(Seq, IdentityFingerprint), Arc<str>>,
    /// The notifications whose stored requests are no longer needed.
    pub done_with_requests: Vec<Seq>,
    /// Updates of the states that gateways share.
    pub shared_states: Vec<Sql<'static>>,
    pub watermarks: BTreeMap<OrderId, Watermarks>,
    /// The notifications whose personal data is to be erased.
    pub erased: Vec<Seq>,
    /// The notifications that lose their content, and keep their recipients.
    pub content_removed: Vec<Seq>,
    /// The number of each archive entry that was redriven, and the ID of the new notification.
    pub redriven: Vec<(i64, &'a NotificationId)>,
    pub audit_entries: Vec<&'a AuditEntry>,
    pub events: Vec<(&'a SubscriberName, SubscriberEvent)>,
    /// How much to add to each total.
    pub counts: BTreeMap<(Tenant, VendorName, State), i64>,
    /// Whether to write something even if nothing has changed, to test that writes work.
    pub checks_writable: bool,
}

#[derive(Clone, Copy)]
pub struct NewContent<'a> {
    pub seq: Seq,
    pub key: &'a IdempotencyKey,
    pub recipient_keys: &'a [IdempotencyKey],
    pub notification: &'a Notification,
    pub routing: &'a Routing,
    pub encoded: &'a EncodedMessage,
}

impl PendingWrites<'_> {
    /// Queues the removal of whatever data the record no longer has, and returns whether there is
    /// any. `before` is `None` for a new record.
    pub fn remove_lost_data(&mut self, before: Option<&Record>, after: &Record) -> bool {
        if after.is_erased() && !before.is_some_and(Record::is_erased) {
            self.erased.push(after.seq);
        } else if !after.has_content() && before.is_none_or(Record::has_content) {
            self.content_removed.push(after.seq);
        } else {
            return false;
        }
        true
    }

    /// Adds `change` to the total for the record's tenant, vendor and state.
    pub fn add_to_count(&mut self, record: &Record, change: i64) {
        let key = (record.tenant.clone(), record.vendor.clone(), record.state());
        *self.counts.entry(key).or_default() += change;
    }
}

impl Transaction<'_> {
    /// Fails with [`LedgerError::Contended`] if another gateway has just taken one of the new IDs.
    pub async fn write_all(&mut self, writes: &mut PendingWrites<'_>) -> Result<()> {
        self.store_watermarks(&writes.watermarks).await?;
        self.mark_redriven(&writes.redriven).await?;
        self.append_audit_entries(writes.audit_entries.iter().copied()).await?;

        let mut statements = key_rows(&writes.new).statements(TAKE_KEYS);
        statements.extend(recipient_rows(&writes.new).statements(TAKE_RECIPIENTS));
        let key_statements = statements.len();
        let keys: usize = writes.new.iter().map(|new| 1 + new.recipient_keys.len()).sum();
        statements.extend::<Vec<Sql>>(std::mem::take(&mut writes.shared_states));
        statements.extend(row_statements(&writes.rows));
        statements.extend(content_statements(&writes.new));
        let replies = writes.replies.iter();
        let replies = replies.map(|&(seq, at, body)| row! { seq: seq, position: at, body: body });
        statements.extend(replies.collect::<RowSet>().insert_into("replies"));
        let requests = writes.requests.iter().map(|(&(seq, fingerprint), request)| {
            row! { seq: seq, fingerprint: fingerprint, request: &**request }
        });
        statements.extend(requests.collect::<RowSet>().statements(STORE_REQUESTS));
        statements.extend(seq_rows(&writes.done_with_requests).delete_from("requests"));
        statements.extend(event_rows(&writes.events).insert_into("events"));
        statements.extend(count_statements(writes, self.role));
        let changed = self.execute_together(statements).await?;
        if changed[..key_statements].iter().sum::<u64>() < keys as u64 {
            return Err(LedgerError::Contended);
        }

        self.remove_contents(&writes.content_removed).await?;
        self.erase_notifications(&writes.erased).await?;
        if writes.checks_writable {
            // The value always differs, because SQLite skips a write that changes nothing.
            self.execute(Sql::new("UPDATE ledger SET probes = probes + 1")).await?;
        }
        Ok(())
    }
}

/// The keys are sorted, so that two gateways which take the same ones cannot deadlock.
fn key_rows<'a>(new: &[NewContent<'a>]) -> RowSet<'a> {
    let mut keys: Vec<_> = new.iter().map(|new| (new.key, new.seq)).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(key, seq)| row! { idempotency_key: key, seq: seq }).collect()
}

fn recipient_rows<'a>(new: &[NewContent<'a>]) -> RowSet<'a> {
    let mut keys: Vec<_> =
        new.iter().flat_map(|new| new.recipient_keys.iter().map(|key| (key, new.seq))).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(key, seq)| row! { dedupe_key: key, seq: seq }).collect()
}

fn content_statements<'a>(new: &[NewContent<'a>]) -> Vec<Sql<'a>> {
    let contents = new.iter().map(|&NewContent { seq, notification, routing, encoded, .. }| {
        row! {
            seq: seq,
            recipient: notification.message.to.first(),
            address: canonical_address(notification.message.to.first()),
            recipients: recipients_column(&notification.message),
            list: notification.message.list.as_ref().map(|list| list.as_str()),
            labels: labels_column(&notification.labels),
            payload_hash: &*routing.hash.0,
            defaults: json(&routing.defaults),
            message: &encoded.json,
        }
    });
    let attachments = new.iter().flat_map(|new| attachment_rows(new.seq, new.encoded));
    let addresses =
        new.iter().flat_map(|new| other_address_rows(new.seq, &new.notification.message));
    let labels = new.iter().flat_map(|&NewContent { seq, notification, .. }| {
        let labels = notification.labels.iter();
        labels.map(move |(name, value)| row! { name: name, value: value, seq: seq })
    });
    let mut statements = contents.collect::<RowSet>().insert_into("contents");
    statements.extend(attachments.collect::<RowSet>().insert_into("attachments"));
    statements.extend(addresses.collect::<RowSet>().insert_into("other_addresses"));
    statements.extend(labels.collect::<RowSet>().insert_into("labels"));
    statements
}

/// Intake has shards of its own, so that it never waits for another kind of transaction.
fn count_statements<'w>(writes: &'w PendingWrites, role: WriterRole) -> Vec<Sql<'w>> {
    let counts = writes.counts.iter().filter(|(_, change)| **change != 0);
    let counts = counts.map(|((tenant, vendor, state), change)| {
        row! { tenant: tenant, vendor: vendor, state: <&str>::from(state), total: *change }
    });
    let shard = if role == WriterRole::Intake { "@shard + 16" } else { "@shard" };
    // `WHERE true` tells SQLite's parser that `ON CONFLICT` is not a join condition.
    counts.collect::<RowSet>().statements(&format!(
        "INSERT INTO counts (@columns, shard) SELECT @columns, {shard} FROM @set WHERE true
         ON CONFLICT (tenant, vendor, state, shard)
         DO UPDATE SET total = counts.total + excluded.total"
    ))
}
