//! Runs one prepared statement for any number of rows.
//!
//! PostgreSQL gets all the rows at once, as an array for each column. SQLite has no round trip to
//! save, so it runs the statement once for each row. A statement must therefore not sort or merge
//! the results of different rows. `dialect` lists the markers by which a statement names the rows.

use super::{dialect::Columns, sql::Sql, sql_value::SqlValue};

/// The size at which a set is split. It is far below PostgreSQL's limit for one message.
pub(super) const CHUNK_BYTES: usize = 16 << 20;

/// Collect it from rows that are made with `row!`.
#[derive(Default)]
pub struct RowSet<'a> {
    columns: Columns,
    /// Each chunk holds the values of some whole rows, one row after another.
    chunks: Vec<Vec<SqlValue<'a>>>,
}

impl<'a, R: IntoIterator<Item = (&'static str, SqlValue<'a>)>> FromIterator<R> for RowSet<'a> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        let mut rows = rows.into_iter();
        let mut set = Self::default();
        let mut chunk = Vec::new();
        let mut chunk_bytes = 0;
        let mut is_first_row = true;
        while let Some(row) = rows.next() {
            if chunk_bytes >= CHUNK_BYTES {
                set.chunks.push(std::mem::take(&mut chunk));
                chunk_bytes = 0;
            }
            for (name, value) in row {
                if is_first_row {
                    set.columns.push(name, value.postgres_type());
                }
                chunk_bytes += value.size();
                chunk.push(value);
            }
            if is_first_row {
                chunk.reserve_exact(chunk.len() * rows.size_hint().0);
                is_first_row = false;
            }
        }
        if !chunk.is_empty() {
            set.chunks.push(chunk);
        }
        set
    }
}

impl<'a> RowSet<'a> {
    /// One statement for each chunk. An empty set has none, so it costs no round trip.
    pub fn statements(self, text: &str) -> Vec<Sql<'a>> {
        let statement = |values| {
            let mut sql = Sql::new(text);
            sql.parameters = values;
            sql.columns = self.columns.clone();
            sql
        };
        self.chunks.into_iter().map(statement).collect()
    }

    /// Statements that insert the rows into `table`.
    pub fn insert_into(self, table: &str) -> Vec<Sql<'a>> {
        self.statements(&format!("INSERT INTO {table} (@columns) @values"))
    }

    /// Statements that delete each row of `table` that equals one of these in all their columns.
    pub fn delete_from(self, table: &str) -> Vec<Sql<'a>> {
        self.statements(&format!("DELETE FROM {table} WHERE @listed"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::store::sql_value::row;

    #[test]
    fn a_set_too_large_for_one_statement_is_split_and_loses_no_row() {
        let large = "x".repeat(CHUNK_BYTES / 2);
        let set: RowSet = (0..5_i64).map(|seq| row! { seq: seq, body: &large }).collect();

        let seqs = |sql: &Sql| sql.parameters.iter().filter_map(SqlValue::as_integer).collect();
        let chunks: Vec<Vec<_>> = set.statements("@set").iter().map(seqs).collect();

        assert_eq!(chunks, [&[0, 1][..], &[2, 3], &[4]]);
    }
}
