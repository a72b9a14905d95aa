//! Turns statements into sqlx's queries.

use sqlx::{AssertSqlSafe, postgres::PgArguments};

use crate::ledger::store::{
    dialect::{Dialect, replace_parameters},
    sql::Sql,
    sql_value::SqlValue,
};

type Query = sqlx::query::Query<'static, sqlx::Postgres, PgArguments>;

pub fn query(sql: &Sql) -> Query {
    let query = sqlx::query(AssertSqlSafe(sql.to_text(Dialect::Postgres)));
    bind(query.persistent(sql.is_reused), sql)
}

/// Joins statements that write into one query, which takes one round trip. Its one row has the
/// number of rows that each statement changed. Selecting those numbers also makes the server run
/// the statements in order.
pub fn joined_query(statements: &[Sql]) -> Query {
    let mut steps = Vec::new();
    let mut counts = Vec::new();
    let mut earlier_parameters = 0;
    for (step, sql) in statements.iter().enumerate() {
        let text = sql.to_text(Dialect::Postgres);
        let text = replace_parameters(&text, |number| format!("${}", earlier_parameters + number));
        steps.push(format!("step{step} AS ({text} RETURNING 1)"));
        counts.push(format!("(SELECT count(*) FROM step{step})"));
        earlier_parameters += sql.columns.width().unwrap_or(sql.parameters.len());
    }
    let text = format!("WITH {} SELECT {}", steps.join(", "), counts.join(", "));
    statements.iter().fold(sqlx::query(AssertSqlSafe(text)), bind)
}

/// Binds the parameters: one by one, or as an array for each column of a row set.
fn bind(query: Query, sql: &Sql) -> Query {
    let Some(width) = sql.columns.width() else {
        return sql.parameters.iter().fold(query, |query, value| match value {
            SqlValue::Integer(integer) => query.bind(*integer),
            SqlValue::Text(text) => query.bind(text.as_deref()),
            SqlValue::Bytes(bytes) => query.bind(bytes.as_deref()),
        });
    };
    sql.parameters.iter().take(width).enumerate().fold(query, |query, (column, first)| {
        let values = sql.parameters.iter().skip(column).step_by(width);
        // `unnest` pads a short array with nulls, so a column that has only nulls is sent empty.
        let is_left_out = column > 0 && values.clone().all(SqlValue::is_null);
        let values = values.take(if is_left_out { 0 } else { usize::MAX });
        match first {
            SqlValue::Integer(_) => {
                query.bind(values.map(SqlValue::as_integer).collect::<Vec<_>>())
            }
            SqlValue::Text(_) => query.bind(values.map(SqlValue::as_text).collect::<Vec<_>>()),
            SqlValue::Bytes(_) => query.bind(values.map(SqlValue::as_bytes).collect::<Vec<_>>()),
        }
    })
}
