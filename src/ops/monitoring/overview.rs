//! The figures on the console's first page.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use super::health::Stats;
use crate::{
    ledger::StateCount,
    model::{State, Tenant, Time, VendorName},
    ops::{context::Ops, error::Result, principal::STAFF},
};

const MINUTE: Duration = Duration::from_secs(60);

/// How far back the trend chart reaches.
#[derive(Clone, Copy, PartialEq, strum::Display, strum::EnumIter, strum::EnumString)]
pub enum TrendWindow {
    #[strum(serialize = "5m")]
    FiveMinutes,
    #[strum(serialize = "1h")]
    Hour,
    #[strum(serialize = "1d")]
    Day,
    #[strum(serialize = "7d")]
    Week,
}

impl TrendWindow {
    /// Returns how many steps the window has, and the length of each.
    fn steps(self) -> (u32, Duration) {
        match self {
            Self::FiveMinutes => (60, MINUTE / 12),
            Self::Hour => (60, MINUTE),
            Self::Day => (48, MINUTE * 30),
            Self::Week => (56, MINUTE * 180),
        }
    }
}

/// The notifications that arrived in each step of a window, counted by their current state.
pub struct Trend {
    pub window: TrendWindow,
    /// The length of one step, which is one bar of the chart.
    pub step: Duration,
    /// The start time and the counts of each step, oldest first.
    pub steps: Vec<(Time, BTreeMap<State, u64>)>,
    /// If this is above 1, the counts are estimated from a sample of one notification in this many.
    pub sample_one_in: u64,
}

/// Counts the UNKNOWN notifications that have been in doubt for at least `min_age`, but for less
/// than the next band's `min_age`.
pub struct AgeBand {
    pub min_age: Duration,
    pub count: u64,
}

/// How many things may need an operator.
#[derive(Default)]
pub struct AttentionCounts {
    pub unknown: u64,
    pub archived: u64,
    pub approvals: u64,
}

/// One tenant's notifications that wait for a call at one vendor.
pub struct TenantBacklog {
    pub tenant: Tenant,
    pub vendor: VendorName,
    pub pending: u64,
    /// `None` if none of them is due yet.
    pub waiting_since: Option<Time>,
}

impl Ops {
    /// Largest first. A tenant with no PENDING notification is left out.
    pub async fn tenant_backlogs(&self) -> Result<Vec<TenantBacklog>> {
        self.principal.require_role(STAFF)?;
        let now = self.ledger.now();
        let mut backlogs = Vec::new();
        for StateCount { tenant, vendor, state, total } in self.ledger.state_counts().await? {
            if state == State::Pending && total > 0 {
                let since = self.ledger.waiting_since(&vendor).await?.remove(&tenant);
                let waiting_since = since.filter(|since| *since <= now);
                backlogs.push(TenantBacklog { tenant, vendor, pending: total, waiting_since });
            }
        }
        backlogs.sort_by_key(|backlog| Reverse(backlog.pending));
        Ok(backlogs)
    }

    /// The default window is an hour. It is five minutes if the first notification arrived less
    /// than five minutes ago, because an hour's chart would be almost empty.
    pub async fn trend(&self, window: Option<TrendWindow>) -> Result<Trend> {
        self.principal.require_role(STAFF)?;
        let now = self.ledger.now();
        let first_intake = self.ledger.first_intake().await?;
        let is_new_ledger = first_intake.is_some_and(|first| now < first + MINUTE * 5);
        let default = if is_new_ledger { TrendWindow::FiveMinutes } else { TrendWindow::Hour };
        let window = window.unwrap_or(default);
        let (step_count, step) = window.steps();
        // Steps begin at round times, so that a notification stays in the same bar after a refresh.
        let into_step = now.since(Time::from_millis(0)).as_millis() % step.as_millis();
        let since = now - Duration::from_millis(into_step as u64) - step * (step_count - 1);
        let mut steps: Vec<_> =
            (0..step_count).map(|index| (since + step * index, BTreeMap::new())).collect();
        let arrivals = self.ledger.arrivals(since, step).await?;
        for (index, state, count) in arrivals.counts {
            if let Some((_, counts)) = steps.get_mut(index) {
                counts.insert(state, count);
            }
        }
        Ok(Trend { window, step, steps, sample_one_in: arrivals.sample_interval })
    }

    /// Counts the UNKNOWN notifications by how long they have been in doubt, youngest band first.
    pub async fn doubts_by_age(&self) -> Result<Vec<AgeBand>> {
        self.principal.require_role(STAFF)?;
        let min_ages = [0, 1, 15, 60, 24 * 60].map(|minutes| MINUTE * minutes);
        let now = self.ledger.now();
        // Each total includes all the older bands, so a band is its total less the next total.
        let totals = self.ledger.count_in_doubt_since(&min_ages.map(|age| now - age)).await?;
        let next_totals = totals.iter().skip(1).chain([&0]);
        let counts = totals.iter().zip(next_totals).map(|(total, next_total)| total - next_total);
        Ok(min_ages
            .into_iter()
            .zip(counts)
            .map(|(min_age, count)| AgeBand { min_age, count })
            .collect())
    }

    pub async fn attention_counts(&self) -> Result<AttentionCounts> {
        self.principal.require_role(STAFF)?;
        let states = self.run(Stats::default()).await?.states;
        let archive_counts = self.ledger.open_archive_counts().await?;
        Ok(AttentionCounts {
            unknown: states.get(&State::Unknown).copied().unwrap_or_default(),
            archived: archive_counts.iter().map(|(_, count, _)| count).sum(),
            approvals: self.ledger.count_approvals().await?,
        })
    }
}
