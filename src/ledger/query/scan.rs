//! Goes through notifications a few at a time, including those that cannot be read.

use super::{filter::NotificationFilter, search::Cursor};
use crate::{
    ledger::{
        error::Result,
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, SqlRow, Store},
    },
    model::{Record, Seq},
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
            tenant: row.text(1),
            id: row.text(2),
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
        let columns = format!("{RECORD}, n.size");
        let found = self.search(filter, &columns, Cursor::After(after.0), ROWS_AT_ONCE).await?;
        found.iter().map(ScannedNotification::read).collect()
    }

    /// The next few rows of the work queue that are numbered below `before`, newest first. It relies
    /// on no other column, because any of them may be damaged.
    pub async fn scan_open(&self, before: Seq) -> Result<Vec<ScannedNotification>> {
        let sql = Sql::new(format!(
            "SELECT {RECORD}, n.size FROM open_notifications AS n WHERE n.seq < $1
             ORDER BY n.seq DESC"
        ));
        let found = self.fetch_all(sql.bind(before).limit(ROWS_AT_ONCE)).await?;
        found.iter().map(ScannedNotification::read).collect()
    }
}
