//! Rebuilds a damaged notification from its history, at an operator's request, and cancels it.

use std::sync::Arc;

use crate::{
    ledger::{
        audit_entry::AuditEntry,
        encoding::{history::HistoryColumn, json},
        error::{LedgerError, Result},
        handle::Ledger,
        rows::{AFTER_EXTRAS, EXTRAS, RECORD, RowExtras},
        store::{Sql, Transaction},
        tables::{
            history::{OVERFLOW_ENTRY, SELECT_IDENTITIES, join_history, read_identities},
            notifications::seq_rows,
            pending_writes::PendingWrites,
            row_writes::RowWrite,
        },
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
        let mut candidates = Vec::new();
        for tenant in self.known_tenants().await? {
            let key = self.idempotency_key(&tenant, id);
            let sql = Sql::new("SELECT seq FROM notification_keys WHERE idempotency_key = $1");
            let Some(row) = self.fetch_all(sql.bind(&key)).await?.pop() else { continue };
            let seq = row.seq()?;
            let is_readable = match self.check_readable(seq).await {
                Err(LedgerError::Unreadable(_)) => false,
                Err(error) => return Err(error),
                Ok(_) => true,
            };
            candidates.push(RepairCandidate { tenant, is_readable, id: id.clone(), seq });
        }
        Ok(candidates)
    }

    pub async fn repair(
        &self,
        candidate: &RepairCandidate,
        audit_entry: &AuditEntry,
    ) -> Result<Arc<Record>> {
        let RepairCandidate { ref tenant, ref id, seq, .. } = *candidate;
        let has_readable_content = match self.content(seq, None).await {
            Err(LedgerError::Unreadable(_)) => false,
            result => result.map(|_| true)?,
        };
        let mut transaction = self.begin().await?;
        let data_loss_window = transaction.mode().await?.ensure_writable()?;
        let columns = format!("{RECORD}, {EXTRAS}, n.state");
        let locked = transaction.lock_rows(&[seq].into(), &columns).await?;
        let found = locked.iter().find_map(|(table, rows)| Some((*table, rows.first()?)));
        let (table, row) = found.ok_or(LedgerError::Removed)?;
        let extras = row.extras(table);
        let created_at = row.time(5)?;
        let mut record = Record {
            seq,
            tenant: tenant.clone(),
            id: id.clone(),
            key: self.idempotency_key(tenant, id),
            vendor: row.parsed(4)?,
            route: row.optional(11).unwrap_or_default(),
            created_at,
            send_at: row.get::<Option<i64>>(6)?.map(Time::from_millis),
            expires_at: row.get::<Option<i64>>(7)?.map(Time::from_millis),
            priority: row.parsed(8).unwrap_or_default(),
            ordering_key: row.json(9).unwrap_or_default(),
            delivery_state: transaction.salvage(seq, &extras.history, created_at).await?,
        };
        let salvaged = record.clone();

        let mut writes =
            PendingWrites { audit_entries: vec![audit_entry], ..PendingWrites::default() };
        let note = Input::Note { by: audit_entry.by.clone(), note: NOTE.into() };
        // The cancellation is refused only if the notification is SENT, which needs no stopping.
        let cancel = Input::Cancel { by: audit_entry.by.clone(), note: audit_entry.note.clone() };
        let mut new_entries = Vec::new();
        // During a recovery, the history may lack a call that sent the message.
        let restored = data_loss_window.map(Input::LedgerRestored);
        for input in restored.into_iter().chain([cancel, note]) {
            new_entries
                .extend(record.apply(&input, &self.context().policies, transaction.now).entries);
        }
        // If the indexed state is damaged too, `ledger verify` reports the count that is left over.
        if let Ok(state) = row.parsed(AFTER_EXTRAS) {
            writes.counts.insert((tenant.clone(), record.vendor.clone(), state), -1);
        }
        writes.add_to_count(&record, 1);
        writes.done_with_requests.push(seq);
        writes.remove_lost_data(Some(&salvaged), &record);
        if !record.is_erased() && !has_readable_content {
            transaction.replace_content(seq).await?;
        }
        // The row is written anew, because a column that never changes may be the damaged one.
        transaction.delete(table.name(), seq_rows(&[seq])).await?;
        let record = Arc::new(record);
        let extras = RowExtras { table: None, set_aside_at: None, ..extras };
        writes.rows.push(RowWrite { record: record.clone(), extras, new_entries });
        transaction.write_all(&mut writes).await?;
        transaction.commit().await?;
        Ok(record)
    }
}

impl Transaction<'_> {
    async fn salvage(
        &mut self,
        seq: Seq,
        column: &HistoryColumn,
        created_at: Time,
    ) -> Result<DeliveryState> {
        let overflow = format!("SELECT {OVERFLOW_ENTRY} FROM history_overflow WHERE seq = $1");
        let overflow = self.fetch_all(Sql::new(overflow).bind(seq)).await?;
        let identities = read_identities(&self.fetch_all(Sql::new(SELECT_IDENTITIES)).await?);
        let history = join_history(column, &overflow, created_at, &identities);
        let length = history.keys().last().copied().unwrap_or(0);
        let readable: Vec<_> = history.into_values().flatten().collect();
        Ok(DeliveryState::salvage(&readable, length, self.now))
    }

    /// Replaces a damaged message with one that has only the recipient, which a lookup may need.
    async fn replace_content(&mut self, seq: Seq) -> Result<()> {
        let stored = Sql::new("SELECT recipient FROM contents WHERE seq = $1").bind(seq);
        let to = self.fetch_all(stored).await?.first().map(|row| row.text(0)).unwrap_or_default();
        let sql = "INSERT INTO contents (seq, recipient, address, defaults, message)
                   VALUES ($1, '', '', '{}', $2) ON CONFLICT (seq) DO UPDATE SET message = $2";
        let message = json(&Message { to: vec![to].into(), ..Message::default() });
        self.execute(Sql::new(sql).bind(seq).bind(message)).await?;
        self.delete("attachments", seq_rows(&[seq])).await
    }
}
