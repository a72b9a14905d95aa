//! The figures of the console's first page.

use std::{collections::BTreeMap, time::Duration};

use super::health::Stats;
use crate::{
    model::{State, Time},
    ops::{Ops, Result, STAFF},
};

const MINUTE: Duration = Duration::from_secs(60);

/// How far back a chart reaches.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter, strum::EnumString)]
pub enum Window {
    #[strum(serialize = "5m")]
    Minutes,
    #[strum(serialize = "1h")]
    Hour,
    #[strum(serialize = "1d")]
    Day,
    #[strum(serialize = "7d")]
    Week,
}

/// What has become of the notifications that came in each step of a window.
pub struct Trend {
    pub window: Window,
    pub step: Duration,
    /// Oldest first, each with its start.
    pub steps: Vec<(Time, BTreeMap<State, u64>)>,
    /// Above 1, the counts are estimates from one row in this many.
    pub one_in: u64,
}

/// The UNKNOWN rows that have been in doubt for at least `from`, and less than the next band's.
pub struct Band {
    pub from: Duration,
    pub count: u64,
}

/// What may need a person.
#[derive(Default)]
pub struct Waiting {
    pub unknown: u64,
    pub archived: u64,
    pub approvals: u64,
}

impl Window {
    fn steps(self) -> (u32, Duration) {
        match self {
            Self::Minutes => (60, MINUTE / 12),
            Self::Hour => (60, MINUTE),
            Self::Day => (48, MINUTE * 30),
            Self::Week => (56, MINUTE * 180),
        }
    }
}

impl Ops {
    /// By default the last hour, or less of a ledger that would leave that chart empty.
    pub async fn trend(&self, window: Option<Window>) -> Result<Trend> {
        self.who.expect(STAFF)?;
        let now = self.ledger.now();
        let is_new = self.ledger.first_intake().await?.is_some_and(|it| now < it + MINUTE * 5);
        let window = window.unwrap_or(if is_new { Window::Minutes } else { Window::Hour });
        let (count, step) = window.steps();
        // Steps begin at round times, so that a bar keeps its rows from one look to the next.
        let into_step = now.since(Time::from_millis(0)).as_millis() % step.as_millis();
        let since = now - Duration::from_millis(into_step as u64) - step * (count - 1);
        let mut steps: Vec<_> = (0..count).map(|it| (since + step * it, BTreeMap::new())).collect();
        let arrivals = self.ledger.arrivals(since, step).await?;
        for (number, state, count) in arrivals.counts {
            steps.get_mut(number).map(|(_, counts)| counts.insert(state, count));
        }
        Ok(Trend { window, step, steps, one_in: arrivals.one_in })
    }

    /// Youngest first.
    pub async fn doubts_by_age(&self) -> Result<Vec<Band>> {
        self.who.expect(STAFF)?;
        let (ages, now) = ([0, 1, 15, 60, 24 * 60].map(|it| MINUTE * it), self.ledger.now());
        let as_old = self.ledger.doubts_as_old_as(&ages.map(|age| now - age)).await?;
        let older = as_old.iter().skip(1).chain([&0]);
        let counts = as_old.iter().zip(older).map(|(as_old, older)| as_old - older);
        Ok(ages.into_iter().zip(counts).map(|(from, count)| Band { from, count }).collect())
    }

    pub async fn waiting(&self) -> Result<Waiting> {
        self.who.expect(STAFF)?;
        let states = self.run(Stats {}).await?.states;
        let entries = self.ledger.open_entries().await?;
        Ok(Waiting {
            unknown: states.get(&State::Unknown).copied().unwrap_or_default(),
            archived: entries.iter().map(|(_, count, _)| count).sum(),
            approvals: self.ledger.count_approvals().await?,
        })
    }
}
