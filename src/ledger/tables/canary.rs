//! Chooses a canary: a message that the vendor is known to have accepted, which tests its lookup.

use super::contents::read_message;
use crate::{
    ledger::{
        error::Result,
        notification_table::in_both_tables,
        rows::{RECORD, RECORD_WIDTH},
        store::{Sql, Store},
    },
    model::{CLOCK_TOLERANCE, IdentityFingerprint, Message, Record, Time},
};

impl Store {
    /// The earliest successful notification that was first called after `after`, or else the latest
    /// one since `oldest`. It never chooses one whose time is unreliable after a step of the clock.
    pub async fn find_canary(
        &self,
        fingerprint: IdentityFingerprint,
        after: Time,
        oldest: Time,
    ) -> Result<Option<(Record, Message)>> {
        // Each `+ 0` keeps the database from choosing an index by that condition.
        let first = |condition: &str, direction: &str| {
            let candidates = in_both_tables(&format!(
                "SELECT seq, canary_at FROM @table @by(@index_canaries)
                 WHERE canary_fingerprint = $1 AND canary_at <= $4 AND {condition}
                   AND (seq + 0 > $5 OR canary_at + 0 NOT BETWEEN $6 AND $7)
                 ORDER BY canary_at {direction} LIMIT 1"
            ));
            format!("(SELECT seq FROM ({candidates}) AS c ORDER BY canary_at {direction} LIMIT 1)")
        };
        let sql = Sql::new(format!(
            "WITH chosen AS (SELECT coalesce({}, {}) AS seq) {}",
            first("canary_at > $2", "ASC"),
            first("canary_at > $3", "DESC"),
            in_both_tables(&format!(
                "SELECT {RECORD}, (SELECT message FROM contents WHERE seq = n.seq)
                 FROM @table AS n WHERE n.seq = (SELECT seq FROM chosen)"
            ))
        ));
        let step = self.last_clock_step().await?;
        let sql = sql.bind(fingerprint).bind(after).bind(oldest).bind(self.now() + CLOCK_TOLERANCE);
        let sql = sql.bind(step.last_seq).bind(step.to).bind(step.from);
        let Some(row) = self.fetch_all(sql).await?.pop() else { return Ok(None) };
        let canary =
            row.record().and_then(|record| Ok((record, read_message(&row, RECORD_WIDTH)?)));
        // Set an unreadable canary aside. Otherwise every later lookup would choose it again, and
        // no absence could be believed.
        if let Err(error) = &canary {
            self.set_aside(row.seq()?, error).await?;
        }
        canary.map(Some)
    }
}
