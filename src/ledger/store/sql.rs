//! Builds a statement and its parameters. `dialect` lists the `@` markers that the text may use.

use super::{
    dialect::{Columns, Dialect},
    sql_value::SqlValue,
};

/// A statement and its parameters. Only the program's own text may go into the statement. Anything
/// from outside must be a parameter.
pub struct Sql<'a> {
    text: String,
    pub(super) parameters: Vec<SqlValue<'a>>,
    /// If there are any columns, the parameters are the rows of a row set, one after another.
    pub(super) columns: Columns,
    /// Whether the connection should cache the prepared statement.
    pub(super) is_reused: bool,
}

impl<'a> Sql<'a> {
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            parameters: Vec::new(),
            columns: Columns::default(),
            is_reused: true,
        }
    }

    pub fn bind(mut self, value: impl Into<SqlValue<'a>>) -> Self {
        self.parameters.push(value.into());
        self
    }

    pub fn push(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    /// Keeps a statement out of the cache, because its text will not be used again.
    pub fn once(self) -> Self {
        Self { is_reused: false, ..self }
    }

    /// If there is a value, adds `AND condition` and binds the value to each `?` in the condition.
    pub fn and(self, condition: &str, value: Option<impl Into<SqlValue<'a>>>) -> Self {
        let Some(value) = value else { return self };
        let placeholder = format!("${}", self.parameters.len() + 1);
        self.push(" AND ").push(&condition.replace('?', &placeholder)).bind(value)
    }

    /// Adds `AND condition`, with each `?` in the condition standing for the list of all the values.
    pub fn and_any(
        mut self,
        condition: &str,
        values: impl IntoIterator<Item: Into<SqlValue<'a>>>,
    ) -> Self {
        let first = self.parameters.len() + 1;
        self.parameters.extend(values.into_iter().map(Into::into));
        let placeholders: Vec<_> =
            (first..=self.parameters.len()).map(|number| format!("${number}")).collect();
        let list = if placeholders.is_empty() { "NULL".into() } else { placeholders.join(", ") };
        self.is_reused &= placeholders.len() < 16;
        self.push(" AND ").push(&condition.replace('?', &list))
    }

    pub fn limit(self, limit: usize) -> Self {
        let clause = format!(" LIMIT ${}", self.parameters.len() + 1);
        self.push(&clause).bind(limit)
    }

    /// Replaces the text, and keeps the parameters.
    pub fn map_text(self, map: impl FnOnce(&str) -> String) -> Self {
        Self { text: map(&self.text), ..self }
    }

    /// About how many bytes its parameters take.
    pub(super) fn size(&self) -> usize {
        self.parameters.iter().map(SqlValue::size).sum()
    }

    pub(super) fn into_owned(self) -> Sql<'static> {
        let Self { text, parameters, columns, is_reused } = self;
        let parameters = parameters.into_iter().map(SqlValue::into_owned).collect();
        Sql { text, parameters, columns, is_reused }
    }

    pub(super) fn to_text(&self, dialect: Dialect) -> String {
        dialect.expand(&self.text, &self.columns)
    }
}
