//! Checks each notification against its history, and checks everything that is derived from it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ledger::{
        encoding::history::HistoryColumn,
        error::{LedgerError, Result},
        handle::Ledger,
        queues::SET_ASIDE,
        rows::{RECORD, RECORD_WIDTH, mutable_columns},
        store::{Sql, SqlRow, SqlValue},
        tables::history::{OVERFLOW_ENTRY, SELECT_IDENTITIES, join_history, read_identities},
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
    "message_id_hash",
    "unknown_since",
    "contradicted",
    "canary_at",
];

// Where each value is in a row of the query in `verify`.
const HISTORY: usize = RECORD_WIDTH;
const CONTENT_COUNT: usize = RECORD_WIDTH + 1;
const FIRST_DERIVED: usize = RECORD_WIDTH + 2;
const QUEUE: usize = FIRST_DERIVED + 2;
const SEQ_OF_KEY: usize = FIRST_DERIVED + DERIVED.len();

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
            "SELECT {RECORD}, n.history, (SELECT count(*) FROM contents WHERE seq = n.seq), {columns},
                    (SELECT seq FROM notification_keys WHERE idempotency_key = n.idempotency_key)
             FROM @table AS n WHERE n.seq > $1 ORDER BY n.seq LIMIT {ROWS_AT_ONCE}"
        ));
        let sql = sql.bind(after).in_both_tables().push(" ORDER BY 1").limit(ROWS_AT_ONCE);
        let rows = self.fetch_all(sql).await?;
        let seqs: Vec<_> = rows.iter().map(SqlRow::seq).collect::<Result<_>>()?;
        // These are read second, so they have every entry that the records know of. Any newer
        // entries are dropped below.
        let identities = read_identities(&self.fetch_all(Sql::new(SELECT_IDENTITIES)).await?);
        let overflow = Sql::new(format!(
            "SELECT {OVERFLOW_ENTRY}, seq FROM history_overflow WHERE seq > $1 AND seq <= $2"
        ));
        let mut overflows = BTreeMap::<_, Vec<_>>::new();
        for row in self.fetch_all(overflow.bind(after).bind(seqs.last().copied())).await? {
            overflows.entry(Seq(row.get(4)?)).or_default().push(row);
        }
        let mut problems = Vec::new();
        for row in &rows {
            let column = HistoryColumn(row.lossy_text(HISTORY).unwrap_or_default());
            let overflow = overflows.remove(&row.seq()?).unwrap_or_default();
            let history = join_history(&column, &overflow, row.time(5)?, &identities).into_values();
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
            let length = record.delivery_state.history_len;
            if history.len() < length as usize && self.was_removed(record.seq).await? {
                continue;
            }
            // The column was read together with the record, so it cannot be newer.
            let last_position = column.entry_count().max(length as usize);
            history.retain(|entry| entry.position as usize <= last_position);
            let has_content = row.get::<i64>(CONTENT_COUNT)? > 0;
            let is_found_by_key = row.get::<Option<i64>>(SEQ_OF_KEY)? == Some(record.seq.0);
            let mut violations = verify_history(&record, &history);
            if !derived_columns_match(row, &record)? {
                violations.push(Violation::WrongIndex);
            }
            if !is_found_by_key || record.key != self.idempotency_key(&record.tenant, &record.id) {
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
            .fetch_all(Sql::new("SELECT seq FROM @table WHERE seq = $1").bind(seq).in_both_tables())
            .await?
            .is_empty())
    }

    /// Compares the stored totals with the notifications. It is one statement, so it sees one
    /// moment.
    pub async fn verify_counts(&self) -> Result<Vec<IntegrityProblem>> {
        let sql = "SELECT tenant, vendor || ' ' || state FROM (
                SELECT tenant, vendor, state, total FROM counts
                UNION ALL SELECT tenant, vendor, state, -count(*) FROM open_notifications GROUP BY 1, 2, 3
                UNION ALL SELECT tenant, vendor, state, -count(*) FROM finished_notifications GROUP BY 1, 2, 3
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
    for (name, value) in mutable_columns(record, row.set_aside_at(QUEUE)) {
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
