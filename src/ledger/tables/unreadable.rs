//! Sets aside a notification that cannot be read, so that it holds up no other.
//!
//! Its row moves to a queue that no worker claims from, and its stored state is left as it is.
//! `Ledger::put_back` returns it to work as soon as it can be read again.

use std::collections::BTreeSet;

use crate::{
    ledger::{
        error::{LedgerError, Result},
        queues::SET_ASIDE,
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{Message, Record, RenderedRequest, Seq, State},
};

const HISTORY_IS_AHEAD: &str = "its history has entries that its stored state does not know of";

impl Transaction<'_> {
    /// Reads a record from each locked row, in order. A row that cannot be read is set aside, and
    /// gives `None`.
    pub async fn read_or_set_aside(&mut self, rows: &[SqlRow]) -> Result<Vec<Option<Record>>> {
        let mut records = Vec::with_capacity(rows.len());
        for row in rows {
            match row.record() {
                Ok(record) => records.push(Some(record)),
                Err(error) => {
                    self.set_aside(row.seq()?, &error).await?;
                    records.push(None);
                }
            }
        }
        // A record that is behind its history can be read, but its next history entry would
        // collide with a stored one, and fail the whole commit.
        if self.is_careful {
            let outdated = self.behind_their_history(records.iter().flatten()).await?;
            for &seq in &outdated {
                self.set_aside(seq, &LedgerError::Unreadable(HISTORY_IS_AHEAD.into())).await?;
            }
            for record in &mut records {
                record.take_if(|record| outdated.contains(&record.seq));
            }
        }
        Ok(records)
    }

    async fn behind_their_history(
        &mut self,
        records: impl Iterator<Item = &Record>,
    ) -> Result<BTreeSet<Seq>> {
        let set = records
            .map(|record| row! { seq: record.seq, entries: record.delivery_state.history_len })
            .collect();
        let sql = "SELECT j.seq FROM @set WHERE EXISTS
                   (SELECT 1 FROM history AS h WHERE h.seq = j.seq AND h.position > j.entries)";
        self.fetch_for_rows(set, sql).await?.iter().map(SqlRow::seq).collect()
    }

    pub async fn set_aside(&mut self, seq: Seq, error: &LedgerError) -> Result<()> {
        self.rows_set_aside.insert(seq);
        let sql = Sql::new(format!(
            "UPDATE notifications SET queue = {SET_ASIDE}, due_at = $2, movable_on = NULL,
                 expiring_at = NULL, witness_at = NULL
             WHERE seq = $1 AND coalesce(queue, 0) <> {SET_ASIDE} RETURNING tenant, id"
        ));
        for row in self.fetch_all(sql.bind(seq).bind(self.now)).await? {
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
            "SELECT seq FROM notifications @by(notifications_due)
             WHERE queue = {SET_ASIDE} AND due_at IS NOT NULL AND seq + 0 > $1 ORDER BY seq + 0"
        ));
        self.fetch_all(sql.bind(after).limit(limit)).await?.iter().map(SqlRow::seq).collect()
    }

    /// Reads everything that a worker would, and fails with [`LedgerError::Unreadable`] if any of
    /// it is damaged. Returns `None` if there is no such notification.
    pub(in crate::ledger) async fn check_readable(&self, seq: Seq) -> Result<Option<Record>> {
        let sql = Sql::new(format!(
            "SELECT {RECORD}, (SELECT message FROM contents WHERE seq = n.seq),
                    (SELECT coalesce(max(position), 0) FROM history WHERE seq = n.seq), n.state
             FROM notifications AS n WHERE n.seq = $1"
        ));
        let Some(row) = self.fetch_all(sql.bind(seq)).await?.pop() else { return Ok(None) };
        let record = row.record()?;
        if row.count::<u32>(RECORD_WIDTH + 1)? > record.delivery_state.history_len {
            return Err(LedgerError::Unreadable(HISTORY_IS_AHEAD.into()));
        }
        if row.parsed::<State>(RECORD_WIDTH + 2)? != record.state() {
            return Err(LedgerError::Unreadable("its stored state has been replaced".into()));
        }
        if !record.is_erased() {
            row.json_of::<Message>("content", RECORD_WIDTH)?;
        }
        let requests = Sql::new("SELECT request FROM requests WHERE seq = $1").bind(seq);
        for request in self.fetch_all(requests).await? {
            request.json_of::<RenderedRequest>("request", 0)?;
        }
        Ok(Some(record))
    }
}
