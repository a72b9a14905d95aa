//! Goes through the notifications that match a filter, oldest first, however many there are.

use super::{filter::NotificationFilter, search::Cursor};
use crate::{
    ledger::{
        error::Result,
        rows::{RECORD, RECORD_WIDTH},
        store::{SqlRow, Store},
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
        self.scan_from(filter, Cursor::After(after.0)).await
    }

    /// Like [`Self::scan`], but newest first, so that it never comes to what arrives meanwhile.
    pub async fn scan_backwards(
        &self,
        filter: &NotificationFilter,
        before: Seq,
    ) -> Result<Vec<ScannedNotification>> {
        self.scan_from(filter, Cursor::Before(before.0)).await
    }

    async fn scan_from(
        &self,
        filter: &NotificationFilter,
        cursor: Cursor,
    ) -> Result<Vec<ScannedNotification>> {
        let columns = format!("{RECORD}, n.size");
        let found = self.search(filter, &columns, cursor, ROWS_AT_ONCE).await?;
        found.iter().map(ScannedNotification::read).collect()
    }
}
