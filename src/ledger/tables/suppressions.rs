//! Each tenant's suppression list. An entry is found by a keyed hash of its address, so it still
//! suppresses after an erasure has removed the address itself.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    ledger::{
        error::{LedgerError, Result},
        query::ResultPage,
        recipient_key::{AddressHash, RecipientKey},
        store::{RowSet, Sql, SqlRow, Store, Transaction, row},
    },
    model::{ListName, NotificationId, SubscriberEvent, SuppressionReason, Tenant, Time, Topic},
};

const COLUMNS: &str =
    "number, tenant, address, list, reason, since, added_by, note, notification_id";
const FIND: &str = "@each SELECT s.hash, s.list, s.reason FROM suppressions AS s WHERE s.hash = $1";

/// One entry of a suppression list.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Suppression {
    pub number: i64,
    pub tenant: Tenant,
    /// Null after an erasure, and masked for a viewer.
    pub address: Option<String>,
    /// The one mailing list that the entry stops. Null if it stops every message.
    pub list: Option<ListName>,
    pub reason: SuppressionReason,
    pub since: Time,
    /// The person, tenant or vendor that added it.
    pub added_by: Option<String>,
    pub note: Option<String>,
    /// The notification that bounced, or that the recipient objected to.
    pub notification_id: Option<NotificationId>,
}

#[derive(Default)]
pub struct SuppressionFilter {
    pub tenant: Option<Tenant>,
    pub number: Option<i64>,
    pub hashes: Option<Vec<AddressHash>>,
    pub list: Option<ListName>,
    pub reason: Option<SuppressionReason>,
    pub before: Option<Time>,
    pub after: Option<Time>,
}

/// The entries that some hashes have, by hash and list. The list is empty for every message.
#[derive(Default)]
pub struct FoundEntries(BTreeMap<(Vec<u8>, String), SuppressionReason>);

impl FoundEntries {
    fn read(rows: &[SqlRow]) -> Result<Self> {
        // An entry with a reason that we cannot read must still suppress.
        let reason = |row: &SqlRow| row.parsed(2).unwrap_or(SuppressionReason::Manual);
        let entry = |row: &SqlRow| Ok(((row.get(0)?, row.get(1)?), reason(row)));
        Ok(Self(rows.iter().map(entry).collect::<Result<_>>()?))
    }

    /// Why a recipient with these hashes may not get a message of this list.
    pub fn reason(
        &self,
        hashes: &[AddressHash],
        list: Option<&ListName>,
    ) -> Option<SuppressionReason> {
        if self.0.is_empty() {
            return None;
        }
        let lists = [String::new(), list_column(list)];
        let mut keys =
            hashes.iter().flat_map(|hash| lists.clone().map(|list| (hash.0.to_vec(), list)));
        keys.find_map(|key| self.0.get(&key).copied())
    }
}

impl Suppression {
    /// The event holds no address. A subscriber can fetch the entry by its number.
    pub(in crate::ledger) fn event(&self, now: Time) -> SubscriberEvent {
        let Self { number, tenant, list, reason, since, notification_id, .. } = self;
        let data = json!({
            "number": number, "tenant": tenant, "list": list, "reason": reason, "since": since,
            "id": notification_id,
        });
        let id = uuid::Uuid::new_v5(
            &uuid::Uuid::NAMESPACE_OID,
            format!("{tenant} {number} {now}").as_bytes(),
        );
        SubscriberEvent { id, topic: Topic::Suppressed, timestamp: now, data }
    }
}

impl Transaction<'_> {
    pub async fn find_suppressions(&mut self, hashes: &[AddressHash]) -> Result<FoundEntries> {
        FoundEntries::read(&self.fetch_for_rows(hash_rows(hashes), FIND).await?)
    }

    /// Returns those that are new, with their numbers. An entry that is there already keeps its first
    /// reason.
    pub async fn insert_suppressions(
        &mut self,
        entries: &mut [(AddressHash, Suppression)],
    ) -> Result<Vec<Suppression>> {
        // Two transactions that insert in the same order cannot deadlock.
        entries.sort_by_key(|(hash, entry)| (*hash, list_column(entry.list.as_ref())));
        let rows = entries.iter().map(|(hash, entry)| {
            row! {
                hash: &hash.0[..],
                list: list_column(entry.list.as_ref()),
                tenant: &entry.tenant,
                reason: entry.reason.to_string(),
                since: entry.since,
                address: entry.address.as_ref(),
                added_by: entry.added_by.as_ref(),
                note: entry.note.as_ref(),
                notification_id: entry.notification_id.as_ref(),
            }
        });
        let insert = format!(
            "INSERT INTO suppressions (@columns) @values ON CONFLICT DO NOTHING RETURNING {COLUMNS}"
        );
        self.fetch_for_rows(rows.collect(), &insert).await?.iter().map(read_entry).collect()
    }

    pub async fn delete_suppressions(&mut self, numbers: &[i64]) -> Result<()> {
        self.delete("suppressions", numbers.iter().map(|&number| row! { number: number }).collect())
            .await
    }

    /// Removes everything from these entries that could tell whose they are.
    pub async fn erase_suppressions(&mut self, hashes: &[AddressHash]) -> Result<()> {
        let erase = "UPDATE suppressions SET address = NULL, added_by = NULL, note = NULL, notification_id = NULL
                     WHERE @listed";
        if self.execute_for_rows(hash_rows(hashes), erase).await? > 0 {
            self.record_erasure().await?;
        }
        Ok(())
    }
}

impl Store {
    pub(in crate::ledger) async fn load_recipient_key(&self) -> Result<RecipientKey> {
        let rows = self.fetch_all(Sql::new("SELECT bytes FROM recipient_key")).await?;
        let why = "the table `recipient_key` is empty; restore its row from a backup";
        Ok(RecipientKey::new(rows.first().ok_or(LedgerError::Unreadable(why.into()))?.get(0)?))
    }

    pub(in crate::ledger) async fn find_suppressions(
        &self,
        hashes: &[AddressHash],
    ) -> Result<FoundEntries> {
        FoundEntries::read(&self.fetch_for_rows(hash_rows(hashes), FIND).await?)
    }

    /// Lists up to `limit` entries numbered below `before`, newest first.
    pub async fn list_suppressions(
        &self,
        filter: &SuppressionFilter,
        before: Option<i64>,
        limit: u32,
    ) -> Result<ResultPage<Suppression>> {
        let mut sql = Sql::new(format!("SELECT {COLUMNS} FROM suppressions WHERE true"));
        if let Some(hashes) = &filter.hashes {
            sql = sql.and_any("hash IN (?)", hashes.iter().map(|hash| &hash.0[..]));
        }
        let order = if filter.hashes.is_some() { "number + 0" } else { "number" };
        let sql = sql
            .and("number < ?", before)
            .and("number = ?", filter.number)
            .and("tenant = ?", filter.tenant.as_ref())
            .and("list = ?", filter.list.as_ref().map(|list| list_column(Some(list))))
            .and("reason = ?", filter.reason.map(|reason| reason.to_string()))
            .and("since <= ?", filter.before)
            .and("since >= ?", filter.after)
            .push(&format!(" ORDER BY {order} DESC"))
            .limit(limit as usize + 1);
        let entries = self.fetch_all(sql).await?.iter().map(read_entry).collect::<Result<_>>()?;
        Ok(ResultPage::of(entries, limit, |entry| entry.number))
    }
}

fn hash_rows(hashes: &[AddressHash]) -> RowSet<'_> {
    hashes.iter().map(|hash| row! { hash: &hash.0[..] }).collect()
}

fn list_column(list: Option<&ListName>) -> String {
    list.map(|list| list.to_lowercase().to_string()).unwrap_or_default()
}

fn read_entry(row: &SqlRow) -> Result<Suppression> {
    Ok(Suppression {
        number: row.get(0)?,
        tenant: row.parsed(1)?,
        address: row.get(2)?,
        list: row.parsed(3).ok(),
        reason: row.parsed(4).unwrap_or(SuppressionReason::Manual),
        since: row.time(5)?,
        added_by: row.get(6)?,
        note: row.get(7)?,
        notification_id: row.optional(8)?,
    })
}
