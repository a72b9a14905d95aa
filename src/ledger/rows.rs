//! Converts between database rows and the model's types.
//!
//! A notification's `delivery_state` column is the truth about it. Most other columns that change
//! are derived from that one, so that they can be indexed. `vendor` and `vendor_message_id` are not,
//! because a short form of the state leaves them out.

use std::{fmt::Display, str::FromStr};

use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::{
    encoding::{
        delivery_state::{self, RowContext},
        from_json,
        history::HistoryColumn,
        json,
    },
    error::{LedgerError, Result},
    notification_table::NotificationTable,
    queues::{SET_ASIDE, queue_of},
    store::{SqlRow, SqlValue, row},
};
use crate::model::{
    HistoryEntry, IdempotencyKey, OrderingKey, Record, Seq, Time, WorkKind, bare_message_id,
};

/// The columns that [`SqlRow::record`] reads, from a table named `n`.
pub const RECORD: &str = "n.seq, n.tenant, n.id, n.idempotency_key, n.vendor, n.created_at, \
                          n.send_at, n.expires_at, n.priority, n.ordering_key, n.delivery_state, \
                          n.route, n.vendor_message_id";
/// How many columns [`RECORD`] has, and so the index of the first column after them.
pub const RECORD_WIDTH: usize = 13;

/// What a change to a notification needs to know about its row, apart from the record.
#[derive(Clone, Default)]
pub struct RowExtras {
    /// `None` if the row is yet to be inserted.
    pub table: Option<NotificationTable>,
    /// About how many bytes the notification takes in memory.
    pub size: usize,
    pub history: HistoryColumn,
    /// Present while the notification is set aside. Writing its row does not put it back.
    pub set_aside_at: Option<Time>,
}

impl RowExtras {
    /// The table that the row belongs in, once `record` is written to it.
    pub fn table_for(&self, record: &Record) -> NotificationTable {
        match self.set_aside_at {
            Some(_) => NotificationTable::Open,
            None => NotificationTable::of(record),
        }
    }
}

/// The columns that [`SqlRow::extras`] reads. They must follow [`RECORD`].
pub const EXTRAS: &str = "n.size, n.history, n.queue, n.due_at";
/// The index of the first column after [`RECORD`] and [`EXTRAS`].
pub const AFTER_EXTRAS: usize = RECORD_WIDTH + 4;

impl SqlRow {
    /// Reads a row that starts with [`RECORD`].
    pub fn record(&self) -> Result<Record> {
        let vendor = self.parsed(4)?;
        let route = self.optional(11)?;
        let created_at = self.time(5)?;
        let context = RowContext {
            created_at,
            routed_vendor: route.as_ref().map(|_| &vendor),
            message_id: self.get(12)?,
        };
        let delivery_state = delivery_state::decode(self.get(10)?, &context)?;
        // Every field has a default, so `{}` would read as a notification that was never called.
        if delivery_state.history_len == 0 {
            return Err(LedgerError::Unreadable("its stored state is empty".into()));
        }
        Ok(Record {
            seq: self.seq()?,
            tenant: self.parsed(1)?,
            id: self.parsed(2)?,
            key: self.key(3)?,
            vendor,
            route,
            created_at,
            send_at: self.get::<Option<i64>>(6)?.map(Time::from_millis),
            expires_at: self.get::<Option<i64>>(7)?.map(Time::from_millis),
            priority: self.parsed(8)?,
            ordering_key: self.json_of::<Option<_>>("order", 9)?.unwrap_or_default(),
            delivery_state,
        })
    }

    /// Like [`Self::record`], but an error includes the notification's ID.
    pub fn named_record(&self) -> Result<Record> {
        self.record().map_err(|error| error.in_row(self.text(2)))
    }

    /// Reads the [`EXTRAS`] of a row of `table`.
    pub(super) fn extras(&self, table: NotificationTable) -> RowExtras {
        RowExtras {
            table: Some(table),
            size: self.count(RECORD_WIDTH).unwrap_or_default(),
            history: HistoryColumn(self.lossy_text(RECORD_WIDTH + 1).unwrap_or_default()),
            set_aside_at: self.set_aside_at(RECORD_WIDTH + 2),
        }
    }

    /// Reads `queue` at `column`, and `due_at` after it. `None` unless the row is set aside.
    pub(super) fn set_aside_at(&self, column: usize) -> Option<Time> {
        let is_set_aside = self.get::<i64>(column).is_ok_and(|queue| queue == i64::from(SET_ASIDE));
        is_set_aside.then(|| self.time(column + 1).unwrap_or(Time::from_millis(0)))
    }

    /// Reads text, or `?` if the column is damaged. Use it to name a row in an error or a log.
    pub fn text(&self, column: usize) -> String {
        self.get(column).unwrap_or_else(|_| "?".into())
    }

    /// Reads text, and replaces any bytes that are not UTF-8. `None` if the column is null.
    pub fn lossy_text(&self, column: usize) -> Option<String> {
        let from_bytes =
            |_| self.get(column).ok().map(|bytes| String::from_utf8_lossy(bytes).into());
        self.get(column).unwrap_or_else(from_bytes)
    }

    pub fn key(&self, column: usize) -> Result<IdempotencyKey> {
        let damaged = || LedgerError::Unreadable("its idempotency key is not a UUID".into());
        IdempotencyKey::from_bytes(self.get(column)?).ok_or_else(damaged)
    }

    /// Reads a row that starts with `position, at, reason, event`.
    pub fn entry(&self) -> Result<HistoryEntry> {
        Ok(HistoryEntry {
            position: self.count(0)?,
            at: self.time(1)?,
            reason: self.parsed(2)?,
            event: self.json_of("history", 3)?,
        })
    }

    /// Reads a sequence number from the first column.
    pub fn seq(&self) -> Result<Seq> {
        self.get(0).map(Seq)
    }

    pub fn time(&self, column: usize) -> Result<Time> {
        self.get(column).map(Time::from_millis)
    }

    pub fn count<T: TryFrom<i64>>(&self, column: usize) -> Result<T> {
        let count: i64 = self.get(column)?;
        count.try_into().map_err(|_| LedgerError::Unreadable(format!("{count} is no count")))
    }

    pub fn parsed<T: FromStr<Err: Display>>(&self, column: usize) -> Result<T> {
        let text: &str = self.get(column)?;
        text.parse().map_err(|error: T::Err| LedgerError::Unreadable(error.to_string()))
    }

    /// Like [`Self::parsed`], but a null column is `None`.
    pub fn optional<T: FromStr<Err: Display>>(&self, column: usize) -> Result<Option<T>> {
        match self.get::<Option<&str>>(column)? {
            Some(_) => self.parsed(column).map(Some),
            None => Ok(None),
        }
    }

    /// A null column reads as JSON's null.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        self.json_of("data", column)
    }

    /// Like [`Self::json`], but an error names the damaged `part`.
    pub fn json_of<T: DeserializeOwned>(&self, part: &str, column: usize) -> Result<T> {
        from_json(part, self.get::<Option<&str>>(column)?.unwrap_or("null"))
    }
}

/// What is indexed in place of a vendor's message ID. It is the same with or without the ID's angle
/// brackets. Different IDs can share a hash, so a query must compare the ID itself too.
///
/// The ID's last two bytes are not hashed, but appended to the hash. Where a vendor numbers its
/// messages, consecutive IDs are then neighbours in the index, and a commit writes fewer pages.
pub fn message_id_hash(message_id: &str) -> i64 {
    let id = bare_message_id(message_id).as_bytes();
    let (start, end) = id.split_at(id.len().saturating_sub(2));
    let digest = Sha256::digest(start);
    let hash = i64::from(i32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]));
    end.iter().fold(hash, |hash, byte| hash << 8 | i64::from(*byte))
}

/// The columns that never change, starting with the sequence number.
pub fn fixed_columns(record: &Record, size: usize) -> [(&'static str, SqlValue<'_>); 14] {
    let ordering_key = &record.ordering_key;
    let order = ordering_key.order.as_ref();
    let has_ordering_key = *ordering_key != OrderingKey::default();
    row! {
        seq: record.seq,
        tenant: &record.tenant,
        id: &record.id,
        idempotency_key: &record.key,
        route: record.route.as_ref(),
        size: size,
        created_at: record.created_at,
        send_at: record.send_at,
        expires_at: record.expires_at,
        priority: <&str>::from(record.priority),
        ordering_key: has_ordering_key.then(|| json(ordering_key)),
        order_id: order.map(|order| &order.id),
        order_rank: order.map(|order| order.rank()),
        effect: ordering_key.effect.as_ref(),
    }
}

/// Every column that can change, except the history. A notification that is set aside is left out
/// of every index that would give it work, or make it a canary.
pub fn mutable_columns(
    record: &Record,
    set_aside_at: Option<Time>,
) -> [(&'static str, SqlValue<'_>); 19] {
    let is_set_aside = set_aside_at.is_some();
    let next = record.delivery_state.next.filter(|_| !is_set_aside);
    let canary = record.as_canary().filter(|_| !is_set_aside);
    let reason = record.reason();
    let awaits_call = next.is_some_and(|next| next.step.work_kind() == WorkKind::Calls);
    let is_movable = awaits_call && record.may_change_vendor();
    let may_expire = awaits_call || (!is_set_aside && record.needs_expiry_timer());
    row! {
        vendor: &record.vendor,
        state: <&str>::from(reason.state()),
        reason: <&str>::from(reason),
        queue: if is_set_aside { Some(SET_ASIDE) } else { next.map(|next| queue_of(next.step, record.priority)) },
        due_at: set_aside_at.or(next.map(|next| next.at)),
        // The route on which a waiting notification may change vendor.
        movable_on: if is_movable { record.route.as_ref() } else { None },
        expiring_at: if may_expire { record.expires_at } else { None },
        vendor_message_id: record.vendor_message_id(),
        message_id_hash: record.vendor_message_id().map(message_id_hash),
        retrying_since: record.retrying_since(),
        unknown_since: record.unknown_since(),
        // The alerts leave out a doubt until this time.
        acknowledged_until: if record.is_abandoned_code() { Some(Time::MAX) } else { record.acknowledged_until() },
        lookup_failing_since: record.lookup_failing_since(),
        failed_at: record.unacknowledged_failure_at(),
        assignee: record.delivery_state.assignee.as_ref(),
        contradicted: record.delivery_state.contradiction.map(|_| true),
        canary_fingerprint: canary.map(|(fingerprint, _)| fingerprint),
        canary_at: canary.map(|(_, at)| at),
        delivery_state: delivery_state::encode(record),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ledgers store this hash, so it must never change.
    #[test]
    fn a_message_ids_hash_ignores_angle_brackets_and_keeps_consecutive_ids_together() {
        let first = 63_831_325_356_080;

        let hashes = ["msg-100", "<msg-100>", "msg-101"].map(message_id_hash);

        assert_eq!(hashes, [first, first, first + 1]);
        assert_ne!(message_id_hash("é"), message_id_hash(""));
    }
}
