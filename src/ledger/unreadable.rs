//! Sets aside a notification that cannot be read, so that it stops no other.
//!
//! Such a row is moved to a queue that no worker takes from. Nothing else in it is changed, and it
//! is put back as soon as it can be read again.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    Backlog, Change, Filter, Ledger, LedgerError, Result, Work,
    batch::OrderName,
    rows::{RECORD, RECORD_WIDTH, SET_ASIDE},
    store::{Row, Sql, Store, Transaction, row},
};
use crate::model::{
    Evidence, FixedRequest, Marks, Message, Original, Rank, Record, Seq, State, VendorName,
};

const HISTORY_IS_AHEAD: &str = "its history has entries that its stored state does not know of";

impl Transaction<'_> {
    /// Reads a record from each locked row, in order. A row that cannot be read is set aside.
    pub(super) async fn readable(&mut self, rows: &[Row]) -> Result<Vec<Option<Record>>> {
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
        // Such a row can be read, but the next entry of its history would fail the whole commit.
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
        let set = records.map(|it| row! { seq: it.seq, entries: it.facts.entries }).collect();
        let sql = "SELECT j.seq FROM @set WHERE EXISTS
                   (SELECT 1 FROM history AS h WHERE h.seq = j.seq AND h.position > j.entries)";
        self.all_over(set, sql).await?.iter().map(Row::seq).collect()
    }

    pub(super) async fn set_aside(&mut self, seq: Seq, error: &LedgerError) -> Result<()> {
        self.rows_set_aside.insert(seq);
        let sql = Sql::new(format!(
            "UPDATE notifications SET queue = {SET_ASIDE}, due_at = $2, movable_on = NULL,
                 expiring_at = NULL, witness_at = NULL
             WHERE seq = $1 AND coalesce(queue, 0) <> {SET_ASIDE} RETURNING tenant, id"
        ));
        for row in self.all(sql.bind(seq).bind(self.now)).await? {
            let (tenant, id) = (row.text(0), row.text(1));
            tracing::error!(tenant, id, seq = seq.0, %error, "a notification is set aside");
        }
        Ok(())
    }
}

impl Store {
    pub(super) async fn set_aside(&self, seq: Seq, error: &LedgerError) -> Result<()> {
        let mut transaction = self.begin().await?;
        transaction.set_aside(seq, error).await?;
        transaction.commit().await
    }

    /// The vendor's rows that are set aside.
    pub async fn unreadable(&self, vendor: &VendorName) -> Result<Option<Backlog>> {
        let rows = format!(
            "FROM notifications @by(notifications_due)
             WHERE queue = {SET_ASIDE} AND vendor = $1 AND due_at IS NOT NULL"
        );
        let sql = format!(
            "SELECT (SELECT count(*) {rows}), id, 'seq-' || seq, due_at {rows} ORDER BY due_at"
        );
        let Some(row) = self.all(Sql::new(sql).bind(vendor).limit(1)).await?.pop() else {
            return Ok(None);
        };
        // The ID itself may be what is damaged.
        let oldest_id = row.parsed(1).or_else(|_| row.parsed(2))?;
        Ok(Some(Backlog { count: row.count(0)?, oldest_id, oldest_since: row.time(3)? }))
    }

    /// Some of the rows that are set aside, numbered above `after`.
    pub async fn rows_set_aside(&self, after: Seq, limit: usize) -> Result<Vec<Seq>> {
        // `+ 0` keeps PostgreSQL from walking the whole table in order.
        let sql = Sql::new(format!(
            "SELECT seq FROM notifications @by(notifications_due)
             WHERE queue = {SET_ASIDE} AND due_at IS NOT NULL AND seq + 0 > $1 ORDER BY seq + 0"
        ));
        self.all(sql.bind(after).limit(limit)).await?.iter().map(Row::seq).collect()
    }

    /// Reads all that a worker would, and fails with [`LedgerError::Unreadable`] if it cannot.
    pub(super) async fn read_in_full(&self, seq: Seq) -> Result<Option<Record>> {
        let sql = Sql::new(format!(
            "SELECT {RECORD}, (SELECT message FROM contents WHERE seq = n.seq),
                    (SELECT coalesce(max(position), 0) FROM history WHERE seq = n.seq), n.state
             FROM notifications AS n WHERE n.seq = $1"
        ));
        let Some(row) = self.all(sql.bind(seq)).await?.pop() else { return Ok(None) };
        let record = row.record()?;
        if row.count::<u32>(RECORD_WIDTH + 1)? > record.facts.entries {
            return Err(LedgerError::Unreadable(HISTORY_IS_AHEAD.into()));
        }
        if row.parsed::<State>(RECORD_WIDTH + 2)? != record.state() {
            return Err(LedgerError::Unreadable("its stored state has been replaced".into()));
        }
        if !record.is_erased() {
            row.json_of::<Message>("content", RECORD_WIDTH)?;
        }
        let requests = Sql::new("SELECT request FROM requests WHERE seq = $1").bind(seq);
        for request in self.all(requests).await? {
            request.json_of::<FixedRequest>("request", 0)?;
        }
        Ok(Some(record))
    }
}

impl Ledger {
    /// Returns the record if the row can now be read. It first hears of what it has missed.
    pub async fn put_back(&self, seq: Seq) -> Result<Option<Arc<Record>>> {
        let record = match self.read_in_full(seq).await {
            Ok(Some(record)) => record,
            Ok(None) | Err(LedgerError::Unreadable(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut missed = vec![Evidence::WasSetAside(self.last_clock_step().await?.size_for(seq))];
        missed.extend(self.standing().await?.gap_if_live()?.map(Evidence::Forgotten));
        missed.extend(self.bar_on_replay(&record).await?);
        missed.push(Evidence::PutBack);
        let changes = missed.into_iter().map(|evidence| Change::new(seq, evidence)).collect();
        Ok(Some(self.work(Work { changes, claim: None }).await?.only_change()?.record))
    }

    /// The cancellation that a replay gets once its original is sent after all, or cancelled.
    async fn bar_on_replay(&self, replay: &Record) -> Result<Option<Evidence>> {
        let mut original = replay.facts.replay_of.clone();
        while let Some(Original::Notification(id)) = original {
            let filter =
                Filter { tenant: Some(replay.tenant.clone()), id: Some(id), ..Filter::default() };
            let Some(found) = self.page(&filter, None, 1).await?.items.pop() else { break };
            if let Some(cancel) = found.record.bars_replays() {
                return Ok(Some(cancel));
            }
            original = found.record.facts.replay_of;
        }
        Ok(None)
    }
}

impl Transaction<'_> {
    /// What the indexed columns say of the effects that these rows hold. An unreadable row may have
    /// been sent, so it still keeps another with the same effect from going out.
    pub(super) async fn effects_held_by(
        &mut self,
        seqs: &BTreeSet<Seq>,
    ) -> Result<BTreeMap<OrderName, Marks>> {
        let sql = "SELECT n.tenant, n.order_id, n.effect, n.order_rank, n.id
            FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq AND n.effect IS NOT NULL
              AND n.order_id IS NOT NULL AND n.state IN ('PENDING', 'SENDING', 'UNKNOWN', 'SENT')";
        let mut held = BTreeMap::<_, Marks>::new();
        for row in self.all_over(seqs.iter().map(|&seq| row! { seq: seq }).collect(), sql).await? {
            let marks = held.entry((row.parsed(0)?, row.get(1)?)).or_default();
            marks.count_as_sent(row.get(2)?, Rank(row.get(3)?), &row.parsed(4)?);
        }
        Ok(held)
    }
}
