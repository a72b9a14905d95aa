//! Detects that the ledger's clock has stepped back.

use std::time::Duration;

use crate::{
    ledger::{
        error::Result,
        handle::Ledger,
        notification_table::{LAST_SEQ, column_of, in_both_tables},
        store::Sql,
        tables::clock_step::{ClockStep, LAST_STEP},
    },
    model::{CLOCK_TOLERANCE, Time},
};

/// The column with the newest notification's arrival. Each vendor's latest canary time follows it.
const NEWEST_ARRIVAL: usize = 4;

impl Ledger {
    /// How far the clock has stepped back since the last call, if it has. Fails with
    /// `LedgerError::TooNew` if the ledger has been upgraded meanwhile.
    pub async fn detect_clock_step(&self) -> Result<Option<Duration>> {
        let seen = self.take_latest_time();
        // After a failure, keep the time for the next call.
        self.compare_clock_with(seen).await.inspect_err(|_| self.note_time(seen))
    }

    /// `seen` is the latest time that this process has read from the clock. The times that other
    /// processes have read are found in the notifications that they wrote.
    async fn compare_clock_with(&self, seen: Time) -> Result<Option<Duration>> {
        let newest_arrival = column_of("created_at", LAST_SEQ);
        let mut sql = Sql::new(format!(
            "SELECT oldest_reader, @now, ({LAST_STEP}), {LAST_SEQ}, coalesce({newest_arrival}, 0)"
        ));
        let context = self.context();
        let vendors: Vec<_> = context.policies.configured().collect();
        for (place, (_, policy)) in (1..).zip(&vendors) {
            let latest = in_both_tables(&format!(
                "SELECT canary_at FROM @table WHERE canary_fingerprint = ${place}
                 AND canary_at IS NOT NULL ORDER BY canary_at DESC LIMIT 1"
            ));
            let latest =
                format!(", (SELECT coalesce(max(canary_at), 0) FROM ({latest}) AS latest)");
            sql = sql.bind(policy.identity.fingerprint).push(&latest);
        }
        let row = self.fetch_one(sql.push(" FROM format")).await?;
        self.check_format(row.get(0)?)?;
        let now = self.sync_clock(row.time(1)?);
        self.note_time(now);

        let known_step = ClockStep::read(&row, 2);
        let last_seq: i64 = row.get(3)?;
        let mut latest = seen;
        for column in NEWEST_ARRIVAL..=NEWEST_ARRIVAL + vendors.len() {
            let time = row.time(column)?;
            // Ignore a time that the known step already explains.
            let arrived_after_step = column == NEWEST_ARRIVAL && last_seq > known_step.last_seq;
            if arrived_after_step || time.millis() > known_step.from {
                latest = latest.max(time);
            }
        }
        if latest <= now + CLOCK_TOLERANCE {
            return Ok(None);
        }
        self.record_clock_step(ClockStep { from: latest.millis(), to: now.millis(), last_seq })
            .await?;
        Ok(Some(latest.since(now)))
    }
}
