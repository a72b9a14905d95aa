//! Between rows and the model's types.

use std::{fmt::Display, str::FromStr};

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{Row, sqlite::SqliteRow};

use crate::{
    ledger::{LedgerError, Result, batch::queue},
    model::{Facts, Fingerprint, Reason, Record, Seq, State, Time},
};

/// The columns that [`record`] reads, from `notifications AS n`.
pub const RECORD: &str = "n.seq, n.tenant, n.id, n.idempotency_key, n.vendor, n.created_at, \
                          n.send_at, n.expires_at, n.priority, n.facts";
pub const RECORD_WIDTH: usize = 10;

pub fn record(row: &SqliteRow) -> Result<Record> {
    Ok(Record {
        seq: Seq(row.try_get(0)?),
        tenant: parsed(row, 1)?,
        id: parsed(row, 2)?,
        key: parsed(row, 3)?,
        vendor: parsed(row, 4)?,
        created_at: time(row, 5)?,
        send_at: row.try_get::<Option<i64>, _>(6)?.map(Time::from_millis),
        expires_at: row.try_get::<Option<i64>, _>(7)?.map(Time::from_millis),
        priority: parsed(row, 8)?,
        facts: from_json(row.try_get(9)?)?,
    })
}

/// The columns that change, in the table's order.
#[derive(Serialize)]
pub struct Derived<'a>(
    State,
    Reason,
    Option<u8>,
    Option<i64>,
    Option<&'a str>,
    Option<i64>,
    Option<i64>,
    bool,
    Option<Fingerprint>,
    Option<i64>,
    &'a Facts,
    Option<i64>,
);

pub fn derived(record: &Record) -> Derived<'_> {
    let (next, witness, reason) = (record.facts.next, record.as_witness(), record.reason());
    Derived(
        reason.state(),
        reason,
        next.map(|next| queue(next.step, record.priority)),
        next.map(|next| next.at.millis()),
        record.vendor_message_id(),
        record.unknown_since().map(Time::millis),
        record.acknowledged_until().map(Time::millis),
        record.facts.contradiction.is_some(),
        witness.map(|(terms, _)| terms),
        witness.map(|(_, at)| at.millis()),
        &record.facts,
        record.retrying_since().map(Time::millis),
    )
}

pub fn time(row: &SqliteRow, column: usize) -> Result<Time> {
    Ok(Time::from_millis(row.try_get(column)?))
}

pub fn parsed<T: FromStr<Err: Display>>(row: &SqliteRow, column: usize) -> Result<T> {
    let text: &str = row.try_get(column)?;
    text.parse().map_err(|error: T::Err| LedgerError::Unreadable(error.to_string()))
}

pub fn from_json<T: DeserializeOwned>(json: &str) -> Result<T> {
    // serde's own message may quote the value, which can be personal.
    serde_json::from_str(json).map_err(|error| {
        let (what, column) = (std::any::type_name::<T>(), error.column());
        LedgerError::Unreadable(format!("not a {what} at byte {column}"))
    })
}

/// A whole set of rows as one parameter, for `jsonb_each` to take apart. One prepared statement
/// then serves a group of any size.
pub fn set<T: Serialize>(rows: impl IntoIterator<Item = T>) -> String {
    let mut json = Vec::new();
    serde::Serializer::collect_seq(&mut serde_json::Serializer::new(&mut json), rows)
        .expect("rows have only text keys");
    String::from_utf8(json).expect("JSON is UTF-8")
}
