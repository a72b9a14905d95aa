//! Between rows and the model's types.

use std::{fmt::Display, str::FromStr};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    LedgerError, Result,
    store::{Cell, Row, row},
};
use crate::model::{Entry, Facts, Lane, Priority, Record, Seq, Step, Time};

/// The columns that [`Row::record`] reads, from `notifications AS n`.
pub const RECORD: &str = "n.seq, n.tenant, n.id, n.idempotency_key, n.vendor, n.created_at, \
                          n.send_at, n.expires_at, n.priority, n.purpose, n.facts, n.route";
pub const RECORD_WIDTH: usize = 12;

impl Row {
    pub fn record(&self) -> Result<Record> {
        let facts: Facts = self.json_of("state", 10)?;
        // Every member of the facts has a default, so `{}` would read as a row never called.
        if facts.entries == 0 {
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
            purpose: self.json_of("order", 9)?,
            facts,
        })
    }

    /// As [`Self::record`], with an error that names the row.
    pub fn named_record(&self) -> Result<Record> {
        self.record().map_err(|error| error.in_row(self.text(2)))
    }

    /// For naming a row, however damaged it is.
    pub fn text(&self, column: usize) -> String {
        self.get(column).unwrap_or_else(|_| "?".into())
    }

    /// From `position, at, reason, event`.
    pub fn entry(&self) -> Result<Entry> {
        Ok(Entry {
            position: self.count(0)?,
            at: self.time(1)?,
            reason: self.parsed(2)?,
            event: self.json_of("history", 3)?,
        })
    }

    /// From the first column.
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

    pub fn optional<T: FromStr<Err: Display>>(&self, column: usize) -> Result<Option<T>> {
        self.get::<Option<&str>>(column)?.map(|_| self.parsed(column)).transpose()
    }

    /// A null column reads as JSON's null.
    pub fn json<T: DeserializeOwned>(&self, column: usize) -> Result<T> {
        self.json_of("data", column)
    }

    /// As [`Self::json`], with an error that names the damaged `part`.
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

/// Stored as text, since `jsonb` would respell the numbers in a request that must not change.
pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("stored values have only text keys")
}

/// A record's facts, and the columns that are derived from them.
pub fn changing(record: &Record) -> [(&'static str, Cell<'_>); 19] {
    let (next, witness, reason) = (record.facts.next, record.as_witness(), record.reason());
    let awaits_call = next.is_some_and(|next| next.step.lane() == Lane::Calls);
    row! {
        seq: record.seq,
        vendor: &record.vendor,
        state: <&str>::from(reason.state()),
        reason: <&str>::from(reason),
        queue: next.map(|next| queue(next.step, record.priority)),
        due_at: next.map(|next| next.at),
        movable_on: record.route.as_ref().filter(|_| awaits_call && record.may_change_vendor()),
        expiring_at: record.expires_at.filter(|_| awaits_call),
        vendor_message_id: record.vendor_message_id(),
        retrying_since: record.retrying_since(),
        unknown_since: record.unknown_since(),
        acknowledged_until: record.acknowledged_until(),
        blind_since: record.blind_since(),
        failed_at: record.failed_at(),
        assignee: record.facts.assignee.as_ref(),
        contradicted: record.facts.contradiction.is_some(),
        witness_terms: witness.map(|(terms, _)| terms),
        witness_at: witness.map(|(_, at)| at),
        facts: json(&record.facts),
    }
}

/// The queue of calls that are `high`.
pub const URGENT: u32 = 2;

/// The stored number of the queue that a step waits in. Within a lane, lower goes first: a repeat
/// has a window to meet, so it passes any backlog of its own priority or lower.
pub fn queue(step: Step, priority: Priority) -> u32 {
    match (step, priority) {
        (Step::LapseLease | Step::Expire | Step::GiveUp, _) => 0,
        (Step::Look, _) => 1,
        (Step::Call | Step::Repeat | Step::Resend, Priority::High) => URGENT,
        (Step::Repeat | Step::Resend, _) => 3,
        (Step::Call, Priority::Normal) => 4,
        (Step::Call, Priority::Low) => 5,
        (Step::CheckBack, _) => 6,
    }
}

pub fn queues(lane: Lane) -> &'static [u32] {
    match lane {
        Lane::Timers => &[0],
        Lane::Looks => &[1],
        Lane::Calls => &[URGENT, 3, 4, 5],
        Lane::CheckBacks => &[6],
    }
}

pub const ALL_QUEUES: &str = "0, 1, 2, 3, 4, 5, 6";

/// The queue of rows that cannot be read. No lane takes from it.
pub const SET_ASIDE: u32 = 7;
