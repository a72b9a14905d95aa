//! Reads histories, from the `history` column and from the overflow table.

use std::collections::BTreeMap;

use crate::{
    ledger::{
        encoding::{
            history::{HistoryColumn, Identities},
            json,
        },
        error::Result,
        notification_table::column_of,
        store::{RowSet, Sql, SqlRow, Store, row},
    },
    model::{HistoryEntry, HistoryEvent, Record, Time},
};

pub const SELECT_IDENTITIES: &str = "SELECT hash, identity FROM vendor_identities";
/// The columns that [`join_history`] reads from `history_overflow`.
pub const OVERFLOW_ENTRY: &str = "position, at, reason, event";

/// A history entry, with the start of the vendor's reply if one is stored.
pub struct StoredEntry {
    pub entry: HistoryEntry,
    pub reply: Option<String>,
}

/// The entries of one history by their position. An entry that cannot be read is `None`.
pub type History = BTreeMap<u32, Option<HistoryEntry>>;

/// Reads the rows of [`SELECT_IDENTITIES`], and leaves out any that is damaged.
pub fn read_identities(rows: &[SqlRow]) -> Identities {
    Identities(rows.iter().filter_map(|row| Some((row.get(0).ok()?, row.json(1).ok()?))).collect())
}

/// Statements that store those of the identities that are new.
pub fn store_identities(identities: &Identities) -> Vec<Sql<'static>> {
    let rows = identities.0.iter().map(|(hash, known)| row! { hash: *hash, identity: json(known) });
    let insert = "INSERT INTO vendor_identities (@columns) @values ON CONFLICT DO NOTHING";
    rows.collect::<RowSet>().statements(insert)
}

pub fn join_history(
    column: &HistoryColumn,
    overflow: &[SqlRow],
    created_at: Time,
    identities: &Identities,
) -> History {
    let entries = column.entries(created_at, identities).into_iter().map(Result::ok);
    let mut history: History = (1..).zip(entries).collect();
    for row in overflow {
        history.insert(row.count(0).unwrap_or_default(), row.entry().ok());
    }
    history
}

impl Store {
    /// The history, oldest first, without any entry that was added after `record` was read.
    pub async fn history(&self, record: &Record) -> Result<Vec<StoredEntry>> {
        let length = record.delivery_state.history_len;
        let select = |text: String| self.fetch_all(Sql::new(text).bind(record.seq));
        let column = select(format!("SELECT {}", column_of("history", "$1"))).await?;
        let column = column.first().and_then(|row| row.lossy_text(0)).unwrap_or_default();
        let column = HistoryColumn(column);
        let mut overflow = Vec::new();
        if column.entry_count() < length as usize {
            let sql = format!("SELECT {OVERFLOW_ENTRY} FROM history_overflow WHERE seq = $1");
            overflow = select(sql).await?;
        }
        let identities = read_identities(&self.fetch_all(Sql::new(SELECT_IDENTITIES)).await?);
        let mut replies = BTreeMap::new();
        for row in select("SELECT position, body FROM replies WHERE seq = $1".into()).await? {
            replies.insert(row.count::<u32>(0)?, row.get(1).unwrap_or_default());
        }

        let mut entries = Vec::new();
        let mut at = record.created_at;
        for (position, entry) in join_history(&column, &overflow, record.created_at, &identities) {
            // One damaged entry does not hide the others. `ledger verify` reports it.
            let reason = record.reason();
            let entry =
                entry.unwrap_or(HistoryEntry { position, at, reason, event: HistoryEvent::Other });
            at = entry.at;
            if position <= length {
                entries.push(StoredEntry { entry, reply: replies.remove(&position).flatten() });
            }
        }
        Ok(entries)
    }
}
