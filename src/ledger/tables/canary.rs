//! Chooses a canary: a message that the vendor is known to have accepted, which tests its lookup.

use crate::{
    ledger::{
        error::Result,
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
        // The `witness_` columns describe a canary: `witness_terms` is its identity fingerprint,
        // and `witness_at` is the time of its first call. Each `+ 0` keeps the database from
        // choosing an index by that condition.
        let candidates =
            "SELECT seq FROM notifications WHERE witness_terms = $1 AND witness_at <= $4
                          AND (seq + 0 > $5 OR witness_at + 0 NOT BETWEEN $6 AND $7)";
        let sql = Sql::new(format!(
            "SELECT {RECORD}, message FROM notifications AS n LEFT JOIN contents USING (seq) WHERE seq = coalesce(
                 ({candidates} AND witness_at > $2 ORDER BY witness_at LIMIT 1),
                 ({candidates} AND witness_at > $3 ORDER BY witness_at DESC LIMIT 1))"
        ));
        let step = self.last_clock_step().await?;
        let sql = sql.bind(fingerprint).bind(after).bind(oldest).bind(self.now() + CLOCK_TOLERANCE);
        let sql = sql.bind(step.last_seq).bind(step.to).bind(step.from);
        let Some(row) = self.fetch_all(sql).await?.pop() else { return Ok(None) };
        let canary = row.record().and_then(|record| Ok((record, row.json(RECORD_WIDTH)?)));
        // Set an unreadable canary aside. Otherwise every later lookup would choose it again, and
        // no absence could be believed.
        if let Err(error) = &canary {
            self.set_aside(row.seq()?, error).await?;
        }
        canary.map(Some)
    }
}
