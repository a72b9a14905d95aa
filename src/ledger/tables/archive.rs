//! The failure archive: messages that a source delivered, and that can never be accepted as they
//! are.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{
    ledger::{
        audit_entry::AuditEntry,
        encoding::json,
        error::Result,
        query::ResultPage,
        store::{Sql, SqlRow, Store, Transaction, row},
    },
    model::{NotificationId, Original, SourceName, Tenant, Time},
};

/// The columns that [`read_entry`] reads.
const ENTRY: &str =
    "number, source, reason, tenant, event_id, claimed_tenant, order_id, sha256, size,
    version, first_error, last_error, first_at, last_at, times, nullif(outbox_id, ''), state,
    revision, assignee, replayed_as, CAST(length(raw) AS BIGINT), signature";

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
#[schemars(rename = "Fault")]
pub enum ArchiveReason {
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
#[schemars(rename = "EntryState")]
pub enum ArchiveState {
    Open,
    Acknowledged,
    Replayed,
}

/// What an operator can do to an entry, other than redrive it.
pub enum ArchiveUpdate {
    Acknowledge,
    Assign(Option<String>),
    Note,
}

/// A message that is to be archived.
pub struct PoisonMessage<'a> {
    pub raw: &'a [u8],
    pub outbox_id: Option<&'a str>,
    pub reason: ArchiveReason,
    pub error: String,
    pub metadata: PartialMetadata,
    pub signature: &'a [Option<String>; 3],
}

/// What a message says about itself, as far as that can be read. None of it is verified.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Legible")]
pub struct PartialMetadata {
    pub event_id: Option<String>,
    pub claimed_tenant: Option<String>,
    pub order: Option<String>,
}

/// An archive entry, as `--json` returns it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Archived")]
pub struct ArchivedMessage {
    pub number: i64,
    pub source: SourceName,
    pub reason: ArchiveReason,
    /// The tenant of the source that delivered the message.
    pub tenant: Tenant,
    #[serde(flatten)]
    pub metadata: PartialMetadata,
    pub outbox_id: Option<String>,
    /// Empty after an erasure.
    pub sha256: String,
    pub size: u64,
    pub gateway_version: String,
    pub first_error: String,
    pub last_error: String,
    pub first_at: Time,
    pub last_at: Time,
    pub count: u64,
    pub state: ArchiveState,
    /// Rises with every change to the entry.
    pub revision: u32,
    pub assignee: Option<String>,
    pub replayed_as: Option<NotificationId>,
    /// Whether the message's bytes, their hash and the error texts have been erased.
    pub erased: bool,
    #[serde(skip)]
    pub signature: [Option<String>; 3],
}

#[derive(Default)]
pub struct ArchiveFilter {
    pub number: Option<i64>,
    pub state: Option<ArchiveState>,
    pub assignee: Option<String>,
    pub before: Option<Time>,
    pub after: Option<Time>,
    pub tenant: Option<Tenant>,
    pub source: Option<SourceName>,
    pub reason: Option<ArchiveReason>,
    pub event_id: Option<String>,
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Store {
    /// Lists up to `limit` entries numbered below `before`, newest first.
    pub async fn list_archive(
        &self,
        filter: &ArchiveFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<ArchivedMessage>> {
        let sql = Sql::new(format!("SELECT {ENTRY} FROM archive WHERE true"))
            .and("number = ?", filter.number)
            .and("number < ?", before)
            .and("tenant = ?", filter.tenant.as_ref())
            .and("source = ?", filter.source.as_ref())
            .and("reason = ?", filter.reason.map(<&str>::from))
            .and("state = ?", filter.state.map(|state| state.to_string()))
            .and("assignee = ?", filter.assignee.as_ref())
            .and("last_at <= ?", filter.before)
            .and("last_at >= ?", filter.after)
            .and("? IN (event_id, outbox_id)", filter.event_id.as_ref())
            .push(" ORDER BY number DESC")
            .limit(limit as usize + 1);
        let entries = self.fetch_all(sql).await?.iter().map(read_entry).collect::<Result<_>>()?;
        Ok(ResultPage::of(entries, limit, |entry| entry.number))
    }

    /// For each source, how many entries no operator has handled, and the number of the first.
    pub async fn open_archive_counts(&self) -> Result<Vec<(SourceName, u64, i64)>> {
        let sql = "SELECT source, count(*), min(number) FROM archive WHERE state = 'open' GROUP BY source";
        self.fetch_all(Sql::new(sql))
            .await?
            .iter()
            .map(|row| Ok((row.parsed(0)?, row.count(1)?, row.get(2)?)))
            .collect()
    }

    /// `None` after an erasure.
    pub async fn archived_bytes(&self, entry: &ArchivedMessage) -> Result<Option<Vec<u8>>> {
        let sql = Sql::new("SELECT raw FROM archive WHERE number = $1 AND raw IS NOT NULL")
            .bind(entry.number);
        self.fetch_all(sql).await?.first().map(|row| row.get(0)).transpose()
    }

    /// Returns the updated entry. Returns `None` if the entry is not at `revision`, or if it is to
    /// be acknowledged and is no longer open.
    pub async fn update_archive_entry(
        &self,
        number: i64,
        revision: Option<u32>,
        update: ArchiveUpdate,
        audit_entry: &AuditEntry,
    ) -> Result<Option<ArchivedMessage>> {
        let statement = |change| {
            Sql::new(format!(
                "UPDATE archive SET revision = revision + 1{change} WHERE number = $1"
            ))
            .bind(number)
        };
        let sql = match update {
            ArchiveUpdate::Acknowledge => {
                statement(", state = 'acknowledged'").push(" AND state = 'open'")
            }
            ArchiveUpdate::Assign(assignee) => statement(", assignee = $2").bind(assignee),
            ArchiveUpdate::Note => statement(""),
        };
        let mut transaction = self.begin().await?;
        let changed = transaction
            .fetch_all(sql.and("revision = ?", revision).push(&format!(" RETURNING {ENTRY}")))
            .await?
            .pop();
        if changed.is_some() {
            transaction.append_audit_entries([audit_entry]).await?;
        }
        transaction.commit().await?;
        changed.as_ref().map(read_entry).transpose()
    }
}

impl Transaction<'_> {
    /// Stores a message. If the same bytes have come before, this counts them and reopens their
    /// entry.
    pub async fn upsert_archive_entry(
        &mut self,
        source: &SourceName,
        tenant: &Tenant,
        sha256: String,
        message: &PoisonMessage<'_>,
    ) -> Result<Option<ArchivedMessage>> {
        let PoisonMessage { raw, outbox_id, reason, error, metadata, signature } = message;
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
            .bind(metadata.claimed_tenant.as_ref())
            .bind(metadata.event_id.as_ref())
            .bind(metadata.order.as_ref())
            .bind(env!("CARGO_PKG_VERSION"))
            .bind(error)
            .bind(self.now)
            .bind(*raw)
            .bind(outbox_id.unwrap_or_default())
            .bind(raw.len())
            .bind(json(signature));
        self.fetch_all(sql).await?.first().map(read_entry).transpose()
    }

    /// Locks the archive entries among `originals` that are neither redriven nor erased. Returns
    /// the revision of each, by its number.
    pub async fn lock_redrivable(&mut self, originals: &[&Original]) -> Result<BTreeMap<i64, u32>> {
        let numbers = originals.iter().filter_map(|original| match original {
            Original::Archived(correction) => Some(row! { number: correction.archive_entry }),
            Original::Notification(_) => None,
        });
        let sql = "SELECT n.number, n.revision FROM @set CROSS JOIN archive AS n
            WHERE n.number = j.number AND n.replayed_as IS NULL AND n.raw IS NOT NULL @lock";
        self.fetch_for_rows(numbers.collect(), sql)
            .await?
            .iter()
            .map(|row| Ok((row.get(0)?, row.count(1)?)))
            .collect()
    }

    /// Records the ID of the notification that each entry has become.
    pub async fn mark_redriven(&mut self, redriven: &[(i64, &NotificationId)]) -> Result<()> {
        let set = redriven.iter().map(|&(number, id)| row! { number: number, id: id }).collect();
        let sql = "UPDATE archive AS a SET state = 'replayed', replayed_as = j.id, revision = revision + 1
            FROM @set WHERE a.number = j.number";
        self.execute_for_rows(set, sql).await.map(drop)
    }
}

fn read_entry(row: &SqlRow) -> Result<ArchivedMessage> {
    let erased = row.get::<Option<i64>>(20)?.is_none();
    Ok(ArchivedMessage {
        number: row.get(0)?,
        source: row.parsed(1)?,
        reason: row.parsed(2)?,
        tenant: row.parsed(3)?,
        metadata: PartialMetadata {
            event_id: row.get(4)?,
            claimed_tenant: row.get(5)?,
            order: row.get(6)?,
        },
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
