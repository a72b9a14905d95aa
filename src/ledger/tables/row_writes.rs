//! The statements that put changed notifications into their tables, with their new history.

use std::sync::Arc;

use super::{history::store_identities, notifications::seq_rows};
use crate::{
    ledger::{
        encoding::{history::Identities, json},
        notification_table::NotificationTable,
        rows::{RowExtras, fixed_columns, mutable_columns},
        store::{RowSet, Sql, SqlValue, row},
    },
    model::{HistoryEntry, Record},
};

/// A notification to insert, update, or move to the other table.
pub struct RowWrite {
    pub record: Arc<Record>,
    /// The row as it was read.
    pub extras: RowExtras,
    pub new_entries: Vec<HistoryEntry>,
}

pub fn row_statements(writes: &[RowWrite]) -> Vec<Sql<'_>> {
    let mut identities = Identities::default();
    let mut overflow = Vec::new();
    let mut histories = Vec::with_capacity(writes.len());
    for RowWrite { record, extras, new_entries } in writes {
        let mut history = extras.history.clone();
        for entry in new_entries {
            if !history.append(entry, record.created_at, &mut identities) {
                overflow.push(row! {
                    seq: record.seq,
                    position: entry.position,
                    at: entry.at,
                    reason: <&str>::from(entry.reason),
                    event: json(&entry.event),
                });
            }
        }
        histories.push(history.0);
    }

    let mut statements = store_identities(&identities);
    for table in NotificationTable::BOTH {
        let mut to_insert = Vec::new();
        let mut to_update = Vec::new();
        let mut to_delete = Vec::new();
        for (write, history) in writes.iter().zip(&mut histories) {
            let was_here = write.extras.table == Some(table);
            match (was_here, write.extras.table_for(&write.record) == table) {
                (false, true) => to_insert.push((write, std::mem::take(history))),
                // An update is given only the new lines, which it appends to the stored ones.
                (true, true) => {
                    to_update.push((write, history.split_off(write.extras.history.0.len())))
                }
                (true, false) => to_delete.push(write.record.seq),
                (false, false) => {}
            }
        }
        statements.extend(updates(table, to_update));
        statements.extend(whole_rows(to_insert).insert_into(table.name()));
        statements.extend(seq_rows(&to_delete).delete_from(table.name()));
    }
    statements.extend(overflow.into_iter().collect::<RowSet>().insert_into("history_overflow"));
    statements
}

fn whole_rows(writes: Vec<(&RowWrite, String)>) -> RowSet<'_> {
    let rows = writes.into_iter().map(|(RowWrite { record, extras, .. }, history)| {
        let history = ("history", SqlValue::from(history));
        fixed_columns(record, extras.size)
            .into_iter()
            .chain(mutable_columns(record, extras.set_aside_at))
            .chain([history])
    });
    rows.collect()
}

fn updates(table: NotificationTable, writes: Vec<(&RowWrite, String)>) -> Vec<Sql<'_>> {
    let Some((first, _)) = writes.first() else { return Vec::new() };
    let changes = (3..).zip(mutable_columns(&first.record, None));
    let changes: String = changes.map(|(at, (name, _))| format!(", {name} = ${at}")).collect();
    let update = format!("@update {} AS n SET history = n.history || $2{changes}", table.name());
    let rows = writes.into_iter().map(|(RowWrite { record, extras, .. }, new_lines)| {
        let columns = mutable_columns(record, extras.set_aside_at);
        row! { seq: record.seq, new_lines: new_lines }.into_iter().chain(columns)
    });
    rows.collect::<RowSet>().statements(&update)
}
