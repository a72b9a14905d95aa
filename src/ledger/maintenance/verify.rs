//! Checks each notification against its history, and checks everything that is derived from it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{
        error::{LedgerError, Result},
        handle::Ledger,
        queues::SET_ASIDE,
        rows::{RECORD, RECORD_WIDTH, mutable_columns},
        store::{Sql, SqlRow, SqlValue},
    },
    model::{Record, Seq, Tenant, Violation, verify_history},
};

const ROWS_AT_ONCE: usize = 500;

/// The derived columns by which workers and alerts find a notification.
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

// Where each value is in a row of the query in `verify`.
const CONTENT_COUNT: usize = RECORD_WIDTH;
const FIRST_DERIVED: usize = RECORD_WIDTH + 1;
const QUEUE: usize = FIRST_DERIVED + 2;
const SEQ_IN_NAMES: usize = FIRST_DERIVED + DERIVED.len();

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Flaw")]
pub struct IntegrityProblem {
    pub tenant: Tenant,
    /// A notification's ID, or the vendor and state of a count.
    pub id: String,
    pub breach: Violation,
}

impl Ledger {
    /// Checks the next few notifications after `after`. Returns their numbers and their problems.
    pub async fn verify(&self, after: Seq) -> Result<(Vec<Seq>, Vec<IntegrityProblem>)> {
        let columns = DERIVED.map(|name| format!("n.{name}")).join(", ");
        let sql = Sql::new(format!(
            "SELECT {RECORD}, (SELECT count(*) FROM contents WHERE seq = n.seq), {columns},
                    (SELECT seq FROM names WHERE tenant = n.tenant AND id = n.id
                     AND idempotency_key = n.idempotency_key)
             FROM notifications AS n WHERE n.seq > $1 ORDER BY n.seq"
        ));
        let rows = self.fetch_all(sql.bind(after).limit(ROWS_AT_ONCE)).await?;
        let seqs: Vec<_> = rows.iter().map(SqlRow::seq).collect::<Result<_>>()?;
        // The history is read second, so it has every entry that the records know of. Any newer
        // entries are dropped below.
        let history = Sql::new(
            "SELECT position, at, reason, event, seq FROM history WHERE seq > $1 AND seq <= $2 ORDER BY seq, position",
        );
        let mut histories = BTreeMap::<_, Vec<_>>::new();
        for row in self.fetch_all(history.bind(after).bind(seqs.last().copied())).await? {
            histories.entry(Seq(row.get(4)?)).or_default().push(row.entry().ok());
        }
        let mut problems = Vec::new();
        for row in &rows {
            let history = histories.remove(&row.seq()?).unwrap_or_default();
            let (record, mut history) = match (row.record(), Option::<Vec<_>>::from_iter(history)) {
                (Ok(record), Some(history)) if self.has_readable_content(row).await? => {
                    (record, history)
                }
                _ => {
                    let tenant = row.parsed(1).unwrap_or_default();
                    problems.push(IntegrityProblem {
                        tenant,
                        id: row.text(2),
                        breach: Violation::Unreadable,
                    });
                    continue;
                }
            };
            if history.is_empty() && self.was_removed(record.seq).await? {
                continue;
            }
            history.retain(|entry| entry.position <= record.delivery_state.history_len);
            let has_content = row.get::<i64>(CONTENT_COUNT)? > 0;
            let is_in_names = row.get::<Option<i64>>(SEQ_IN_NAMES)? == Some(record.seq.0);
            let mut violations = verify_history(&record, &history);
            if !derived_columns_match(row, &record)? {
                violations.push(Violation::WrongIndex);
            }
            if !is_in_names || record.key != self.idempotency_key(&record.tenant, &record.id) {
                violations.push(Violation::WrongKey);
            }
            if has_content == record.is_erased() {
                violations.push(Violation::WrongContent);
            }
            let problem = |violation| IntegrityProblem {
                tenant: record.tenant.clone(),
                id: record.id.to_string(),
                breach: violation,
            };
            problems.extend(violations.into_iter().map(problem));
        }
        Ok((seqs, problems))
    }

    /// The content is read only if the notification is in a queue, so that the check stays cheap.
    async fn has_readable_content(&self, row: &SqlRow) -> Result<bool> {
        let Some(queue) = row.get::<Option<i64>>(QUEUE)? else {
            return Ok(true);
        };
        let is_set_aside = queue == i64::from(SET_ASIDE);
        match self.check_readable(row.seq()?).await {
            // Missing content and wrong derived columns are reported as problems of their own.
            Err(LedgerError::Unreadable(_)) => {
                let lacks_content = row.get::<i64>(CONTENT_COUNT)? == 0;
                Ok(!is_set_aside && (lacks_content || !derived_columns_match(row, &row.record()?)?))
            }
            Err(error) => Err(error),
            Ok(_) => Ok(true),
        }
    }

    async fn was_removed(&self, seq: Seq) -> Result<bool> {
        Ok(self
            .fetch_all(Sql::new("SELECT seq FROM notifications WHERE seq = $1").bind(seq))
            .await?
            .is_empty())
    }

    /// Compares the stored totals with the notifications. It is one statement, so it sees one
    /// moment.
    pub async fn verify_counts(&self) -> Result<Vec<IntegrityProblem>> {
        let sql = "SELECT tenant, vendor || ' ' || state FROM (
                SELECT tenant, vendor, state, total FROM counts
                UNION ALL SELECT tenant, vendor, state, -count(*) FROM notifications GROUP BY 1, 2, 3
            ) AS sides GROUP BY tenant, vendor, state HAVING sum(total) <> 0";
        let problem = |row: &SqlRow| {
            Ok(IntegrityProblem {
                tenant: row.parsed(0)?,
                id: row.get(1)?,
                breach: Violation::WrongCount,
            })
        };
        self.fetch_all(Sql::new(sql)).await?.iter().map(problem).collect()
    }
}

fn derived_columns_match(row: &SqlRow, record: &Record) -> Result<bool> {
    let mut agrees = true;
    for (name, value) in mutable_columns(record) {
        let Some(index) = DERIVED.iter().position(|derived| *derived == name) else { continue };
        let column = FIRST_DERIVED + index;
        agrees &= match value {
            SqlValue::Integer(integer) => row.get::<Option<i64>>(column)? == integer,
            SqlValue::Text(text) => row.get::<Option<&str>>(column)? == text.as_deref(),
            SqlValue::Bytes(_) => false,
        };
    }
    Ok(agrees)
}
