//! The batch operations on SQLite. `BEGIN IMMEDIATE` holds the whole file, so no row needs a lock.

use std::collections::HashMap;

use serde::Serialize;
use sqlx::{AssertSqlSafe, Row, SqliteConnection};
use tokio::{sync::MutexGuard, time::Instant};

use super::rows::{self, RECORD, derived, from_json, parsed, set};
use crate::{
    ledger::{
        Result,
        batch::{Batch, Content, Known, Writes, queues},
    },
    model::{
        Fingerprint, Lane, NotificationId, PayloadHash, Record, Seq, Tenant, Time, VendorName,
    },
};

pub(in crate::ledger) struct Transaction<'a> {
    pub(super) connection: SqliteConnection,
    pub(super) slot: MutexGuard<'a, Option<SqliteConnection>>,
    pub(super) began: Instant,
    pub(super) now: Time,
}

impl Transaction<'_> {
    pub fn began(&self) -> Instant {
        self.began
    }

    pub(super) async fn finish(mut self) -> Result<()> {
        sqlx::query("COMMIT").execute(&mut self.connection).await?;
        *self.slot = Some(self.connection);
        Ok(())
    }

    /// Runs `sql` once for all of `rows`, if there are any.
    fn write<T: Serialize>(
        &mut self,
        sql: &'static str,
        rows: impl IntoIterator<Item = T>,
    ) -> impl Future<Output = Result<()>> {
        let rows = set(rows);
        async move {
            if rows != "[]" {
                sqlx::query(sql).bind(rows).execute(&mut self.connection).await?;
            }
            Ok(())
        }
    }
}

impl Batch for Transaction<'_> {
    fn now(&self) -> Time {
        self.now
    }

    async fn known(&mut self, ids: &[(&Tenant, &NotificationId)]) -> Result<Vec<Known>> {
        let sql = "SELECT n.seq, n.tenant, n.id, n.payload_hash, n.defaults
                   FROM jsonb_each($1) AS j CROSS JOIN notifications AS n
                   ON n.tenant = j.value->>0 AND n.id = j.value->>1";
        let found = sqlx::query(sql).bind(set(ids)).fetch_all(&mut self.connection).await?;
        let known = found.iter().map(|row| {
            Ok(Known {
                seq: Seq(row.try_get(0)?),
                tenant: parsed(row, 1)?,
                id: parsed(row, 2)?,
                hash: PayloadHash(row.try_get(3)?),
                defaults: from_json(row.try_get(4)?)?,
            })
        });
        known.collect()
    }

    async fn reserve(&mut self, count: usize) -> Result<Vec<Seq>> {
        let sql = "SELECT coalesce(max(seq), 0) FROM notifications";
        let last: i64 = sqlx::query_scalar(sql).fetch_one(&mut self.connection).await?;
        Ok((last + 1..).map(Seq).take(count).collect())
    }

    async fn records(&mut self, seqs: &[Seq]) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT {RECORD} FROM jsonb_each($1) AS j CROSS JOIN notifications AS n ON n.seq = j.value"
        );
        let query = sqlx::query(AssertSqlSafe(sql)).bind(set(seqs));
        query.fetch_all(&mut self.connection).await?.iter().map(rows::record).collect()
    }

    async fn due(&mut self, vendor: &VendorName, lane: Lane, limit: usize) -> Result<Vec<Record>> {
        let sql = format!(
            "SELECT {RECORD} FROM notifications AS n INDEXED BY notifications_due
             WHERE vendor = $1 AND queue IN (SELECT value FROM json_each($2)) AND due_at <= $3
             ORDER BY queue, due_at LIMIT $4"
        );
        let query = sqlx::query(AssertSqlSafe(sql))
            .bind(vendor.as_str())
            .bind(set(queues(lane)))
            .bind(self.now.millis())
            .bind(i64::try_from(limit).unwrap_or(i64::MAX));
        query.fetch_all(&mut self.connection).await?.iter().map(rows::record).collect()
    }

    async fn contents(&mut self, rows: &[(Seq, Fingerprint)]) -> Result<HashMap<Seq, Content>> {
        let sql = "SELECT c.seq, c.message, r.request
                   FROM jsonb_each($1) AS j CROSS JOIN contents AS c ON c.seq = j.value->>0
                   LEFT JOIN requests AS r ON r.seq = c.seq AND r.terms = j.value->>1";
        let found = sqlx::query(sql).bind(set(rows)).fetch_all(&mut self.connection).await?;
        let contents = found.iter().map(|row| {
            let message = from_json(row.try_get(1)?)?;
            let request = row.try_get::<Option<&str>, _>(2)?.map(from_json).transpose()?;
            Ok((Seq(row.try_get(0)?), Content { message, request }))
        });
        contents.collect()
    }

    async fn commit(mut self, writes: &Writes<'_>) -> Result<()> {
        let Writes { inserted, updated, history, replies, requests, counts, probe } = writes;
        let notifications = inserted.iter().map(|(record, notification, routing)| {
            let order = notification.message.order.as_ref();
            let fixed = (
                record.seq,
                &record.tenant,
                &record.id,
                record.key,
                &record.vendor,
                &routing.hash,
                &routing.defaults,
                record.created_at.millis(),
                record.send_at.map(Time::millis),
                record.expires_at.map(Time::millis),
                record.priority,
                order.map(|order| &order.id),
                order.and_then(|order| order.version),
                &notification.message.effect,
            );
            (fixed, derived(record))
        });
        self.write(INSERT_NOTIFICATIONS, notifications).await?;
        let contents = inserted.iter().map(|(record, notification, _)| {
            (record.seq, &notification.message.to, &notification.labels, &notification.message)
        });
        self.write(INSERT_CONTENTS, contents).await?;
        let mut labels = Vec::new();
        for (record, notification, _) in inserted {
            labels
                .extend(notification.labels.iter().map(|(name, value)| (name, value, record.seq)));
        }
        self.write(INSERT_LABELS, labels).await?;
        self.write(UPDATE_NOTIFICATIONS, updated.iter().map(|row| (row.seq, derived(row)))).await?;
        let history = history.iter().map(|(seq, entry)| {
            (seq, entry.position, entry.at.millis(), entry.reason, &entry.event)
        });
        self.write(INSERT_HISTORY, history).await?;
        self.write(INSERT_REPLIES, replies).await?;
        self.write(INSERT_REQUESTS, requests).await?;
        self.write(ADD_TO_COUNTS, counts).await?;
        self.write(NOTE_PROBE, probe.then_some(self.now.millis())).await?;
        self.finish().await
    }
}

// `LIMIT -1 OFFSET 0` stops SQLite from inlining the subquery, and extracting once per column.
const INSERT_NOTIFICATIONS: &str = "
    INSERT INTO notifications (
        seq, tenant, id, idempotency_key, vendor, payload_hash, defaults,
        created_at, send_at, expires_at, priority, order_id, order_version, effect,
        state, reason, queue, due_at, vendor_message_id, unknown_since, acknowledged_until,
        contradicted, witness_terms, witness_at, facts, retrying_since)
    SELECT f->>0, f->>1, f->>2, f->>3, f->>4, f->>5, f->6,
           f->>7, f->>8, f->>9, f->>10, f->>11, f->>12, f->>13,
           d->>0, d->>1, d->>2, d->>3, d->>4, d->>5, d->>6, d->>7, d->>8, d->>9, d->10, d->>11
    FROM (SELECT jsonb_extract(value, '$[0]') AS f, jsonb_extract(value, '$[1]') AS d
          FROM jsonb_each($1) LIMIT -1 OFFSET 0)";

const UPDATE_NOTIFICATIONS: &str = "
    UPDATE notifications SET
        state = d->>0, reason = d->>1, queue = d->>2, due_at = d->>3, vendor_message_id = d->>4,
        unknown_since = d->>5, acknowledged_until = d->>6, contradicted = d->>7,
        witness_terms = d->>8, witness_at = d->>9, facts = d->10, retrying_since = d->>11
    FROM (SELECT value->>0 AS changed, jsonb_extract(value, '$[1]') AS d
          FROM jsonb_each($1) LIMIT -1 OFFSET 0)
    WHERE seq = changed";

const INSERT_CONTENTS: &str = "
    INSERT INTO contents (seq, recipient, labels, message)
    SELECT value->>0, value->>1, value->2, value->3 FROM jsonb_each($1)";

const INSERT_LABELS: &str = "
    INSERT INTO labels (name, value, seq)
    SELECT value->>0, value->>1, value->>2 FROM jsonb_each($1)";

const INSERT_HISTORY: &str = "
    INSERT INTO history (seq, position, at, reason, event)
    SELECT value->>0, value->>1, value->>2, value->>3, value->4 FROM jsonb_each($1)";

const INSERT_REPLIES: &str = "
    INSERT INTO replies (seq, position, body)
    SELECT value->>0, value->>1, value->>2 FROM jsonb_each($1)";

const INSERT_REQUESTS: &str = "
    INSERT INTO requests (seq, terms, request)
    SELECT value->>0, value->>1, value->2 FROM jsonb_each($1)";

// `WHERE true` tells SQLite's parser that `ON CONFLICT` is no join condition.
const ADD_TO_COUNTS: &str = "
    INSERT INTO counts (tenant, vendor, state, total)
    SELECT value->>'$[0][0]', value->>'$[0][1]', value->>'$[0][2]', value->>1
    FROM jsonb_each($1) WHERE true
    ON CONFLICT DO UPDATE SET total = total + excluded.total";

// The value always differs, because SQLite skips a write that changes nothing.
const NOTE_PROBE: &str = "UPDATE ledger SET probed_at = max($1->>0, coalesce(probed_at + 1, 0))";
