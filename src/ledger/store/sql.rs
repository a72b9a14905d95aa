//! One spelling of each statement, for both databases.
//!
//! | In a statement | Stands for |
//! |---|---|
//! | `@set` | The rows of a [`Set`], as the table `j` |
//! | `@columns` | That set's column names |
//! | `@lock`, `@skip_locked` | Row locks, which SQLite does not need |
//! | `@by(index)` | The index to use, which only SQLite can be told |
//! | `@now` | The database's clock |
//! | `@shard` | This connection's share of a counter |

use std::borrow::Cow;

use serde::Serialize;

use crate::model::{
    Fingerprint, NotificationId, Rank, RouteName, Seq, SourceName, SubscriberName, Tenant, Time,
    VendorName,
};

pub const POSTGRES_NOW: &str = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";
/// Far below what either database takes in one value.
const CHUNK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// A parameter, or one value of a set. PostgreSQL needs the type even of a null.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Cell<'a> {
    Integer(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Bytes(&'a [u8]),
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

/// Any number of rows as one parameter, so that one prepared statement serves a group of any size.
#[derive(Default)]
pub struct Set {
    /// Each name, and whether it holds integers.
    columns: Vec<(&'static str, bool)>,
    /// JSON arrays of arrays, each still open.
    chunks: Vec<Vec<u8>>,
}

impl<'a, R: IntoIterator<Item = (&'static str, Cell<'a>)>> FromIterator<R> for Set {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut set = Self::default();
        for row in rows {
            let is_first = set.chunks.is_empty();
            let mut json = set.chunks.pop_if(|json| json.len() < CHUNK_BYTES).unwrap_or_default();
            json.push(if json.is_empty() { b'[' } else { b',' });
            let cells = row.into_iter().map(|(name, cell)| {
                set.columns.extend(is_first.then_some((name, matches!(cell, Cell::Integer(_)))));
                cell
            });
            serde::Serializer::collect_seq(&mut serde_json::Serializer::new(&mut json), cells)
                .expect("cells are plain values");
            set.chunks.push(json);
        }
        set
    }
}

impl Set {
    /// `text` once for each chunk, and not at all for no rows.
    pub(super) fn statements(self, text: &str) -> Vec<Sql<'static>> {
        let values =
            self.columns.iter().enumerate().map(|(index, (name, integer))| match integer {
                true => format!("CAST(cells->>{index} AS BIGINT) AS {name}"),
                false => format!("cells->>{index} AS {name}"),
            });
        let names: Vec<_> = self.columns.iter().map(|(name, _)| *name).collect();
        let table = format!("(SELECT {} FROM @rows) AS j", values.collect::<Vec<_>>().join(", "));
        let text = text.replace("@set", &table).replace("@columns", &names.join(", "));
        let statement = |mut json: Vec<u8>| {
            json.push(b']');
            Sql::new(text.clone()).bind(String::from_utf8(json).expect("JSON is UTF-8"))
        };
        self.chunks.into_iter().map(statement).collect()
    }
}

/// A statement and its parameters. Only the program's own text goes into the statement.
pub struct Sql<'a> {
    text: String,
    pub(super) parameters: Vec<Cell<'a>>,
    pub(super) is_reused: bool,
}

impl<'a> Sql<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), parameters: Vec::new(), is_reused: true }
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

    pub(super) fn spelled(&self, dialect: Dialect) -> String {
        let mut pieces = self.text.split('@');
        let start = pieces.next().unwrap_or_default().to_owned();
        pieces.fold(start, |text, piece| {
            let end = piece.find(|c: char| !c.is_ascii_lowercase() && c != '_');
            let (marker, rest) = piece.split_at(end.unwrap_or(piece.len()));
            match (marker, rest.split_once(')'), dialect) {
                ("by", Some((index, rest)), Dialect::Sqlite) => {
                    text + "INDEXED BY " + &index[1..] + rest
                }
                ("by", Some((_, rest)), Dialect::Postgres) => text + rest,
                _ => text + dialect.spell(marker) + rest,
            }
        })
    }
}

impl Dialect {
    fn spell(self, marker: &str) -> &'static str {
        let (sqlite, postgres) = match marker {
            "rows" => (
                // The limit stops SQLite from inlining this, and copying the row once per column.
                "(SELECT value AS cells FROM jsonb_each($1) LIMIT -1 OFFSET 0)",
                "jsonb_array_elements($1::jsonb) AS r (cells)",
            ),
            "lock" => ("", "FOR NO KEY UPDATE OF n"),
            "skip_locked" => ("", "FOR NO KEY UPDATE OF n SKIP LOCKED"),
            "now" => ("CAST(round(unixepoch('subsec') * 1000) AS BIGINT)", POSTGRES_NOW),
            "shard" => ("0", "pg_backend_pid() % 16"),
            _ => unreachable!("@{marker} is no marker"),
        };
        if self == Self::Sqlite { sqlite } else { postgres }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_too_large_for_one_parameter_is_split_and_loses_no_row() {
        let large = "x".repeat(CHUNK_BYTES / 2);
        let set: Set = (0..5_i64).map(|seq| row! { seq: seq, body: &large }).collect();

        let rows = set.statements("@set").into_iter().map(|sql| match &sql.parameters[..] {
            [Cell::Text(Some(json))] => json.matches('x').count() / large.len(),
            _ => 0,
        });

        assert_eq!(rows.collect::<Vec<_>>(), [2, 2, 1]);
    }
}
