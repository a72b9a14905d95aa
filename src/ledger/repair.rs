//! Makes a damaged row readable again, at a person's request, and stops it for good.

use std::sync::Arc;

use super::{
    Deed, Ledger, LedgerError, Result,
    commit::Writes,
    rows::{RECORD, RECORD_WIDTH, json},
    store::{Row, Sql, Transaction, row},
};
use crate::model::{Evidence, Facts, Message, NotificationId, Record, Seq, Tenant, Time};

const NOTE: &str = "it could not be read, and was rebuilt from its history";

/// A notification, found without reading its row.
pub struct NamedRow {
    pub tenant: Tenant,
    pub is_readable: bool,
    id: NotificationId,
    seq: Seq,
}

impl Ledger {
    /// One for each tenant that has this ID.
    pub async fn rows_named(&self, id: &NotificationId) -> Result<Vec<NamedRow>> {
        let sql =
            "SELECT seq, tenant FROM names WHERE id = $1 AND tenant IN (SELECT tenant FROM counts)";
        let mut rows = Vec::new();
        for row in self.all(Sql::new(sql).bind(id)).await? {
            let is_readable = match self.read_in_full(row.seq()?).await {
                Err(LedgerError::Unreadable(_)) => false,
                other => other.map(|_| true)?,
            };
            rows.push(NamedRow {
                tenant: row.parsed(1)?,
                is_readable,
                id: id.clone(),
                seq: row.seq()?,
            });
        }
        Ok(rows)
    }

    pub async fn repair(&self, named: &NamedRow, deed: &Deed) -> Result<Arc<Record>> {
        let (tenant, id, seq) = (&named.tenant, &named.id, named.seq);
        let mut transaction = self.begin().await?;
        transaction.standing().await?.gap_if_live()?;
        let sql = format!(
            "SELECT {RECORD}, n.state FROM @set CROSS JOIN notifications AS n WHERE n.seq = j.seq @lock"
        );
        let locked = transaction.all_over([row! { seq: seq }].into_iter().collect(), &sql).await?;
        let row = locked.first().ok_or(LedgerError::Removed)?;
        let mut record = Record {
            seq,
            tenant: tenant.clone(),
            id: id.clone(),
            key: self.key(tenant, id),
            vendor: row.parsed(4)?,
            route: row.optional(11).unwrap_or_default(),
            created_at: row.time(5)?,
            send_at: row.get::<Option<i64>>(6)?.map(Time::from_millis),
            expires_at: row.get::<Option<i64>>(7)?.map(Time::from_millis),
            priority: row.parsed(8).unwrap_or_default(),
            purpose: row.json(9).unwrap_or_default(),
            facts: transaction.salvage_facts(seq).await?,
        };
        let was_erased = record.is_erased();

        let mut writes = Writes { deeds: vec![deed], ..Writes::default() };
        let note = Evidence::Note { by: deed.by.clone(), note: NOTE.into() };
        // This is refused only if it is SENT, which stops it too.
        let cancel = Evidence::Cancel { by: deed.by.clone(), note: deed.note.clone() };
        for evidence in [cancel, note] {
            let applied = record.apply(&evidence, &self.rules.policies, transaction.now);
            writes.history.extend(applied.entries.into_iter().map(|entry| (seq, entry)));
        }
        // If the indexed state is damaged too, `ledger verify` reports the count that is left over.
        if let Ok(state) = row.parsed(RECORD_WIDTH) {
            writes.counts.insert((tenant.clone(), record.vendor.clone(), state), -1);
        }
        writes.count(&record, 1);
        if !record.is_erased() {
            transaction.repair_content(seq).await?;
        } else if !was_erased {
            writes.erased.push(seq);
        }
        transaction.repair_fixed_columns(&record).await?;
        let record = Arc::new(record);
        writes.updated.push(record.clone());
        transaction.store(&writes).await?;
        transaction.commit().await?;
        Ok(record)
    }
}

impl Transaction<'_> {
    async fn salvage_facts(&mut self, seq: Seq) -> Result<Facts> {
        let sql =
            "SELECT position, at, reason, event FROM history WHERE seq = $1 ORDER BY position";
        let rows = self.all(Sql::new(sql).bind(seq)).await?;
        let length = rows.last().map_or(Ok(0), |last| last.count(0))?;
        let history: Vec<_> = rows.iter().filter_map(|row| row.entry().ok()).collect();
        Ok(Facts::salvage(&history, length, self.now))
    }

    async fn repair_fixed_columns(&mut self, record: &Record) -> Result<()> {
        let columns = row! {
            seq: record.seq,
            tenant: &record.tenant,
            id: &record.id,
            idempotency_key: record.key.to_string(),
            route: record.route.as_ref(),
            priority: <&str>::from(record.priority),
            purpose: json(&record.purpose),
        };
        let sql = "UPDATE notifications AS n @changes";
        self.execute_over([columns].into_iter().collect(), sql).await.map(drop)
    }

    /// Of a damaged message only the recipient is kept, which a lookup may need.
    async fn repair_content(&mut self, seq: Seq) -> Result<()> {
        self.execute(Sql::new("DELETE FROM requests WHERE seq = $1").bind(seq)).await?;
        let stored = Sql::new("SELECT message, recipient FROM contents WHERE seq = $1").bind(seq);
        let stored = self.all(stored).await?.pop();
        if stored.as_ref().is_some_and(|row| row.json::<Message>(0).is_ok()) {
            return Ok(());
        }
        let to = stored.as_ref().map(|row: &Row| row.text(1)).unwrap_or_default();
        let sql = "INSERT INTO contents (seq, recipient, address, labels, message)
                   VALUES ($1, '', '', '{}', $2) ON CONFLICT (seq) DO UPDATE SET message = $2";
        let message = json(&Message { to, ..Message::default() });
        self.execute(Sql::new(sql).bind(seq).bind(message)).await.map(drop)
    }
}
