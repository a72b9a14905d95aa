//! Goes through the rows that match a filter, oldest first, however many there are.

use serde::{Deserialize, Serialize};

use super::Filter;
use crate::{
    ledger::{
        Result,
        read::filtered,
        rows::{RECORD, RECORD_WIDTH},
        store::{Row, Sql, Store},
    },
    model::{Record, Seq, State, canonical_address},
};

const ROWS_AT_ONCE: usize = 500;

/// A row that a walk has come to.
pub struct Matched {
    pub seq: Seq,
    pub tenant: String,
    pub id: String,
    /// About how many bytes its content has, or had before it was erased.
    pub size: u64,
    /// `None` if its stored state cannot be read.
    pub record: Option<Record>,
}

impl Matched {
    /// From [`RECORD`] and the row's size.
    pub(in crate::ledger) fn read(row: &Row) -> Result<Self> {
        Ok(Self {
            seq: row.seq()?,
            tenant: row.get(1)?,
            id: row.get(2)?,
            size: row.count(RECORD_WIDTH).unwrap_or(0),
            record: row.record().ok(),
        })
    }
}

/// A filter that is tested row by row. Given a label or a recipient, [`filtered`] makes SQLite
/// list every row that has it, and a walk would do that again for each page.
#[derive(Serialize, Deserialize)]
pub(in crate::ledger) struct Conditions {
    address: Option<String>,
    label: Option<(String, String)>,
    columns: Filter,
}

impl Conditions {
    pub fn of(filter: &Filter) -> Self {
        Self {
            address: filter.to.as_deref().map(canonical_address),
            label: filter.label.clone(),
            columns: Filter { to: None, label: None, ..filter.clone() },
        }
    }

    /// Adds them to a query of `notifications AS n`.
    pub fn add_to<'a>(&'a self, sql: Sql<'a>) -> Sql<'a> {
        let mut sql = filtered(sql, &self.columns).and(
            "EXISTS (SELECT 1 FROM contents WHERE seq = n.seq AND address = ?)",
            self.address.as_ref(),
        );
        if let Some((name, value)) = &self.label {
            let labelled = "EXISTS (SELECT 1 FROM labels WHERE seq = n.seq AND name = ?";
            sql = sql.and(labelled, Some(name)).and("value = ?)", Some(value));
        }
        sql
    }
}

impl Store {
    /// The next few matches that are numbered above `after`. It is empty at the end.
    pub async fn matches(&self, filter: &Filter, after: Seq) -> Result<Vec<Matched>> {
        let conditions = Conditions::of(filter);
        let select = |from: &str| Sql::new(format!("SELECT {RECORD}, n.size FROM {from}"));
        let joined = |table: &str| {
            select(&format!("{table} AS s CROSS JOIN notifications AS n WHERE n.seq = s.seq"))
        };
        let whole = || select("notifications AS n WHERE true");
        let is_unsent = filter.state.is_some_and(|state| state != State::Sent);
        // It follows the index that is likely to have the fewest rows.
        let (sql, order) = match (&conditions.address, &conditions.label) {
            (Some(address), _) => (joined("contents").and("s.address = ?", Some(address)), "s.seq"),
            _ if filter.order.is_some() || filter.vendor_message_id.is_some() => {
                (whole(), "n.seq + 0")
            }
            (None, Some((name, value))) if !is_unsent => {
                let sql = joined("labels").and("s.name = ?", Some(name));
                (sql.and("s.value = ?", Some(value)), "s.seq")
            }
            (None, _) => (whole(), "n.seq"),
        };
        let sql = conditions.add_to(sql).and(&format!("{order} > ?"), Some(after));
        let found = self.all(sql.push(&format!(" ORDER BY {order} LIMIT {ROWS_AT_ONCE}"))).await?;
        found.iter().map(Matched::read).collect()
    }
}
