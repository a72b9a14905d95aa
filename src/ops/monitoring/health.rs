//! How things stand: the counts, and what needs a person.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::{
    engine::alerts::{self, Alert, Kind, Survey},
    model::State,
    ops::{ANYONE, Offering, Operation, Ops, Result, STAFF, parameters::Period},
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Stats {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Counts {
    /// Every state is present.
    pub states: BTreeMap<State, u64>,
}

impl Operation for Stats {
    type Answer = Counts;

    fn offering() -> Offering {
        Offering::get("/v1/stats", "Count the notifications in each state", ANYONE)
    }

    async fn run(self, ops: &Ops) -> Result<Counts> {
        let mut states: BTreeMap<_, _> = State::iter().map(|state| (state, 0)).collect();
        for tally in ops.ledger.tallies().await? {
            if ops.tenant.as_ref().is_none_or(|tenant| *tenant == tally.tenant) {
                *states.entry(tally.state).or_default() += tally.total;
            }
        }
        Ok(Counts { states })
    }
}

#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// How long a notification may be UNKNOWN, or overdue [default: as in the config, or 15m]
    #[arg(long, value_name = "DURATION")]
    pub unknown_older_than: Option<Period>,
    /// Count every alert, and not only those about stuck or contradicted notifications
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checked {
    pub ok: bool,
    pub alerts: Vec<Alert>,
    /// The alerts whose queries failed, each with the error. `ok` is false while there is one.
    #[serde(default)]
    pub unchecked: Vec<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

impl Check {
    /// Whether this alert fails the check.
    pub fn counts(&self, alert: &Alert) -> bool {
        self.all || alert.alert.is_about_stuck_rows()
    }
}

impl Operation for Check {
    type Answer = Checked;

    fn offering() -> Offering {
        Offering::get("/v1/check", "List the alerts that should be firing", STAFF)
    }

    async fn run(self, ops: &Ops) -> Result<Checked> {
        ops.expect_every_tenant("`check`")?;
        let Survey { mut alerts, firing, unchecked } = alerts::survey(
            &ops.config,
            &ops.ledger,
            self.unknown_older_than.as_ref().map(|it| it.0),
        )
        .await?;
        // Only a gateway can see a source, so this goes by what the last one said.
        let down = firing.into_iter().filter(|it| it.alert.parse() == Ok(Kind::SourceDown));
        alerts.extend(down.map(|it| alerts::source_down(&ops.config, &it.about, it.since)));
        let ok = unchecked.is_empty() && !alerts.iter().any(|alert| self.counts(alert));
        let unchecked = unchecked.iter().map(ToString::to_string).collect();
        Ok(Checked { ok, alerts, unchecked, counts: Stats {}.run(ops).await? })
    }
}
