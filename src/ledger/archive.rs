//! The failure archive: what a source brought that can never be taken as it is.

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    Ledger, Result,
    store::{Cell, Row, Sql},
};
use crate::model::{Notice, SourceName, Tenant, Time, Topic};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Fault {
    Unparsable,
    TooLarge,
    UnsupportedSchema,
    MissingField,
    InvalidField,
    Conflict,
    BadSignature,
    WrongTenant,
    UnknownEvent,
}

pub struct Poison<'a> {
    pub raw: &'a [u8],
    pub outbox_id: Option<&'a str>,
    pub reason: Fault,
    pub error: String,
    pub legible: Legible,
}

/// What a message says of itself, as far as that can be read. None of it is verified.
#[derive(Default, Serialize)]
pub struct Legible {
    pub event_id: Option<String>,
    pub claimed_tenant: Option<String>,
    pub order: Option<String>,
}

/// An entry, as `--json` returns it.
#[derive(Serialize)]
pub struct Archived {
    pub number: i64,
    pub source: SourceName,
    pub reason: Fault,
    /// The source's.
    pub tenant: Tenant,
    #[serde(flatten)]
    pub legible: Legible,
    pub outbox_id: Option<String>,
    pub sha256: String,
    pub size: u64,
    pub gateway_version: String,
    pub first_error: String,
    pub last_error: String,
    pub first_at: Time,
    pub last_at: Time,
    pub count: u64,
}

#[derive(Default)]
pub struct ArchiveFilter {
    pub number: Option<i64>,
    pub before: Option<i64>,
    pub tenant: Option<Tenant>,
    pub source: Option<SourceName>,
    pub reason: Option<Fault>,
    pub event_id: Option<String>,
}

const ENTRY: &str = "number, source, reason, tenant, event_id, claimed_tenant, order_id, sha256, \
                     CAST(length(raw) AS BIGINT), version, first_error, last_error, first_at, \
                     last_at, times, nullif(outbox_id, '')";

impl Ledger {
    /// The same bytes from the same source, or outbox row, make one entry, and one event.
    pub async fn archive(
        &self,
        source: &SourceName,
        tenant: &Tenant,
        poisons: &[Poison<'_>],
    ) -> Result<Vec<Archived>> {
        let digest = |poison: &Poison| hex::encode(Sha256::digest(poison.raw));
        let mut poisons: Vec<_> = poisons.iter().map(|poison| (digest(poison), poison)).collect();
        // In one order, so that two gateways cannot deadlock.
        poisons.sort_by_cached_key(|(sha256, poison)| (sha256.clone(), poison.outbox_id));
        let (mut transaction, mut entries) = (self.begin().await?, Vec::new());
        for (sha256, Poison { raw, outbox_id, reason, error, legible }) in poisons {
            let sql = Sql::new(format!(
                "INSERT INTO archive (source, sha256, reason, tenant, claimed_tenant, event_id,
                     order_id, version, first_error, last_error, first_at, last_at, times, raw,
                     outbox_id)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9, $10, $10, 1, $11, $12)
                 ON CONFLICT (source, sha256, outbox_id) DO UPDATE SET
                     reason = $3, version = $8, last_error = $9, last_at = $10,
                     times = archive.times + 1
                 RETURNING {ENTRY}"
            ));
            let sql = sql
                .bind(source)
                .bind(sha256)
                .bind(<&str>::from(reason))
                .bind(tenant)
                .bind(legible.claimed_tenant.as_ref())
                .bind(legible.event_id.as_ref())
                .bind(legible.order.as_ref())
                .bind(env!("CARGO_PKG_VERSION"))
                .bind(error)
                .bind(transaction.now)
                .bind(Cell::Bytes(raw))
                .bind(outbox_id.unwrap_or_default());
            entries.extend(transaction.all(sql).await?.first().map(entry).transpose()?);
        }
        let mut events = Vec::new();
        for entry in entries.iter().filter(|entry| entry.count == 1) {
            let (notice, subscriptions) = (entry.notice(), self.rules.subscriptions.iter());
            let subscribed = subscriptions.filter(|it| it.wants(Topic::Archived, tenant));
            events.extend(subscribed.map(|subscription| (&subscription.name, notice.clone())));
        }
        transaction.queue_events(&events).await?;
        transaction.commit().await?;
        Ok(entries)
    }

    /// Newest first.
    pub async fn archived(&self, filter: &ArchiveFilter, limit: u32) -> Result<Vec<Archived>> {
        let sql = Sql::new(format!("SELECT {ENTRY} FROM archive WHERE true"))
            .and("number = ?", filter.number)
            .and("number < ?", filter.before)
            .and("tenant = ?", filter.tenant.as_ref())
            .and("source = ?", filter.source.as_ref())
            .and("reason = ?", filter.reason.map(<&str>::from))
            .and("? IN (event_id, outbox_id)", filter.event_id.as_ref())
            .push(&format!(" ORDER BY number DESC LIMIT {limit}"));
        self.all(sql).await?.iter().map(entry).collect()
    }

    pub async fn archived_bytes(&self, entry: &Archived) -> Result<Vec<u8>> {
        let sql = Sql::new("SELECT raw FROM archive WHERE number = $1").bind(entry.number);
        self.one(sql).await?.get(0)
    }
}

impl Archived {
    /// An error may quote the message, so the event has only its code.
    fn notice(&self) -> Notice {
        let Self { number, source, reason, tenant, sha256, size, legible, .. } = self;
        // It goes to the source's tenant, who must not learn of another's orders.
        let own = |text: &Option<String>| text.clone().filter(|_| *reason != Fault::WrongTenant);
        let data = json!({
            "number": number, "source": source, "reason": reason, "tenant": tenant,
            "event_id": own(&legible.event_id), "order": own(&legible.order),
            "outbox_id": own(&self.outbox_id), "sha256": sha256, "size": size,
        });
        Notice { id: uuid::Uuid::new_v4(), topic: Topic::Archived, timestamp: self.first_at, data }
    }
}

fn entry(row: &Row) -> Result<Archived> {
    Ok(Archived {
        number: row.get(0)?,
        source: row.parsed(1)?,
        reason: row.parsed(2)?,
        tenant: row.parsed(3)?,
        legible: Legible { event_id: row.get(4)?, claimed_tenant: row.get(5)?, order: row.get(6)? },
        sha256: row.get(7)?,
        size: row.count(8)?,
        gateway_version: row.get(9)?,
        first_error: row.get(10)?,
        last_error: row.get(11)?,
        first_at: row.time(12)?,
        last_at: row.time(13)?,
        count: row.count(14)?,
        outbox_id: row.get(15)?,
    })
}
