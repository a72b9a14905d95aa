//! Sets aside a notification that cannot be read, so that it holds up no other.
//!
//! Its row moves to a queue that no worker claims from. The move does not alter its stored state.
//! `Ledger::put_back` returns it to work as soon as it can be read again. Any other change to it
//! leaves it set aside, because it has yet to be given the inputs that it missed.

use std::{collections::BTreeSet, sync::Arc};

use super::notifications::{LockedRow, seq_rows};
use crate::{
    ledger::{
        encoding::request,
        error::{LedgerError, Result},
        notification_table::NotificationTable,
        queues::SET_ASIDE,
        rows::{AFTER_EXTRAS, EXTRAS, RECORD},
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{Record, Seq, State},
};

/// A record that is behind its history can be read, but it may have forgotten a call.
fn history_is_ahead() -> LedgerError {
    LedgerError::Unreadable("its history has entries that its stored state does not know of".into())
}

/// Reads a row that starts with [`RECORD`] and [`EXTRAS`].
fn read_row(row: &SqlRow, table: NotificationTable) -> Result<LockedRow> {
    let record = row.record()?;
    let extras = row.extras(table);
    if extras.history.entry_count() > record.delivery_state.history_len as usize {
        return Err(history_is_ahead());
    }
    Ok(LockedRow { record: record.into(), extras })
}

impl Transaction<'_> {
    /// Reads each locked row of `table`, in order. A row that cannot be read is set aside, and
    /// gives `None`.
    pub async fn read_or_set_aside(
        &mut self,
        rows: &[SqlRow],
        table: NotificationTable,
    ) -> Result<Vec<Option<LockedRow>>> {
        let mut read = Vec::with_capacity(rows.len());
        for row in rows {
            match read_row(row, table) {
                Ok(locked) => read.push(Some(locked)),
                Err(error) => {
                    self.set_aside(row.seq()?, &error).await?;
                    read.push(None);
                }
            }
        }
        // If the unknown entries are in the overflow table, the record's next entry would collide
        // with one of them, and fail the whole commit.
        if self.is_careful {
            let records: Vec<_> = read.iter().flatten().map(|locked| &*locked.record).collect();
            let outdated = self.with_unknown_overflow_entries(&records).await?;
            for &seq in &outdated {
                self.set_aside(seq, &history_is_ahead()).await?;
            }
            for locked in &mut read {
                locked.take_if(|locked| outdated.contains(&locked.record.seq));
            }
        }
        Ok(read)
    }

    async fn with_unknown_overflow_entries(
        &mut self,
        records: &[&Record],
    ) -> Result<BTreeSet<Seq>> {
        let set = records
            .iter()
            .map(|record| row! { seq: record.seq, entries: record.delivery_state.history_len })
            .collect();
        let sql = "@each SELECT seq FROM history_overflow WHERE seq = $1 AND position > $2 LIMIT 1";
        self.fetch_for_rows(set, sql).await?.iter().map(SqlRow::seq).collect()
    }

    pub async fn set_aside(&mut self, seq: Seq, error: &LedgerError) -> Result<()> {
        self.rows_set_aside.insert(seq);
        let update = format!(
            "UPDATE @table SET queue = {SET_ASIDE}, due_at = $2, movable_on = NULL,
                 expiring_at = NULL, canary_at = NULL
             WHERE seq = $1 AND coalesce(queue, 0) <> {SET_ASIDE} RETURNING tenant, id"
        );
        for table in NotificationTable::BOTH {
            let update = Sql::new(table.fill_in(&update)).bind(seq).bind(self.now);
            let Some(row) = self.fetch_all(update).await?.pop() else { continue };
            if table == NotificationTable::Finished {
                let reopen = "INSERT INTO open_notifications SELECT * FROM finished_notifications WHERE seq = $1";
                self.execute(Sql::new(reopen).bind(seq)).await?;
                self.delete(table.name(), seq_rows(&[seq])).await?;
            }
            let tenant = row.text(0);
            let id = row.text(1);
            tracing::error!(tenant, id, seq = seq.0, %error, "a notification is set aside");
        }
        Ok(())
    }
}

impl Store {
    pub(in crate::ledger) async fn set_aside(&self, seq: Seq, error: &LedgerError) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.set_aside(seq, error).await?;
        transaction.commit().await
    }

    /// Up to `limit` of the notifications that are set aside, numbered above `after`.
    pub async fn rows_set_aside(&self, after: Seq, limit: usize) -> Result<Vec<Seq>> {
        // `+ 0` keeps PostgreSQL from walking the whole table in order.
        let sql = Sql::new(format!(
            "SELECT seq FROM open_notifications @by(open_due)
             WHERE queue = {SET_ASIDE} AND due_at IS NOT NULL AND seq + 0 > $1 ORDER BY seq + 0"
        ));
        self.fetch_all(sql.bind(after).limit(limit)).await?.iter().map(SqlRow::seq).collect()
    }

    /// Reads everything that a worker would, and fails with [`LedgerError::Unreadable`] if any of
    /// it is damaged. Returns `None` if there is no such notification.
    pub(in crate::ledger) async fn check_readable(&self, seq: Seq) -> Result<Option<Record>> {
        let sql = Sql::new(format!(
            "SELECT {RECORD}, {EXTRAS}, n.state,
                    (SELECT coalesce(max(position), 0) FROM history_overflow WHERE seq = n.seq)
             FROM @table AS n WHERE n.seq = $1"
        ));
        let Some(row) = self.fetch_all(sql.bind(seq).in_both_tables()).await?.pop() else {
            return Ok(None);
        };
        // Nothing is written, so it does not matter which table the row came from.
        let record = read_row(&row, NotificationTable::Open)?.record;
        if row.count::<u32>(AFTER_EXTRAS + 1)? > record.delivery_state.history_len {
            return Err(history_is_ahead());
        }
        if row.parsed::<State>(AFTER_EXTRAS)? != record.state() {
            return Err(LedgerError::Unreadable("its stored state has been replaced".into()));
        }
        if !record.is_erased() {
            let message = self.content(seq, None).await?.message;
            let requests = Sql::new("SELECT request FROM requests WHERE seq = $1").bind(seq);
            for stored in self.fetch_all(requests).await? {
                request::decode(stored.get(0)?, &message)?;
            }
        }
        Ok(Some(Arc::unwrap_or_clone(record)))
    }
}
