//! Counts for charts. Their cost is bounded, however many rows they speak of.

use std::time::Duration;

use super::{
    Result,
    store::{Row, Sql, Store},
};
use crate::model::{Seq, State, Time};

const MOST_ROWS_READ: i64 = 20_000;

pub struct Arrivals {
    /// One row in this many was read. At 1, the counts are exact.
    pub one_in: u64,
    /// The number of a step, a state, and how many that came in that step are now in that state.
    pub counts: Vec<(usize, State, u64)>,
}

impl Store {
    /// The notifications that have come since then, in steps of that length.
    pub async fn arrivals(&self, since: Time, step: Duration) -> Result<Arrivals> {
        let last = self.one(Sql::new("SELECT coalesce(max(seq), 0) FROM notifications")).await?;
        let last = last.get(0)?;
        let first = self.first_since(since, last).await?;
        // Odd, so that it does not keep step with traffic that comes in pairs or tens.
        let stride = ((last - first + MOST_ROWS_READ) / MOST_ROWS_READ) | 1;
        let sql = Sql::new(
            "WITH RECURSIVE picks (seq) AS (
                 SELECT CAST($1 AS BIGINT) UNION ALL SELECT seq + $2 FROM picks WHERE seq + $2 <= $3)
             SELECT (created_at - $4) / $5, state, count(*) * $2
             FROM picks CROSS JOIN notifications AS n
             WHERE n.seq = picks.seq AND created_at >= $4 GROUP BY 1, 2",
        );
        let step = i64::try_from(step.as_millis()).unwrap_or(i64::MAX);
        let rows = self.all(sql.bind(first).bind(stride).bind(last).bind(since).bind(step)).await?;
        let count = |row: &Row| Ok((row.count(0)?, row.parsed(1)?, row.count(2)?));
        let counts = rows.iter().map(count).collect::<Result<_>>()?;
        Ok(Arrivals { one_in: stride.unsigned_abs(), counts })
    }

    /// Numbers rise with time, so halving finds it with no index on time for intake to keep up.
    async fn first_since(&self, since: Time, last: i64) -> Result<i64> {
        let (mut low, mut high) = (0, last + 1);
        while low < high {
            let middle = low.midpoint(high);
            if self.arrival_from(middle).await?.is_some_and(|(_, at)| at < since) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        // Retention may have left a wide gap there.
        Ok(self.arrival_from(low).await?.map_or(low, |(seq, _)| seq.0))
    }

    pub async fn first_intake(&self) -> Result<Option<Time>> {
        Ok(self.arrival_from(0).await?.map(|(_, at)| at))
    }

    async fn arrival_from(&self, seq: i64) -> Result<Option<(Seq, Time)>> {
        let sql = "SELECT seq, created_at FROM notifications WHERE seq >= $1 ORDER BY seq LIMIT 1";
        self.all(Sql::new(sql).bind(seq))
            .await?
            .first()
            .map(|row| Ok((row.seq()?, row.time(1)?)))
            .transpose()
    }

    /// For each time, how many UNKNOWN rows have been in doubt since then or before.
    pub async fn doubts_as_old_as(&self, times: &[Time]) -> Result<Vec<u64>> {
        let count = |place| format!("count(*) FILTER (WHERE unknown_since <= ${place})");
        let counts: Vec<_> = (1..=times.len()).map(count).collect();
        let sql = Sql::new(format!(
            "SELECT {} FROM notifications @by(notifications_unknown) WHERE unknown_since IS NOT NULL",
            counts.join(", ")
        ));
        let row = self.one(times.iter().fold(sql, |sql, time| sql.bind(*time))).await?;
        (0..times.len()).map(|column| row.count(column)).collect()
    }
}
