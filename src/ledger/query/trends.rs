//! Counts for charts. Large ranges are sampled, so the cost stays bounded.

use std::time::Duration;

use crate::{
    ledger::{
        error::Result,
        notification_table::{LAST_SEQ, column_of},
        store::{Sql, SqlRow, Store},
    },
    model::{Seq, State, Time},
};

const MAX_ROWS_READ: i64 = 20_000;

pub struct Arrivals {
    /// One notification in this many was read. At 1, the counts are exact.
    pub sample_interval: u64,
    /// The index of a time step, a state, and how many of that step's arrivals are now in that
    /// state.
    pub counts: Vec<(usize, State, u64)>,
}

impl Store {
    /// Counts the notifications that have arrived since `since`, in time steps of length `step`.
    pub async fn arrivals(&self, since: Time, step: Duration) -> Result<Arrivals> {
        let last = self.fetch_one(Sql::new(format!("SELECT {LAST_SEQ}"))).await?;
        let last = last.get(0)?;
        let first = self.first_since(since, last).await?;
        // The stride is odd, so that it does not line up with traffic that comes in pairs or tens.
        let stride = ((last - first + MAX_ROWS_READ) / MAX_ROWS_READ) | 1;
        let created_at = column_of("created_at", "picks.seq");
        let state = column_of("state", "picks.seq");
        let sql = Sql::new(format!(
            "WITH RECURSIVE picks (seq) AS (
                 SELECT CAST($1 AS BIGINT) UNION ALL SELECT seq + $2 FROM picks WHERE seq + $2 <= $3),
             picked AS MATERIALIZED (SELECT {created_at} AS created_at, {state} AS state FROM picks)
             SELECT (created_at - $4) / $5, state, count(*) * $2
             FROM picked WHERE created_at >= $4 GROUP BY 1, 2"
        ));
        let step = i64::try_from(step.as_millis()).unwrap_or(i64::MAX);
        let rows =
            self.fetch_all(sql.bind(first).bind(stride).bind(last).bind(since).bind(step)).await?;
        let count = |row: &SqlRow| Ok((row.count(0)?, row.parsed(1)?, row.count(2)?));
        let counts = rows.iter().map(count).collect::<Result<_>>()?;
        Ok(Arrivals { sample_interval: stride.unsigned_abs(), counts })
    }

    /// The sequence number of the first arrival since `since`. Numbers rise with time, so a binary
    /// search finds it, and intake has no index on time to maintain.
    async fn first_since(&self, since: Time, last: i64) -> Result<i64> {
        let mut low = 0;
        let mut high = last + 1;
        while low < high {
            let middle = low.midpoint(high);
            if self.arrival_from(middle).await?.is_some_and(|(_, at)| at < since) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        // Retention may have removed a long run of notifications from there on.
        Ok(self.arrival_from(low).await?.map_or(low, |(seq, _)| seq.0))
    }

    /// When the oldest notification that is still stored arrived.
    pub async fn first_intake(&self) -> Result<Option<Time>> {
        Ok(self.arrival_from(0).await?.map(|(_, at)| at))
    }

    /// The first notification numbered `seq` or higher, and when it arrived.
    pub(in crate::ledger) async fn arrival_from(&self, seq: i64) -> Result<Option<(Seq, Time)>> {
        let sql =
            Sql::new("SELECT seq, created_at FROM @table WHERE seq >= $1 ORDER BY seq LIMIT 1");
        self.fetch_all(sql.bind(seq).in_both_tables().push(" ORDER BY 1 LIMIT 1"))
            .await?
            .first()
            .map(|row| Ok((row.seq()?, row.time(1)?)))
            .transpose()
    }

    /// For each time, how many UNKNOWN notifications have been in doubt since then or earlier.
    pub async fn count_in_doubt_since(&self, times: &[Time]) -> Result<Vec<u64>> {
        let count = |place| format!("count(*) FILTER (WHERE unknown_since <= ${place})");
        let counts: Vec<_> = (1..=times.len()).map(count).collect();
        let sql = Sql::new(format!(
            "SELECT {} FROM open_notifications @by(open_unknown) WHERE unknown_since IS NOT NULL",
            counts.join(", ")
        ));
        let row = self.fetch_one(times.iter().fold(sql, |sql, time| sql.bind(*time))).await?;
        (0..times.len()).map(|column| row.count(column)).collect()
    }
}
