//! Converts between database rows and the model's types.
//!
//! Some columns are named differently from the code:
//!
//! | Column | Holds |
//! |---|---|
//! | `facts` | The delivery state, as JSON |
//! | `purpose` | The ordering key, as JSON |
//! | `terms`, `witness_terms` | The fingerprint of a vendor identity |
//! | `witness_at` | When a notification that can serve as a canary was first called |
//! | `blind_since` | Since when lookups have been failing |
//! | `movable_on` | The route on which a waiting notification may change vendor |

use std::{fmt::Display, str::FromStr};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    error::{LedgerError, Result},
    queues::queue_of,
    store::{SqlRow, SqlValue, row},
};
use crate::model::{DeliveryState, HistoryEntry, Record, Seq, Time, WorkKind};

/// The columns that [`SqlRow::record`] reads, from `notifications AS n`.
pub const RECORD: &str = "n.seq, n.tenant, n.id, n.idempotency_key, n.vendor, n.created_at, \
                          n.send_at, n.expires_at, n.priority, n.purpose, n.facts, n.route";
/// How many columns [`RECORD`] has, and so the index of the first column after them.
pub const RECORD_WIDTH: usize = 12;

impl SqlRow {
    /// Reads a row that starts with [`RECORD`].
    pub fn record(&self) -> Result<Record> {
        let delivery_state: DeliveryState = self.json_of("state", 10)?;
        // Every field has a default, so `{}` would read as a notification that was never called.
        if delivery_state.history_len == 0 {
            return Err(LedgerError::Unreadable("its stored state is empty".into()));
        }
        Ok(Record {
            seq: self.seq()?,
            tenant: self.parsed(1)?,
            id: self.parsed(2)?,
            key: self.parsed(3)?,
            vendor: self.parsed(4)?,
            route: self.optional(11)?,
            created_at: self.time(5)?,
            send_at: self.get::<Option<i64>>(6)?.map(Time::from_millis),
            expires_at: self.get::<Option<i64>>(7)?.map(Time::from_millis),
            priority: self.parsed(8)?,
            ordering_key: self.json_of("order", 9)?,
            delivery_state,
        })
    }

    /// Like [`Self::record`], but an error includes the notification's ID.
    pub fn named_record(&self) -> Result<Record> {
        self.record().map_err(|error| error.in_row(self.text(2)))
    }

    /// Reads text, or `?` if the column is damaged. Use it to name a row in an error or a log.
    pub fn text(&self, column: usize) -> String {
        self.get(column).unwrap_or_else(|_| "?".into())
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
        // serde's own message may quote the value, which can be personal.
        serde_json::from_str(self.get::<Option<&str>>(column)?.unwrap_or("null")).map_err(|error| {
            let byte = error.column();
            LedgerError::Unreadable(format!(
                "the JSON of its stored {part} is wrong at byte {byte}"
            ))
        })
    }
}

/// JSON is stored as text, because `jsonb` would reformat the numbers in a request that must be
/// repeated byte for byte.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only text keys")
}

/// A record's sequence number, followed by every column that can change: the vendor, the delivery
/// state, and the columns that are derived from them for the indexes.
pub fn mutable_columns(record: &Record) -> [(&'static str, SqlValue<'_>); 19] {
    let next = record.delivery_state.next;
    let canary = record.as_canary();
    let reason = record.reason();
    let awaits_call = next.is_some_and(|next| next.step.work_kind() == WorkKind::Calls);
    let is_movable = awaits_call && record.may_change_vendor();
    row! {
        seq: record.seq,
        vendor: &record.vendor,
        state: <&str>::from(reason.state()),
        reason: <&str>::from(reason),
        queue: next.map(|next| queue_of(next.step, record.priority)),
        due_at: next.map(|next| next.at),
        movable_on: if is_movable { record.route.as_ref() } else { None },
        expiring_at: if awaits_call { record.expires_at } else { None },
        vendor_message_id: record.vendor_message_id(),
        retrying_since: record.retrying_since(),
        unknown_since: record.unknown_since(),
        acknowledged_until: record.acknowledged_until(),
        blind_since: record.lookup_failing_since(),
        failed_at: record.unacknowledged_failure_at(),
        assignee: record.delivery_state.assignee.as_ref(),
        contradicted: record.delivery_state.contradiction.is_some(),
        witness_terms: canary.map(|(fingerprint, _)| fingerprint),
        witness_at: canary.map(|(_, at)| at),
        facts: json(&record.delivery_state),
    }
}
