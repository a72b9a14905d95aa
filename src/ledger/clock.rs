//! Notices a step back of the ledger's clock, and finds the rows that it can have affected.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Ledger, Result,
    gates::Shared,
    rows::RECORD,
    store::{Row, Sql, Store},
};
use crate::model::{CLOCK_TOLERANCE, Record, Seq, State, Time};

const ROWS_AT_ONCE: usize = 1000;
const LAST_STEP: &str = "SELECT gate FROM gates WHERE kind = 'clock' AND name = ''";

/// The latest step back, in milliseconds. The clock passes through the times from `to` until `from`
/// a second time. So a message that was stamped with one of them before the step cannot be a
/// witness: it only seems to be later than the calls made since.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ClockStep {
    pub from: i64,
    pub to: i64,
    /// Notifications with a higher number came after the step.
    pub last_seq: i64,
}

impl ClockStep {
    /// Zero for a notification that came after it.
    pub fn size_for(&self, seq: Seq) -> Duration {
        if seq.0 > self.last_seq {
            return Duration::ZERO;
        }
        Time::from_millis(self.from).since(Time::from_millis(self.to))
    }
}

pub struct WaitingRows {
    pub records: Vec<Record>,
    pub unreadable: Vec<Seq>,
    /// Where the next page starts.
    pub last: Seq,
}

impl Shared for ClockStep {
    type Name = String;
    const KIND: &str = "clock";
}

impl Store {
    pub(super) async fn last_clock_step(&self) -> Result<ClockStep> {
        let found = self.all(Sql::new(LAST_STEP)).await?;
        Ok(found.first().map(|row| step_in(row, 0)).unwrap_or_default())
    }

    /// The rows in `state` that a step back can have delayed, from among the next that are numbered
    /// above `after`. `None` if there are no more.
    pub async fn waiting_rows(&self, state: State, after: Seq) -> Result<Option<WaitingRows>> {
        let rows = format!(
            "FROM notifications AS n @by(notifications_unsent)
             WHERE state = '{state}' AND state <> 'SENT' AND seq > $1"
        );
        let page = format!(
            "SELECT max(seq) FROM (SELECT seq {rows} ORDER BY seq LIMIT {ROWS_AT_ONCE}) AS page"
        );
        let Some(last) = self.one(Sql::new(page).bind(after)).await?.get::<Option<i64>>(0)? else {
            return Ok(None);
        };
        let mut sql =
            Sql::new(format!("SELECT {RECORD} {rows} AND seq <= $2")).bind(after).bind(last);
        // A call that may have had an effect has windows to correct, whenever its next step is.
        if !matches!(state, State::Sending | State::Unknown) {
            sql = sql.and("due_at + 0 > ? AND due_at <> coalesce(send_at, 0)", Some(self.now()));
        }
        let mut waiting =
            WaitingRows { records: Vec::new(), unreadable: Vec::new(), last: Seq(last) };
        for row in self.all(sql).await? {
            match row.record() {
                Ok(record) => waiting.records.push(record),
                Err(_) => waiting.unreadable.push(row.seq()?),
            }
        }
        Ok(Some(waiting))
    }
}

impl Ledger {
    /// How far the clock has stepped back since this was last asked, if it has. Fails with
    /// [`super::LedgerError::TooNew`] if the ledger has been upgraded meanwhile.
    pub async fn detect_clock_step(&self) -> Result<Option<Duration>> {
        let seen = self.take_latest_time();
        self.compare_clock_with(seen).await.inspect_err(|_| self.note_time(seen))
    }

    /// `seen` is the latest time that this process has read. Other processes' are in their rows.
    async fn compare_clock_with(&self, seen: Time) -> Result<Option<Duration>> {
        let newest = "FROM notifications ORDER BY seq DESC LIMIT 1";
        let mut sql = Sql::new(format!(
            "SELECT oldest_reader, @now, ({LAST_STEP}), coalesce((SELECT seq {newest}), 0),
                    coalesce((SELECT created_at {newest}), 0)"
        ));
        let vendors: Vec<_> = self.rules.policies.configured().collect();
        for (place, (_, policy)) in (1..).zip(&vendors) {
            sql = sql.bind(policy.terms.fingerprint).push(&format!(
                ", coalesce((SELECT witness_at FROM notifications WHERE witness_terms = ${place}
                             AND witness_at IS NOT NULL ORDER BY witness_at DESC LIMIT 1), 0)"
            ));
        }
        let row = self.one(sql.push(" FROM format")).await?;
        self.expect_readable_format(row.get(0)?)?;
        let now = self.time_by(row.time(1)?);
        self.note_time(now);

        let (known, last_seq) = (step_in(&row, 2), row.get::<i64>(3)?);
        let mut latest = seen;
        for column in 4..5 + vendors.len() {
            let time = row.time(column)?;
            let is_new_row = column == 4 && last_seq > known.last_seq;
            if is_new_row || time.millis() > known.from {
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

    async fn record_clock_step(&self, mut step: ClockStep) -> Result<()> {
        let (mut transaction, name) = (self.begin().await?, String::new());
        let earlier: ClockStep =
            transaction.lock_shared([&name]).await?.remove(&name).unwrap_or_default();
        if earlier.from > step.to {
            step.from = step.from.max(earlier.from);
            step.to = step.to.min(earlier.to);
        }
        transaction.store_shared([(&name, &step)]).await?;
        transaction.commit().await
    }
}

fn step_in(row: &Row, column: usize) -> ClockStep {
    row.json(column).unwrap_or_default()
}
