//! Expands the `@` markers in a statement, so that one text serves both databases.
//!
//! | Marker | Stands for |
//! |---|---|
//! | `@skip_locked` | Locks the rows of `n`, and skips any that are locked. SQLite needs no row locks |
//! | `@locked` | Locks the rows of `n`, and waits for any that are locked |
//! | `@by(index)` | The index to use. Only SQLite takes such a hint |
//! | `@now` | The database's clock, in milliseconds |
//! | `@new_seq` | A sequence number for a new notification, or null on SQLite, which has no sequences |
//! | `@shard` | The shard of a counter that this connection updates |
//!
//! A statement that runs for a set of rows has these as well:
//!
//! | Marker | Stands for |
//! |---|---|
//! | `@set` | The rows, as a table named `j` |
//! | `@columns`, `@values` | Their column names and values, for an `INSERT` |
//! | `@listed` | The condition that a table's row equals one of the rows |
//! | `@lock` | Locks the rows of `n`, in the order of the first column |
//! | `@each` | Starts a query that runs once for each row, in order. `$1` is the row's first column |
//! | `@update` | Starts `table AS n SET …`, with the same parameters. Rows are found by the first column |
//!
//! Prefer those two to a join with `@set` when the table is `open_notifications`. That table is
//! often empty when PostgreSQL takes its statistics, and the planner would then read all of it.

const POSTGRES_NOW: &str = "floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint";

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

/// The name and the PostgreSQL type of each column in a row set.
#[derive(Clone, Default)]
pub struct Columns(Vec<(&'static str, &'static str)>);

impl Dialect {
    /// Returns `text` as this database needs it.
    pub fn expand(self, text: &str, columns: &Columns) -> String {
        if let Some(query) = text.trim_start().strip_prefix("@each") {
            return self.expand_each(query, columns);
        }
        if let Some(update) = text.strip_prefix("@update") {
            return self.expand_update(update, columns);
        }
        let mut pieces = text.split('@');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let end = piece.find(|c: char| !c.is_ascii_lowercase() && c != '_');
            let (marker, mut rest) = piece.split_at(end.unwrap_or(piece.len()));
            if marker == "by"
                && let Some((index, after_index)) = rest.split_once(')')
            {
                if self == Self::Sqlite {
                    expanded += "INDEXED BY ";
                    expanded += index.trim_start_matches('(');
                }
                rest = after_index;
            } else if let Some(replacement) = self.expand_marker(marker) {
                expanded += replacement;
            } else {
                expanded += &columns.expand_marker(marker, self);
            }
            expanded += rest;
        }
        // SQLite reads `$2` as a name, and would number it by where it first appears.
        if self == Self::Sqlite { expanded.replace('$', "?") } else { expanded }
    }

    fn expand_each(self, query: &str, columns: &Columns) -> String {
        let query = self.expand(query, columns);
        if self == Self::Sqlite {
            return query;
        }
        let query = columns.name_parameters(&query);
        let rows = columns.expand_marker("set", self);
        // `OFFSET 0` keeps the planner from turning the subquery into a join.
        format!(
            "SELECT found.* FROM {rows}
             CROSS JOIN LATERAL (SELECT * FROM ({query}) AS one_row OFFSET 0) AS found"
        )
    }

    fn expand_update(self, update: &str, columns: &Columns) -> String {
        let (key, _) = columns.0[0];
        if self == Self::Sqlite {
            return self.expand(&format!("UPDATE{update} WHERE {key} = $1"), columns);
        }
        let update = columns.name_parameters(update);
        let rows = columns.expand_marker("set", self);
        // Given `=`, the planner could read the whole index instead of seeking each key in it.
        format!("UPDATE{update} FROM {rows} WHERE n.{key} BETWEEN j.{key} AND j.{key}")
    }

    fn expand_marker(self, marker: &str) -> Option<&'static str> {
        let (sqlite, postgres) = match marker {
            "skip_locked" => ("", "FOR NO KEY UPDATE OF n SKIP LOCKED"),
            "locked" => ("", "FOR NO KEY UPDATE OF n"),
            "new_seq" => ("NULL", "nextval('notification_numbers')"),
            "now" => ("CAST(round(unixepoch('subsec') * 1000) AS BIGINT)", POSTGRES_NOW),
            "shard" => ("0", "pg_backend_pid() % 16"),
            _ => return None,
        };
        Some(if self == Self::Sqlite { sqlite } else { postgres })
    }
}

/// Replaces each parameter, such as `$2`, with the text that `replacement` gives for its number.
pub fn replace_parameters(text: &str, replacement: impl Fn(usize) -> String) -> String {
    let mut pieces = text.split('$');
    let mut replaced = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_digit()).unwrap_or(piece.len());
        let (number, rest) = piece.split_at(end);
        replaced += &replacement(number.parse().expect("a number follows each `$`"));
        replaced += rest;
    }
    replaced
}

impl Columns {
    pub fn push(&mut self, name: &'static str, postgres_type: &'static str) {
        self.0.push((name, postgres_type));
    }

    /// The number of columns, or `None` if the statement does not run for a row set.
    pub fn width(&self) -> Option<usize> {
        if self.0.is_empty() { None } else { Some(self.0.len()) }
    }

    /// Replaces each parameter with the column of `j` that has its number.
    fn name_parameters(&self, text: &str) -> String {
        replace_parameters(text, |number| format!("j.{}", self.0[number - 1].0))
    }

    fn expand_marker(&self, marker: &str, dialect: Dialect) -> String {
        use Dialect::{Postgres, Sqlite};
        // Lists the columns, each described by its position, name and type.
        let list = |describe: fn(usize, &str, &str) -> String| {
            let columns = self.0.iter().zip(1..).map(|((name, kind), at)| describe(at, name, kind));
            columns.collect::<Vec<_>>().join(", ")
        };
        let names = || list(|_, name, _| name.into());
        let placeholders = || list(|at, _, _| format!("${at}"));
        let arrays = || {
            let arrays = list(|at, _, kind| format!("${at}::{kind}[]"));
            format!("unnest({arrays}) AS j ({})", names())
        };
        match (marker, self.0.first(), dialect) {
            ("columns", ..) => names(),
            ("set", _, Sqlite) => {
                format!("(SELECT {}) AS j", list(|at, name, _| format!("${at} AS {name}")))
            }
            ("set", _, Postgres) => arrays(),
            ("values", _, Sqlite) => format!("VALUES ({})", placeholders()),
            ("values", _, Postgres) => format!("SELECT * FROM {}", arrays()),
            ("listed", _, Sqlite) => format!("({}) = ({})", names(), placeholders()),
            ("listed", Some((name, kind)), Postgres) if self.0.len() == 1 => {
                format!("{name} = ANY($1::{kind}[])")
            }
            ("listed", _, Postgres) => format!("({}) IN (SELECT * FROM {})", names(), arrays()),
            ("lock", _, Sqlite) => String::new(),
            ("lock", Some((key, _)), Postgres) => {
                format!("ORDER BY j.{key} FOR NO KEY UPDATE OF n")
            }
            _ => unreachable!("@{marker} is no marker"),
        }
    }
}
