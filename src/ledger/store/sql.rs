//! One spelling of each statement, for both databases.
//!
//! | In a statement | Stands for |
//! |---|---|
//! | `@skip_locked` | Locks on the rows of `n` that no one holds. SQLite needs none |
//! | `@by(index)` | The index to use, which only SQLite can be told |
//! | `@now` | The database's clock |
//! | `@shard` | This connection's share of a counter |
//!
//! A statement over [many rows](super::set) has some more.

use std::borrow::Cow;

use super::set::Columns;
use crate::model::{
    Fingerprint, NotificationId, Rank, RouteName, Seq, SourceName, SubscriberName, Tenant, Time,
    VendorName,
};

pub const POSTGRES_NOW: &str = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// A parameter, or one value of a set. PostgreSQL needs the type even of a null.
pub enum Cell<'a> {
    Integer(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Cow<'a, [u8]>),
}

impl Cell<'_> {
    pub(super) fn as_integer(&self) -> Option<i64> {
        if let Self::Integer(integer) = self { *integer } else { None }
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { text.as_deref() } else { None }
    }

    fn into_owned(self) -> Cell<'static> {
        match self {
            Self::Integer(integer) => Cell::Integer(integer),
            Self::Text(text) => text.map(Cow::into_owned).into(),
            Self::Bytes(bytes) => Cell::Bytes(bytes.into_owned().into()),
        }
    }
}

macro_rules! cells_from {
    ($variant:ident: $($type:ty => $convert:expr),+ $(,)?) => {$(
        impl<'a> From<$type> for Cell<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$type>> for Cell<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

cells_from!(Integer:
    i64 => i64::from,
    u32 => i64::from,
    bool => i64::from,
    usize => |count| i64::try_from(count).unwrap_or(i64::MAX),
    Time => Time::millis,
    Seq => |seq| seq.0,
    Rank => |rank| rank.0,
    Fingerprint => |terms| terms.0,
);
cells_from!(Text:
    String => Cow::Owned,
    &'a str => Cow::Borrowed,
    &'a String => Cow::from,
    &'a Tenant => |it| it.as_str().into(),
    &'a NotificationId => |it| it.as_str().into(),
    &'a VendorName => |it| it.as_str().into(),
    &'a RouteName => |it| it.as_str().into(),
    &'a SourceName => |it| it.as_str().into(),
    &'a SubscriberName => |it| it.as_str().into(),
);

/// Names and values: `row! { seq: record.seq, id: &record.id }`.
macro_rules! row {
    ($($column:ident: $value:expr),+ $(,)?) => {
        [$((stringify!($column), $crate::ledger::store::Cell::from($value))),+]
    };
}
pub(in crate::ledger) use row;

/// A statement and its parameters. Only the program's own text goes into the statement.
pub struct Sql<'a> {
    text: String,
    pub(super) parameters: Vec<Cell<'a>>,
    /// If there are any, the parameters are the rows of a set, one after another.
    pub(super) columns: Columns,
    pub(super) is_reused: bool,
}

impl<'a> Sql<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        let (parameters, columns) = Default::default();
        Self { text: text.into(), parameters, columns, is_reused: true }
    }

    pub fn bind(mut self, value: impl Into<Cell<'a>>) -> Self {
        self.parameters.push(value.into());
        self
    }

    pub fn push(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    /// Its text will not come again, so it is not kept prepared.
    pub fn once(self) -> Self {
        Self { is_reused: false, ..self }
    }

    /// Adds a condition if there is a value for its `?`.
    pub fn and(self, condition: &str, value: Option<impl Into<Cell<'a>>>) -> Self {
        let Some(value) = value else { return self };
        let place = format!("${}", self.parameters.len() + 1);
        self.push(" AND ").push(&condition.replace('?', &place)).bind(value)
    }

    pub fn limit(self, limit: usize) -> Self {
        let clause = format!(" LIMIT ${}", self.parameters.len() + 1);
        self.push(&clause).bind(limit)
    }

    pub(super) fn into_owned(self) -> Sql<'static> {
        let Self { text, parameters, columns, is_reused } = self;
        let parameters = parameters.into_iter().map(Cell::into_owned).collect();
        Sql { text, parameters, columns, is_reused }
    }

    pub(super) fn spelled(&self, dialect: Dialect) -> String {
        let mut pieces = self.text.split('@');
        let start = pieces.next().unwrap_or_default().to_owned();
        let text = pieces.fold(start, |text, piece| {
            let end = piece.find(|c: char| !c.is_ascii_lowercase() && c != '_');
            let (marker, rest) = piece.split_at(end.unwrap_or(piece.len()));
            match (marker, rest.split_once(')'), dialect) {
                ("by", Some((index, rest)), Dialect::Sqlite) => {
                    text + "INDEXED BY " + &index[1..] + rest
                }
                ("by", Some((_, rest)), Dialect::Postgres) => text + rest,
                _ => match dialect.spell(marker) {
                    Some(spelling) => text + spelling + rest,
                    None => text + &self.columns.spell(marker, dialect) + rest,
                },
            }
        });
        // To SQLite `$2` is a name, and is numbered by where it first stands.
        if dialect == Dialect::Sqlite { text.replace('$', "?") } else { text }
    }
}

impl Dialect {
    fn spell(self, marker: &str) -> Option<&'static str> {
        let (sqlite, postgres) = match marker {
            "skip_locked" => ("", "FOR NO KEY UPDATE OF n SKIP LOCKED"),
            "now" => ("CAST(round(unixepoch('subsec') * 1000) AS BIGINT)", POSTGRES_NOW),
            "shard" => ("0", "pg_backend_pid() % 16"),
            _ => return None,
        };
        Some(if self == Self::Sqlite { sqlite } else { postgres })
    }
}
