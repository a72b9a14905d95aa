//! One prepared statement for any number of rows.
//!
//! PostgreSQL gets them all at once, as an array for each column. SQLite, with no round trip to
//! save, runs the statement once for each. So none may sort or merge one row's results with another's.
//!
//! | In a statement | Stands for |
//! |---|---|
//! | `@set` | The rows, as the table `j` |
//! | `@columns`, `@values` | Their names and values, for an `INSERT` |
//! | `@listed` | The condition that a table's row agrees with one of them |
//! | `@changes` | What follows `UPDATE … AS n`, to find rows by the first column and set the rest |
//! | `@lock` | Locks on the rows of `n`, taken in the order of the first column |

use super::sql::{Cell, Dialect, Sql};

/// Far below what PostgreSQL takes in one message.
const CHUNK_BYTES: usize = 16 << 20;

/// Each name, and its type in PostgreSQL.
#[derive(Clone, Default)]
pub struct Columns(Vec<(&'static str, &'static str)>);

#[derive(Default)]
pub struct Set<'a> {
    columns: Columns,
    /// In each, whole rows, one after another.
    chunks: Vec<Vec<Cell<'a>>>,
}

impl<'a, R: IntoIterator<Item = (&'static str, Cell<'a>)>> FromIterator<R> for Set<'a> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let (mut set, mut bytes, mut rows) = (Self::default(), 0, rows.into_iter());
        while let Some(row) = rows.next() {
            let is_first = set.chunks.is_empty();
            let mut chunk = set.chunks.pop_if(|_| bytes < CHUNK_BYTES).unwrap_or_else(|| {
                bytes = 0;
                Vec::new()
            });
            for (name, cell) in row {
                let kind = if matches!(cell, Cell::Integer(_)) { "bigint" } else { "text" };
                set.columns.0.extend(is_first.then_some((name, kind)));
                bytes += cell.as_text().map_or(size_of::<i64>(), str::len);
                chunk.push(cell);
            }
            if is_first {
                chunk.reserve_exact(chunk.len() * rows.size_hint().0);
            }
            set.chunks.push(chunk);
        }
        set
    }
}

impl<'a> Set<'a> {
    /// `text` once for each chunk, and not at all for no rows.
    pub(super) fn statements(self, text: &str) -> Vec<Sql<'a>> {
        let statement = |cells| {
            let mut sql = Sql::new(text);
            (sql.parameters, sql.columns) = (cells, self.columns.clone());
            sql
        };
        self.chunks.into_iter().map(statement).collect()
    }
}

impl Columns {
    /// `None` for a statement that is over no set.
    pub(super) fn width(&self) -> Option<usize> {
        Some(self.0.len()).filter(|width| *width > 0)
    }

    pub(super) fn spell(&self, marker: &str, dialect: Dialect) -> String {
        use Dialect::{Postgres, Sqlite};
        let list = |skipped: usize, spell: fn(usize, &str, &str) -> String| {
            let columns = self.0.iter().zip(1..).skip(skipped);
            columns.map(|((name, kind), at)| spell(at, name, kind)).collect::<Vec<_>>().join(", ")
        };
        let names = || list(0, |_, name, _| name.into());
        let places = || list(0, |at, _, _| format!("${at}"));
        let arrays = || {
            let arrays = list(0, |at, _, kind| format!("${at}::{kind}[]"));
            format!("unnest({arrays}) AS j ({})", names())
        };
        match (marker, self.0.first(), dialect) {
            ("columns", ..) => names(),
            ("set", _, Sqlite) => {
                format!("(SELECT {}) AS j", list(0, |at, name, _| format!("${at} AS {name}")))
            }
            ("set", _, Postgres) => arrays(),
            ("values", _, Sqlite) => format!("VALUES ({})", places()),
            ("values", _, Postgres) => format!("SELECT * FROM {}", arrays()),
            ("listed", _, Sqlite) => format!("({}) = ({})", names(), places()),
            ("listed", _, Postgres) => format!("({}) IN (SELECT * FROM {})", names(), arrays()),
            ("changes", Some((key, _)), Sqlite) => {
                format!("SET {} WHERE {key} = $1", list(1, |at, name, _| format!("{name} = ${at}")))
            }
            ("changes", Some((key, _)), Postgres) => {
                let changes = list(1, |_, name, _| format!("{name} = j.{name}"));
                format!("SET {changes} FROM {} WHERE n.{key} = j.{key}", arrays())
            }
            ("lock", _, Sqlite) => String::new(),
            ("lock", Some((key, _)), Postgres) => {
                format!("ORDER BY j.{key} FOR NO KEY UPDATE OF n")
            }
            _ => unreachable!("@{marker} is no marker"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::store::row;

    #[test]
    fn a_set_too_large_for_one_statement_is_split_and_loses_no_row() {
        let large = "x".repeat(CHUNK_BYTES / 2);
        let set: Set = (0..5_i64).map(|seq| row! { seq: seq, body: &large }).collect();

        let seqs = |sql: &Sql| sql.parameters.iter().filter_map(Cell::as_integer).collect();
        let chunks: Vec<Vec<_>> = set.statements("@set").iter().map(seqs).collect();

        assert_eq!(chunks, [&[0, 1][..], &[2, 3], &[4]]);
    }
}
