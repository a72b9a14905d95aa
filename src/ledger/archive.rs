//! The failure archive: what a source brought that can never be taken as it is.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{
    Deed, Ledger, Page, Result,
    rows::json,
    store::{Cell, Row, Sql, Transaction, row},
};
use crate::model::{Notice, NotificationId, Original, SourceName, Tenant, Time, Topic};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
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

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    clap::ValueEnum,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EntryState {
    Open,
    Acknowledged,
    Replayed,
}

/// What a person can do to an entry, short of replaying it.
pub enum Handling {
    Acknowledge,
    Assign(Option<String>),
    Note,
}

pub struct Poison<'a> {
    pub raw: &'a [u8],
    pub outbox_id: Option<&'a str>,
    pub reason: Fault,
    pub error: String,
    pub legible: Legible,
    pub signature: &'a [Option<String>; 3],
}

/// What a message says of itself, as far as that can be read. None of it is verified.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Legible {
    pub event_id: Option<String>,
    pub claimed_tenant: Option<String>,
    pub order: Option<String>,
}

/// An entry, as `--json` returns it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Archived {
    pub number: i64,
    pub source: SourceName,
    pub reason: Fault,
    /// The source's.
    pub tenant: Tenant,
    #[serde(flatten)]
    pub legible: Legible,
    pub outbox_id: Option<String>,
    /// Empty once it is erased.
    pub sha256: String,
    pub size: u64,
    pub gateway_version: String,
    pub first_error: String,
    pub last_error: String,
    pub first_at: Time,
    pub last_at: Time,
    pub count: u64,
    pub state: EntryState,
    /// It rises with every change.
    pub revision: u32,
    pub assignee: Option<String>,
    pub replayed_as: Option<NotificationId>,
    /// Whether its bytes, their hash and its errors are gone.
    pub erased: bool,
    #[serde(skip)]
    pub signature: [Option<String>; 3],
}

#[derive(Default)]
pub struct ArchiveFilter {
    pub number: Option<i64>,
    pub state: Option<EntryState>,
    pub assignee: Option<String>,
    pub before: Option<Time>,
    pub after: Option<Time>,
    pub tenant: Option<Tenant>,
    pub source: Option<SourceName>,
    pub reason: Option<Fault>,
    pub event_id: Option<String>,
}

const ENTRY: &str =
    "number, source, reason, tenant, event_id, claimed_tenant, order_id, sha256, size,
    version, first_error, last_error, first_at, last_at, times, nullif(outbox_id, ''), state,
    revision, assignee, replayed_as, CAST(length(raw) AS BIGINT), signature";

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Ledger {
    /// The same bytes from the same source, or outbox row, make one entry, and one event.
    pub async fn archive(
        &self,
        source: &SourceName,
        tenant: &Tenant,
        poisons: &[Poison<'_>],
    ) -> Result<Vec<Archived>> {
        let mut entries = Vec::new();
        for batch in Self::batches(poisons, |poison| poison.raw.len() as u64) {
            entries.append(&mut self.archive_batch(source, tenant, batch).await?);
        }
        Ok(entries)
    }

    async fn archive_batch(
        &self,
        source: &SourceName,
        tenant: &Tenant,
        poisons: Vec<&Poison<'_>>,
    ) -> Result<Vec<Archived>> {
        let mut poisons: Vec<_> =
            poisons.into_iter().map(|poison| (digest(poison.raw), poison)).collect();
        // In one order, so that two gateways cannot deadlock.
        poisons.sort_by_cached_key(|(sha256, poison)| (sha256.clone(), poison.outbox_id));
        let (mut transaction, mut entries) = (self.begin().await?, Vec::new());
        transaction.standing().await?.gap_if_live()?;
        for (sha256, Poison { raw, outbox_id, reason, error, legible, signature }) in poisons {
            let sql = Sql::new(format!(
                "INSERT INTO archive (source, sha256, reason, tenant, claimed_tenant, event_id,
                     order_id, version, first_error, last_error, first_at, last_at, times, raw, outbox_id,
                     size, signature, state, revision)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $9, $10, $10, 1, $11, $12, $13, $14, 'open', 1)
                 ON CONFLICT (source, sha256, outbox_id) DO UPDATE SET reason = $3, version = $8,
                     last_error = $9, last_at = $10, times = archive.times + 1, raw = $11,
                     revision = archive.revision + 1, state = replace(archive.state, 'acknowledged', 'open')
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
                .bind(Cell::Bytes((*raw).into()))
                .bind(outbox_id.unwrap_or_default())
                .bind(raw.len())
                .bind(json(signature));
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
    pub async fn archived(
        &self,
        filter: &ArchiveFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<Page<Archived>> {
        let sql = Sql::new(format!("SELECT {ENTRY} FROM archive WHERE true"))
            .and("number = ?", filter.number)
            .and("number < ?", before)
            .and("tenant = ?", filter.tenant.as_ref())
            .and("source = ?", filter.source.as_ref())
            .and("reason = ?", filter.reason.map(<&str>::from))
            .and("state = ?", filter.state.map(|it| it.to_string()))
            .and("assignee = ?", filter.assignee.as_ref())
            .and("last_at <= ?", filter.before)
            .and("last_at >= ?", filter.after)
            .and("? IN (event_id, outbox_id)", filter.event_id.as_ref())
            .push(" ORDER BY number DESC")
            .limit(limit as usize + 1);
        Ok(Page::of(self.all(sql).await?.iter().map(entry).collect::<Result<_>>()?, limit, |it| {
            it.number
        }))
    }

    /// `None` once they are erased.
    pub async fn archived_bytes(&self, entry: &Archived) -> Result<Option<Vec<u8>>> {
        let sql = Sql::new("SELECT raw FROM archive WHERE number = $1 AND raw IS NOT NULL")
            .bind(entry.number);
        self.all(sql).await?.first().map(|row| row.get(0)).transpose()
    }

    /// `None` if the entry is not at `revision`, or is to be acknowledged and is no longer open.
    pub async fn handle_entry(
        &self,
        number: i64,
        revision: Option<u32>,
        handling: Handling,
        deed: &Deed,
    ) -> Result<Option<Archived>> {
        let update = |change| {
            Sql::new(format!(
                "UPDATE archive SET revision = revision + 1{change} WHERE number = $1"
            ))
            .bind(number)
        };
        let sql = match handling {
            Handling::Acknowledge => update(", state = 'acknowledged'").push(" AND state = 'open'"),
            Handling::Assign(assignee) => update(", assignee = $2").bind(assignee),
            Handling::Note => update(""),
        };
        let mut transaction = self.begin().await?;
        let changed = transaction
            .all(sql.and("revision = ?", revision).push(&format!(" RETURNING {ENTRY}")))
            .await?
            .pop();
        transaction.log(changed.as_ref().map(|_| deed)).await?;
        transaction.commit().await?;
        changed.as_ref().map(entry).transpose()
    }
}

impl Transaction<'_> {
    /// Returns the revisions of those that are entries, and are neither replayed nor erased.
    pub(super) async fn lock_unreplayed(
        &mut self,
        originals: &[&Original],
    ) -> Result<BTreeMap<i64, u32>> {
        let numbers = originals.iter().filter_map(|original| match original {
            Original::Archived(correction) => Some(row! { number: correction.archive_entry }),
            Original::Notification(_) => None,
        });
        let sql = "SELECT n.number, n.revision FROM @set CROSS JOIN archive AS n
            WHERE n.number = j.number AND n.replayed_as IS NULL AND n.raw IS NOT NULL @lock";
        self.all_over(numbers.collect(), sql)
            .await?
            .iter()
            .map(|row| Ok((row.get(0)?, row.count(1)?)))
            .collect()
    }

    pub(super) async fn close_entries(
        &mut self,
        replayed: &[(i64, &NotificationId)],
    ) -> Result<()> {
        let set = replayed.iter().map(|&(number, id)| row! { number: number, id: id }).collect();
        let sql = "UPDATE archive AS a SET state = 'replayed', replayed_as = j.id, revision = revision + 1
            FROM @set WHERE a.number = j.number";
        self.execute_over(set, sql).await.map(drop)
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
    let erased = row.get::<Option<i64>>(20)?.is_none();
    Ok(Archived {
        number: row.get(0)?,
        source: row.parsed(1)?,
        reason: row.parsed(2)?,
        tenant: row.parsed(3)?,
        legible: Legible { event_id: row.get(4)?, claimed_tenant: row.get(5)?, order: row.get(6)? },
        sha256: if erased { String::new() } else { row.get(7)? },
        size: row.count(8)?,
        gateway_version: row.get(9)?,
        first_error: row.get(10)?,
        last_error: row.get(11)?,
        first_at: row.time(12)?,
        last_at: row.time(13)?,
        count: row.count(14)?,
        outbox_id: row.get(15)?,
        state: row.parsed(16)?,
        revision: row.count(17)?,
        assignee: row.get(18)?,
        replayed_as: row.optional(19)?,
        erased,
        signature: row.json(21)?,
    })
}
