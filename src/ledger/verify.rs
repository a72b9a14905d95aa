//! Reads the whole ledger, for the audit and for what is derived from the facts.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Ledger, LedgerError, Result,
    rows::{RECORD, RECORD_WIDTH, SET_ASIDE, changing},
    store::{Cell, Row, Sql},
};
use crate::model::{Breach, Record, Seq, Tenant, audit};

const AT_ONCE: usize = 500;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Flaw {
    pub tenant: Tenant,
    /// A notification's ID, or the vendor and state of a count.
    pub id: String,
    pub breach: Breach,
}

impl Ledger {
    /// Checks the rows that follow `after`. Returns their numbers, and what is wrong.
    pub async fn verify(&self, after: Seq) -> Result<(Vec<Seq>, Vec<Flaw>)> {
        let columns = DERIVED.map(|name| format!("n.{name}")).join(", ");
        let sql = Sql::new(format!(
            "SELECT {RECORD}, (SELECT count(*) FROM contents WHERE seq = n.seq), {columns},
                    (SELECT seq FROM names WHERE tenant = n.tenant AND id = n.id
                     AND idempotency_key = n.idempotency_key)
             FROM notifications AS n WHERE n.seq > $1 ORDER BY n.seq"
        ));
        let rows = self.all(sql.bind(after).limit(AT_ONCE)).await?;
        let seqs: Vec<_> = rows.iter().map(Row::seq).collect::<Result<_>>()?;
        // Read later, so it has every entry that the rows know of. The rest are left out.
        let history = Sql::new(
            "SELECT position, at, reason, event, seq FROM history WHERE seq > $1 AND seq <= $2 ORDER BY seq, position",
        );
        let mut histories = BTreeMap::<_, Vec<_>>::new();
        for row in self.all(history.bind(after).bind(seqs.last().copied())).await? {
            histories.entry(Seq(row.get(4)?)).or_default().push(row.entry().ok());
        }
        let mut flaws = Vec::new();
        for row in &rows {
            let history = histories.remove(&row.seq()?).unwrap_or_default();
            let (record, mut history) = match (row.record(), Option::<Vec<_>>::from_iter(history)) {
                (Ok(record), Some(history)) if self.has_readable_content(row).await? => {
                    (record, history)
                }
                _ => {
                    let tenant = row.parsed(1).unwrap_or_default();
                    flaws.push(Flaw { tenant, id: row.text(2), breach: Breach::Unreadable });
                    continue;
                }
            };
            if history.is_empty() && self.was_removed(record.seq).await? {
                continue;
            }
            history.retain(|entry| entry.position <= record.facts.entries);
            let has_content = row.get::<i64>(RECORD_WIDTH)? > 0;
            let is_named =
                row.get::<Option<i64>>(RECORD_WIDTH + 1 + DERIVED.len())? == Some(record.seq.0);
            let checks = [
                (!is_derived(row, &record)?, Breach::WrongIndex),
                (!is_named || record.key != self.key(&record.tenant, &record.id), Breach::WrongKey),
                (has_content == record.is_erased(), Breach::WrongContent),
            ];
            let own = checks.into_iter().filter(|(holds, _)| *holds).map(|(_, breach)| breach);
            let flaw =
                |breach| Flaw { tenant: record.tenant.clone(), id: record.id.to_string(), breach };
            flaws.extend(audit(&record, &history).into_iter().chain(own).map(flaw));
        }
        Ok((seqs, flaws))
    }

    /// Only a row with work ahead has its content read, so that the check stays cheap.
    async fn has_readable_content(&self, row: &Row) -> Result<bool> {
        let Some(queue) = row.get::<Option<i64>>(RECORD_WIDTH + 1 + QUEUE)? else {
            return Ok(true);
        };
        let is_set_aside = queue == i64::from(SET_ASIDE);
        match self.read_in_full(row.seq()?).await {
            // These two have findings of their own.
            Err(LedgerError::Unreadable(_)) => {
                let lacks_content = row.get::<i64>(RECORD_WIDTH)? == 0;
                Ok(!is_set_aside && (lacks_content || !is_derived(row, &row.record()?)?))
            }
            other => other.map(|_| true),
        }
    }

    async fn was_removed(&self, seq: Seq) -> Result<bool> {
        Ok(self
            .all(Sql::new("SELECT seq FROM notifications WHERE seq = $1").bind(seq))
            .await?
            .is_empty())
    }

    /// One statement, so that it sees one moment.
    pub async fn verify_counts(&self) -> Result<Vec<Flaw>> {
        let sql = "SELECT tenant, vendor || ' ' || state FROM (
                SELECT tenant, vendor, state, total FROM counts
                UNION ALL SELECT tenant, vendor, state, -count(*) FROM notifications GROUP BY 1, 2, 3
            ) AS sides GROUP BY tenant, vendor, state HAVING sum(total) <> 0";
        let flaw = |row: &Row| {
            Ok(Flaw { tenant: row.parsed(0)?, id: row.get(1)?, breach: Breach::WrongCount })
        };
        self.all(Sql::new(sql)).await?.iter().map(flaw).collect()
    }
}

/// The columns by which work and alerts find a row.
const DERIVED: [&str; 8] = [
    "state",
    "reason",
    "queue",
    "due_at",
    "vendor_message_id",
    "unknown_since",
    "contradicted",
    "witness_at",
];

/// Where `queue` is in that list.
const QUEUE: usize = 2;

fn is_derived(row: &Row, record: &Record) -> Result<bool> {
    let mut agrees = true;
    for (name, cell) in changing(record) {
        let Some(index) = DERIVED.iter().position(|it| *it == name) else { continue };
        let column = RECORD_WIDTH + 1 + index;
        agrees &= match cell {
            Cell::Integer(integer) => row.get::<Option<i64>>(column)? == integer,
            Cell::Text(text) => row.get::<Option<&str>>(column)? == text.as_deref(),
            Cell::Bytes(_) => false,
        };
    }
    Ok(agrees)
}
