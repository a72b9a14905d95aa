//! A row that either database has returned.

use rusqlite::types::Value;
use sqlx::{Decode, Postgres, Row as _, Type, postgres::PgRow};

use crate::ledger::{LedgerError, Result};

pub enum Row {
    Sqlite(Vec<Value>),
    Postgres(PgRow),
}

impl Row {
    pub fn get<'r, T: Column<'r>>(&'r self, column: usize) -> Result<T> {
        match self {
            Self::Sqlite(values) => values.get(column).and_then(T::of).ok_or_else(|| {
                let what = std::any::type_name::<T>();
                LedgerError::Unreadable(format!("column {column} is not a {what}"))
            }),
            Self::Postgres(row) => Ok(row.try_get(column)?),
        }
    }
}

/// What a column can be read as.
pub trait Column<'r>: Decode<'r, Postgres> + Type<Postgres> {
    fn of(value: &'r Value) -> Option<Self>;
}

impl Column<'_> for i64 {
    fn of(value: &Value) -> Option<Self> {
        if let Value::Integer(integer) = value { Some(*integer) } else { None }
    }
}

impl<'r> Column<'r> for &'r str {
    fn of(value: &'r Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(text) } else { None }
    }
}

impl Column<'_> for String {
    fn of(value: &Value) -> Option<Self> {
        <&str>::of(value).map(Self::from)
    }
}

impl Column<'_> for Vec<u8> {
    fn of(value: &Value) -> Option<Self> {
        if let Value::Blob(bytes) = value { Some(bytes.clone()) } else { None }
    }
}

impl<'r, T: Column<'r>> Column<'r> for Option<T> {
    fn of(value: &'r Value) -> Option<Self> {
        if matches!(value, Value::Null) { Some(None) } else { T::of(value).map(Some) }
    }
}
