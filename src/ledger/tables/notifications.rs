//! Finds, locks and loads the notifications that a transaction will change.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::{
    ledger::{
        error::Result,
        notification_table::{LAST_SEQ, NotificationTable, from_either_table},
        requests::{AdmissionPayload, Routing},
        rows::{EXTRAS, RECORD, RowExtras},
        store::{RowSet, Sql, SqlRow, Store, Transaction, row},
    },
    model::{IdempotencyKey, Message, MessageDefaults, PayloadHash, Record, Seq},
};

/// The IDs that stored notifications have taken, each by the key that is derived from it.
pub type TakenIds = HashMap<IdempotencyKey, TakenId>;

/// What is needed to tell a duplicate of a stored notification from a conflict with it.
pub struct TakenId {
    pub seq: Seq,
    /// `None` if the notification is erased.
    pub hash: Option<PayloadHash>,
    pub defaults: MessageDefaults,
}

impl TakenId {
    /// Whether the payload has the same content as the notification that has taken its ID.
    pub fn is_duplicate(&self, payload: &AdmissionPayload) -> bool {
        // If the stored notification is erased, nothing is left to compare the payload with.
        let Some(stored_hash) = &self.hash else { return true };
        // The config's defaults may have changed, so the payload is hashed with the stored defaults.
        let is_stored = |message: &Message| message.hash(&self.defaults) == *stored_hash;
        match payload {
            AdmissionPayload::IdOnly => true,
            AdmissionPayload::Routed(_, routing) if routing.defaults == self.defaults => {
                routing.hash == *stored_hash
            }
            AdmissionPayload::Routed(
                notification,
                Routing { as_submitted: Some(submitted), .. },
            ) => {
                let attachments = notification.message.attachments.clone();
                is_stored(&Message { attachments, ..Message::clone(submitted) })
            }
            AdmissionPayload::Routed(notification, _) | AdmissionPayload::Refused(notification) => {
                is_stored(&notification.message)
            }
        }
    }
}

impl Store {
    /// Finds which of these keys are taken, outside any transaction.
    pub async fn taken_ids(&self, keys: &[IdempotencyKey]) -> Result<TakenIds> {
        let set = keys.iter().map(|key| row! { idempotency_key: key }).collect();
        let sql = "@each SELECT k.seq, k.idempotency_key, c.payload_hash, c.defaults
            FROM notification_keys AS k LEFT JOIN contents AS c ON c.seq = k.seq
            WHERE k.idempotency_key = $1";
        let read = |row: &SqlRow| {
            let hash = row.get::<Option<Vec<u8>>>(2)?.map(PayloadHash);
            Ok((
                row.key(1)?,
                TakenId { seq: row.seq()?, hash, defaults: row.json(3).unwrap_or_default() },
            ))
        };
        self.fetch_for_rows(set, sql).await?.iter().map(read).collect()
    }
}

/// A notification whose row this transaction has locked.
pub struct LockedRow {
    pub record: Arc<Record>,
    pub extras: RowExtras,
}

pub fn seq_rows<'a>(seqs: impl IntoIterator<Item = &'a Seq>) -> RowSet<'static> {
    seqs.into_iter().map(|&seq| row! { seq: seq }).collect()
}

impl Transaction<'_> {
    /// Finds which of these keys are taken.
    pub async fn taken_ids(&mut self, keys: &[&IdempotencyKey]) -> Result<TakenIds> {
        Ok(self.taken_ids_and_new_seqs(keys, false).await?.0)
    }

    /// With `reserves_seqs`, PostgreSQL also returns a new sequence number for each key that is not
    /// taken, which saves the round trip of [`Self::reserve_seqs`].
    pub async fn taken_ids_and_new_seqs(
        &mut self,
        keys: &[&IdempotencyKey],
        reserves_seqs: bool,
    ) -> Result<(TakenIds, Vec<Seq>)> {
        let set = keys.iter().map(|&key| row! { idempotency_key: key, reserves: reserves_seqs });
        let sql = "@each
            SELECT k.seq, $1, CASE WHEN k.seq IS NULL AND $2 = 1 THEN @new_seq END,
                   (SELECT payload_hash FROM contents WHERE seq = k.seq),
                   (SELECT defaults FROM contents WHERE seq = k.seq)
            FROM (SELECT (SELECT seq FROM notification_keys WHERE idempotency_key = $1) AS seq
                  LIMIT 1) AS k";
        let mut taken_ids = TakenIds::new();
        let mut new_seqs = Vec::new();
        for row in self.fetch_for_rows(set.collect(), sql).await? {
            new_seqs.extend(row.get::<Option<i64>>(2)?.map(Seq));
            if let Some(seq) = row.get::<Option<i64>>(0)?.map(Seq) {
                // Even if these two are damaged, the ID stays taken, so nothing is sent twice.
                let hash = row.get(3).ok().map(PayloadHash);
                let defaults = row.json(4).unwrap_or_default();
                taken_ids.insert(row.key(1)?, TakenId { seq, hash, defaults });
            }
        }
        Ok((taken_ids, new_seqs))
    }

    /// Reserves sequence numbers for `count` new notifications, in ascending order.
    pub async fn reserve_seqs(&mut self, count: usize) -> Result<Vec<Seq>> {
        if count == 0 {
            return Ok(Vec::new());
        }
        if self.is_postgres() {
            let sql = Sql::new("SELECT @new_seq FROM generate_series(1, $1) ORDER BY 1");
            return self.fetch_all(sql.bind(count)).await?.iter().map(SqlRow::seq).collect();
        }
        let last = Sql::new(format!("SELECT max(last_seq, {LAST_SEQ}) FROM ledger"));
        let last: i64 = self.fetch_all(last).await?.first().map_or(Ok(0), |row| row.get(0))?;
        Ok((last + 1..).map(Seq).take(count).collect())
    }

    /// Locks and reads these notifications. Any that cannot be read are set aside and left out.
    pub async fn lock_records(&mut self, seqs: &BTreeSet<Seq>) -> Result<Vec<LockedRow>> {
        let mut locked = Vec::with_capacity(seqs.len());
        for (table, rows) in self.lock_rows(seqs, &format!("{RECORD}, {EXTRAS}")).await? {
            locked.extend(self.read_or_set_aside(&rows, table).await?.into_iter().flatten());
        }
        Ok(locked)
    }

    /// Locks these notifications in whichever table they are, and selects `columns`, of which the
    /// first must be the sequence number.
    pub async fn lock_rows(
        &mut self,
        seqs: &BTreeSet<Seq>,
        columns: &str,
    ) -> Result<Vec<(NotificationTable, Vec<SqlRow>)>> {
        let lock = format!("@each SELECT {columns} FROM @table AS n WHERE n.seq = $1 @locked");
        let mut found = Vec::new();
        let mut wanted = seqs.clone();
        while !wanted.is_empty() {
            for table in NotificationTable::BOTH {
                let rows = self.fetch_for_rows(seq_rows(&wanted), &table.fill_in(&lock)).await?;
                for row in &rows {
                    wanted.remove(&row.seq()?);
                }
                found.push((table, rows));
            }
            // Another gateway may have moved a notification while we waited for its lock.
            wanted = self.still_stored(&wanted).await?;
        }
        Ok(found)
    }

    async fn still_stored(&mut self, seqs: &BTreeSet<Seq>) -> Result<BTreeSet<Seq>> {
        if seqs.is_empty() {
            return Ok(BTreeSet::new());
        }
        let found = from_either_table("SELECT seq FROM @table WHERE seq = $1");
        let sql = format!("@each SELECT $1 WHERE {found} IS NOT NULL");
        self.fetch_for_rows(seq_rows(seqs), &sql).await?.iter().map(SqlRow::seq).collect()
    }
}
