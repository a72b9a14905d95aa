//! Rebuilds a damaged notification from its history, at an operator's request, and cancels it.

use std::sync::Arc;

use crate::{
    ledger::{
        audit_entry::AuditEntry,
        error::{LedgerError, Result},
        handle::Ledger,
        rows::{RECORD, RECORD_WIDTH, json},
        store::{Sql, SqlRow, Transaction, row},
        tables::pending_writes::PendingWrites,
    },
    model::{DeliveryState, Input, Message, NotificationId, Record, Seq, Tenant, Time},
};

const NOTE: &str = "it could not be read, and was rebuilt from its history";

/// A notification that was found by its ID alone, so it can be named even if its row is damaged.
pub struct RepairCandidate {
    pub tenant: Tenant,
    pub is_readable: bool,
    id: NotificationId,
    seq: Seq,
}

impl Ledger {
    /// Returns one candidate for each tenant that has a notification with this ID.
    pub async fn repair_candidates(&self, id: &NotificationId) -> Result<Vec<RepairCandidate>> {
        let sql =
            "SELECT seq, tenant FROM names WHERE id = $1 AND tenant IN (SELECT tenant FROM counts)";
        let mut rows = Vec::new();
        for row in self.fetch_all(Sql::new(sql).bind(id)).await? {
            let is_readable = match self.check_readable(row.seq()?).await {
                Err(LedgerError::Unreadable(_)) => false,
                Err(error) => return Err(error),
                Ok(_) => true,
            };
            rows.push(RepairCandidate {
                tenant: row.parsed(1)?,
                is_readable,
                id: id.clone(),
                seq: row.seq()?,
            });
        }
        Ok(rows)
    }

    pub async fn repair(
        &self,
        candidate: &RepairCandidate,
        audit_entry: &AuditEntry,
    ) -> Result<Arc<Record>> {
        let RepairCandidate { ref tenant, ref id, seq, .. } = *candidate;
        let mut transaction = self.begin().await?;
        transaction.mode().await?.ensure_writable()?;
        let sql = format!(
            "SELECT {RECORD}, n.state FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq @lock"
        );
        let locked =
            transaction.fetch_for_rows([row! { seq: seq }].into_iter().collect(), &sql).await?;
        let row = locked.first().ok_or(LedgerError::Removed)?;
        let mut record = Record {
            seq,
            tenant: tenant.clone(),
            id: id.clone(),
            key: self.idempotency_key(tenant, id),
            vendor: row.parsed(4)?,
            route: row.optional(11).unwrap_or_default(),
            created_at: row.time(5)?,
            send_at: row.get::<Option<i64>>(6)?.map(Time::from_millis),
            expires_at: row.get::<Option<i64>>(7)?.map(Time::from_millis),
            priority: row.parsed(8).unwrap_or_default(),
            ordering_key: row.json(9).unwrap_or_default(),
            delivery_state: transaction.salvage_delivery_state(seq).await?,
        };
        let was_erased = record.is_erased();

        let mut writes =
            PendingWrites { audit_entries: vec![audit_entry], ..PendingWrites::default() };
        let note = Input::Note { by: audit_entry.by.clone(), note: NOTE.into() };
        // The cancellation is refused only if the notification is SENT, which needs no stopping.
        let cancel = Input::Cancel { by: audit_entry.by.clone(), note: audit_entry.note.clone() };
        for input in [cancel, note] {
            let applied = record.apply(&input, &self.context.policies, transaction.now);
            writes.history.extend(applied.entries.into_iter().map(|entry| (seq, entry)));
        }
        // If the indexed state is damaged too, `ledger verify` reports the count that is left over.
        if let Ok(state) = row.parsed(RECORD_WIDTH) {
            writes.counts.insert((tenant.clone(), record.vendor.clone(), state), -1);
        }
        writes.add_to_count(&record, 1);
        if !record.is_erased() {
            transaction.repair_content(seq).await?;
        } else if !was_erased {
            writes.erased.push(seq);
        }
        transaction.repair_fixed_columns(&record).await?;
        let record = Arc::new(record);
        writes.updated.push(record.clone());
        transaction.write_all(&writes).await?;
        transaction.commit().await?;
        Ok(record)
    }
}

impl Transaction<'_> {
    async fn salvage_delivery_state(&mut self, seq: Seq) -> Result<DeliveryState> {
        let sql =
            "SELECT position, at, reason, event FROM history WHERE seq = $1 ORDER BY position";
        let rows = self.fetch_all(Sql::new(sql).bind(seq)).await?;
        let length = rows.last().map_or(Ok(0), |last| last.count(0))?;
        let history: Vec<_> = rows.iter().filter_map(|row| row.entry().ok()).collect();
        Ok(DeliveryState::salvage(&history, length, self.now))
    }

    async fn repair_fixed_columns(&mut self, record: &Record) -> Result<()> {
        let columns = row! {
            seq: record.seq,
            tenant: &record.tenant,
            id: &record.id,
            idempotency_key: record.key.to_string(),
            route: record.route.as_ref(),
            priority: <&str>::from(record.priority),
            purpose: json(&record.ordering_key),
        };
        let sql = "UPDATE notifications AS n @changes";
        self.execute_for_rows([columns].into_iter().collect(), sql).await.map(drop)
    }

    /// Deletes the stored requests. If the message is damaged, replaces it with one that has only
    /// the recipient, which a lookup may need.
    async fn repair_content(&mut self, seq: Seq) -> Result<()> {
        self.execute(Sql::new("DELETE FROM requests WHERE seq = $1").bind(seq)).await?;
        let stored = Sql::new("SELECT message, recipient FROM contents WHERE seq = $1").bind(seq);
        let stored = self.fetch_all(stored).await?.pop();
        if stored.as_ref().is_some_and(|row| row.json::<Message>(0).is_ok()) {
            return Ok(());
        }
        let to = stored.as_ref().map(|row: &SqlRow| row.text(1)).unwrap_or_default();
        let sql = "INSERT INTO contents (seq, recipient, address, labels, message)
                   VALUES ($1, '', '', '{}', $2) ON CONFLICT (seq) DO UPDATE SET message = $2";
        let message = json(&Message { to, ..Message::default() });
        self.execute(Sql::new(sql).bind(seq).bind(message)).await.map(drop)
    }
}
