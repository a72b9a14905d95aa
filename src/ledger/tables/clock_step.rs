//! Stores the latest step back of the ledger's clock, and finds the notifications that it can
//! affect.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::shared_state::SharedState;
use crate::{
    ledger::{
        error::Result,
        notification_table::open_in_state,
        rows::RECORD,
        store::{Sql, SqlRow, Store},
    },
    model::{Record, Seq, State, Time},
};

const ROWS_AT_ONCE: usize = 1000;
pub const LAST_STEP: &str = "SELECT gate FROM gates WHERE kind = 'clock' AND name = ''";

/// The clock's latest step back, from the time `from` to the earlier time `to`, in milliseconds.
///
/// The clock then passes through the times between them again. A message that was stamped with such
/// a time before the step cannot be a canary, because it only seems later than the calls made
/// since.
#[derive(Default, Serialize, Deserialize)]
pub struct ClockStep {
    pub from: i64,
    pub to: i64,
    /// Notifications with a higher number came after the step.
    pub last_seq: i64,
}

impl ClockStep {
    /// A missing or damaged value reads as a step of size zero.
    pub fn read(row: &SqlRow, column: usize) -> Self {
        row.json(column).unwrap_or_default()
    }

    /// How far the clock stepped back, or zero for a notification that arrived after the step.
    pub fn size_for(&self, seq: Seq) -> Duration {
        if seq.0 > self.last_seq {
            return Duration::ZERO;
        }
        Time::from_millis(self.from).since(Time::from_millis(self.to))
    }
}

impl SharedState for ClockStep {
    type Name = String;
    const KIND: &str = "clock";
}

/// One page of the notifications that a step back can have delayed.
pub struct WaitingNotifications {
    pub records: Vec<Record>,
    pub unreadable: Vec<Seq>,
    /// Where the next page starts.
    pub last: Seq,
}

impl Store {
    pub(in crate::ledger) async fn last_clock_step(&self) -> Result<ClockStep> {
        let found = self.fetch_all(Sql::new(LAST_STEP)).await?;
        Ok(found.first().map(|row| ClockStep::read(row, 0)).unwrap_or_default())
    }

    /// Stores a step. If it overlaps the previous step, the two are merged.
    pub(in crate::ledger) async fn record_clock_step(&self, mut step: ClockStep) -> Result<()> {
        let mut transaction = self.begin().await?;
        let name = String::new();
        let earlier: ClockStep =
            transaction.lock_shared([&name]).await?.remove(&name).unwrap_or_default();
        if earlier.from > step.to {
            step.from = step.from.max(earlier.from);
            step.to = step.to.min(earlier.to);
        }
        transaction.store_shared([(&name, &step)]).await?;
        transaction.commit().await
    }

    /// Examines the next page of notifications in `state`, numbered above `after`, and returns
    /// those that a step back can have delayed. `None` if there are no more pages.
    pub async fn waiting_notifications(
        &self,
        state: State,
        after: Seq,
    ) -> Result<Option<WaitingNotifications>> {
        let (rows, seq) = open_in_state(state);
        let rows = format!("FROM {rows} AND {seq} > $1");
        let page = format!(
            "SELECT max(seq) FROM (SELECT seq {rows} ORDER BY {seq} LIMIT {ROWS_AT_ONCE}) AS page"
        );
        let Some(last) = self.fetch_one(Sql::new(page).bind(after)).await?.get::<Option<i64>>(0)?
        else {
            return Ok(None);
        };
        let mut sql =
            Sql::new(format!("SELECT {RECORD} {rows} AND {seq} <= $2")).bind(after).bind(last);
        // A call that may have had an effect has time windows to correct, however soon its next
        // step is due. Other notifications matter only if their next step is in the future.
        if !matches!(state, State::Sending | State::Unknown) {
            sql = sql.and("due_at + 0 > ? AND due_at <> coalesce(send_at, 0)", Some(self.now()));
        }
        let mut waiting =
            WaitingNotifications { records: Vec::new(), unreadable: Vec::new(), last: Seq(last) };
        for row in self.fetch_all(sql).await? {
            match row.record() {
                Ok(record) => waiting.records.push(record),
                Err(_) => waiting.unreadable.push(row.seq()?),
            }
        }
        Ok(Some(waiting))
    }
}
