//! Goes through the notifications that match a filter, oldest first, however many there are.

use super::filter::{NotificationFilter, RowFilter};
use crate::{
    ledger::{
        error::Result,
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, SqlRow, Store},
    },
    model::{Record, Seq, State},
};

const ROWS_AT_ONCE: usize = 500;

/// A notification that a scan has found, whether or not it can be read.
pub struct ScannedNotification {
    pub seq: Seq,
    pub tenant: String,
    pub id: String,
    /// About how many bytes its content has, or had before it was erased.
    pub size: u64,
    /// `None` if its stored state cannot be read.
    pub record: Option<Record>,
}

impl ScannedNotification {
    /// Reads [`RECORD`], followed by the `size` column.
    pub(in crate::ledger) fn read(row: &SqlRow) -> Result<Self> {
        Ok(Self {
            seq: row.seq()?,
            tenant: row.get(1)?,
            id: row.get(2)?,
            size: row.count(RECORD_WIDTH).unwrap_or(0),
            record: row.record().ok(),
        })
    }
}

impl Store {
    /// The next few matches that are numbered above `after`. The result is empty at the end.
    pub async fn scan(
        &self,
        filter: &NotificationFilter,
        after: Seq,
    ) -> Result<Vec<ScannedNotification>> {
        let row_filter = RowFilter::of(filter);
        let select = |from: &str| Sql::new(format!("SELECT {RECORD}, n.size FROM {from}"));
        let joined = |table: &str| {
            select(&format!("{table} AS s CROSS JOIN notifications AS n WHERE n.seq = s.seq"))
        };
        let whole = || select("notifications AS n WHERE true");
        let is_unsent = filter.state.is_some_and(|state| state != State::Sent);
        // Follow the index that is likely to have the fewest rows.
        let (sql, order) = match (&row_filter.address, &row_filter.label) {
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
        let sql = row_filter.add_to(sql).and(&format!("{order} > ?"), Some(after));
        let found =
            self.fetch_all(sql.push(&format!(" ORDER BY {order} LIMIT {ROWS_AT_ONCE}"))).await?;
        found.iter().map(ScannedNotification::read).collect()
    }
}
