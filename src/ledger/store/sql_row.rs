//! A row that either database has returned.

use rusqlite::types::Value;
use sqlx::{Decode, Postgres, Row as _, Type, postgres::PgRow};

use crate::ledger::error::{LedgerError, Result};

pub enum SqlRow {
    Sqlite(Vec<Value>),
    Postgres(PgRow),
}

impl SqlRow {
    pub fn get<'r, T: FromColumn<'r>>(&'r self, column: usize) -> Result<T> {
        match self {
            Self::Sqlite(values) => values.get(column).and_then(T::from_sqlite).ok_or_else(|| {
                let what = std::any::type_name::<T>();
                LedgerError::Unreadable(format!("column {column} is not a {what}"))
            }),
            Self::Postgres(row) => Ok(row.try_get(column)?),
        }
    }
}

/// A type that a column of either database can be read as.
pub trait FromColumn<'r>: Decode<'r, Postgres> + Type<Postgres> {
    fn from_sqlite(value: &'r Value) -> Option<Self>;
}

impl FromColumn<'_> for i64 {
    fn from_sqlite(value: &Value) -> Option<Self> {
        if let Value::Integer(integer) = value { Some(*integer) } else { None }
    }
}

impl<'r> FromColumn<'r> for &'r str {
    fn from_sqlite(value: &'r Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(text) } else { None }
    }
}

impl FromColumn<'_> for String {
    fn from_sqlite(value: &Value) -> Option<Self> {
        <&str>::from_sqlite(value).map(Self::from)
    }
}

impl<'r> FromColumn<'r> for &'r [u8] {
    fn from_sqlite(value: &'r Value) -> Option<Self> {
        if let Value::Blob(bytes) = value { Some(bytes) } else { None }
    }
}

impl FromColumn<'_> for Vec<u8> {
    fn from_sqlite(value: &Value) -> Option<Self> {
        <&[u8]>::from_sqlite(value).map(Self::from)
    }
}

impl<'r, T: FromColumn<'r>> FromColumn<'r> for Option<T> {
    fn from_sqlite(value: &'r Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::from_sqlite(value).map(Some) }
    }
}
