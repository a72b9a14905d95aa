//! Reads. None of them costs more as finished rows pile up, unless it lists those rows.

use sqlx::{QueryBuilder, Row, sqlite::SqliteRow};

use super::{
    Sqlite,
    rows::{self, RECORD, RECORD_WIDTH, from_json, parsed, set, time},
};
use crate::{
    ledger::{Filter, Page, Result, Stored, StoredEntry, Tally, WitnessCandidate, batch::queues},
    model::{Entry, Fingerprint, Lane, Order, Record, Seq, State, Time, VendorName},
};

impl Sqlite {
    /// Up to `limit` rows numbered below `before`.
    pub async fn page(&self, filter: &Filter, before: Option<Seq>, limit: u32) -> Result<Page> {
        let mut query = QueryBuilder::new(format!(
            "SELECT {RECORD}, c.recipient, c.labels, n.order_id, n.order_version, n.effect
             FROM notifications AS n CROSS JOIN contents AS c ON c.seq = n.seq WHERE true"
        ));
        push_filter(&mut query, filter);
        if let Some(before) = before {
            query.push(" AND n.seq < ").push_bind(before.0);
        }
        query.push(" ORDER BY n.seq DESC LIMIT ").push_bind(i64::from(limit) + 1);
        let found = query.build().fetch_all(&self.readers).await?;
        let items: Vec<_> = found.iter().take(limit as usize).map(stored).collect::<Result<_>>()?;
        let next = items.last().filter(|_| found.len() > items.len()).map(|last| last.record.seq);
        Ok(Page { items, next })
    }

    /// The history as far as `record` knows of it, oldest first.
    pub async fn history(&self, record: &Record) -> Result<Vec<StoredEntry>> {
        let sql = "SELECT position, at, reason, event, body
                   FROM history LEFT JOIN replies USING (seq, position)
                   WHERE seq = $1 AND position <= $2 ORDER BY position";
        let query = sqlx::query(sql).bind(record.seq.0).bind(record.facts.entries);
        let found = query.fetch_all(&self.readers).await?;
        let entries = found.iter().map(|row| {
            let entry = Entry {
                position: row.try_get(0)?,
                at: time(row, 1)?,
                reason: parsed(row, 2)?,
                event: from_json(row.try_get(3)?)?,
            };
            Ok(StoredEntry { entry, reply: row.try_get(4)? })
        });
        entries.collect()
    }

    pub async fn tallies(&self) -> Result<Vec<Tally>> {
        let sql = "SELECT tenant, vendor, state, total FROM counts";
        let found = sqlx::query(sql).fetch_all(&self.readers).await?;
        let tallies = found.iter().map(|row| {
            let (tenant, vendor, state) = (parsed(row, 0)?, parsed(row, 1)?, parsed(row, 2)?);
            Ok(Tally { tenant, vendor, state, total: row.try_get(3)? })
        });
        tallies.collect()
    }

    /// When the lane next has something to do.
    pub async fn next_due(&self, vendor: &VendorName, lane: Lane) -> Result<Option<Time>> {
        // One seek per queue. A plain min() over several queues would read them whole.
        let sql = "SELECT min((SELECT min(due_at) FROM notifications
                               WHERE vendor = $1 AND queue = j.value AND due_at IS NOT NULL))
                   FROM json_each($2) AS j";
        let query = sqlx::query_scalar(sql).bind(vendor.as_str()).bind(set(queues(lane)));
        let due: Option<i64> = query.fetch_one(&self.readers).await?;
        Ok(due.map(Time::from_millis))
    }

    /// Whether any row still has something to wait for.
    pub async fn has_next_step(&self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM notifications INDEXED BY notifications_due WHERE due_at IS NOT NULL)";
        Ok(sqlx::query_scalar(sql).fetch_one(&self.readers).await?)
    }

    /// SENDING rows whose lease has lapsed, which no gateway has noticed yet.
    pub async fn lapsed(&self) -> Result<Vec<Seq>> {
        let sql = "SELECT seq FROM notifications INDEXED BY notifications_unsent
                   WHERE state = 'SENDING' AND state <> 'SENT' AND due_at <= $1";
        let query = sqlx::query_scalar(sql).bind(self.now().millis());
        Ok(query.fetch_all(&self.readers).await?.into_iter().map(Seq).collect())
    }

    /// UNKNOWN rows with no next step, numbered above `after`.
    pub async fn parked(&self, after: Seq, limit: u32) -> Result<Vec<Seq>> {
        let sql = "SELECT seq FROM notifications INDEXED BY notifications_unsent
                   WHERE state = 'UNKNOWN' AND state <> 'SENT' AND due_at IS NULL AND seq > $1
                   ORDER BY seq LIMIT $2";
        let query = sqlx::query_scalar(sql).bind(after.0).bind(limit);
        Ok(query.fetch_all(&self.readers).await?.into_iter().map(Seq).collect())
    }

    /// The earliest success first called after `after`, or else the latest one since `oldest`.
    pub async fn witness(
        &self,
        terms: Fingerprint,
        after: Time,
        oldest: Time,
    ) -> Result<Option<WitnessCandidate>> {
        let sql = "SELECT idempotency_key, recipient, witness_at
                   FROM notifications JOIN contents USING (seq) WHERE seq = coalesce(
                       (SELECT seq FROM notifications WHERE witness_terms = $1 AND witness_at > $2
                        ORDER BY witness_at LIMIT 1),
                       (SELECT seq FROM notifications WHERE witness_terms = $1 AND witness_at > $3
                        ORDER BY witness_at DESC LIMIT 1))";
        let query = sqlx::query(sql).bind(terms.0).bind(after.millis()).bind(oldest.millis());
        let Some(row) = query.fetch_optional(&self.readers).await? else { return Ok(None) };
        let (key, to, first_call_began) = (parsed(&row, 0)?, row.try_get(1)?, time(&row, 2)?);
        Ok(Some(WitnessCandidate { key, to, first_call_began }))
    }
}

fn push_filter(query: &mut QueryBuilder<sqlx::Sqlite>, filter: &Filter) {
    // Left alone, the planner would walk all of a tenant's IDs and sort them. A `+` hides the
    // column from it, except where the ID is known.
    let tenant = if filter.id.is_some() { " AND n.tenant = " } else { " AND +n.tenant = " };
    let texts = [
        (tenant, filter.tenant.as_ref().map(|tenant| tenant.as_str())),
        (" AND n.id = ", filter.id.as_ref().map(|id| id.as_str())),
        (" AND +n.vendor = ", filter.vendor.as_ref().map(|vendor| vendor.as_str())),
        (" AND n.order_id = ", filter.order.as_deref()),
        (" AND n.vendor_message_id = ", filter.vendor_message_id.as_deref()),
    ];
    for (condition, text) in texts {
        if let Some(text) = text {
            query.push(condition).push_bind(text);
        }
    }
    let times = [
        (" AND n.created_at <= ", filter.created_before),
        (" AND n.created_at >= ", filter.created_after),
    ];
    for (condition, time) in times {
        if let Some(time) = time {
            query.push(condition).push_bind(time.millis());
        }
    }
    if filter.id.is_some() && filter.tenant.is_none() {
        query.push(" AND n.tenant IN (SELECT tenant FROM counts)");
    }
    if let Some(seqs) = &filter.seqs {
        query.push(" AND n.seq IN (SELECT value FROM json_each(").push_bind(set(seqs)).push("))");
    }
    if let Some(to) = &filter.to {
        query.push(" AND n.seq IN (SELECT seq FROM contents WHERE recipient = ");
        query.push_bind(to).push(")");
    }
    if let Some((name, value)) = &filter.label {
        query.push(" AND n.seq IN (SELECT seq FROM labels WHERE name = ").push_bind(name);
        query.push(" AND value = ").push_bind(value).push(")");
    }
    match filter.state {
        None => query,
        Some(State::Sent) => query.push(" AND n.state = 'SENT'"),
        // A partial index is used only if the query repeats its condition.
        Some(state) => query.push(format!(" AND n.state = '{state}' AND n.state <> 'SENT'")),
    };
}

fn stored(row: &SqliteRow) -> Result<Stored> {
    let order_id: Option<String> = row.try_get(RECORD_WIDTH + 2)?;
    let version = row.try_get(RECORD_WIDTH + 3)?;
    Ok(Stored {
        record: rows::record(row)?,
        to: row.try_get(RECORD_WIDTH)?,
        labels: from_json(row.try_get(RECORD_WIDTH + 1)?)?,
        order: order_id.map(|id| Order { id, version }),
        effect: row.try_get(RECORD_WIDTH + 4)?,
    })
}
