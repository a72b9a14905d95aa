//! Counts the notifications in each state, and checks whether anything needs an operator.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use crate::{
    engine::alerts::{self, Alert, AlertKind, Evaluation},
    model::State,
    ops::{
        context::Ops,
        error::Result,
        operation::{EndpointSpec, Operation},
        parameters::{DurationParam, NameValue},
        principal::{ANYONE, STAFF},
    },
};

/// Counts the notifications in each state.
#[derive(Clone, Default, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Stats {
    /// Count only the notifications with this label, such as campaign=spring
    #[arg(long, value_name = "NAME=VALUE")]
    pub label: Option<NameValue>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Counts")]
pub struct StateCounts {
    /// Every state is present, even if its count is 0.
    pub states: BTreeMap<State, u64>,
}

impl Operation for Stats {
    type Output = StateCounts;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::get("/v1/stats", "Count the notifications in each state", ANYONE)
    }

    async fn run(self, ops: &Ops) -> Result<StateCounts> {
        let mut states: BTreeMap<_, _> = State::iter().map(|state| (state, 0)).collect();
        if let Some(NameValue(label)) = &self.label {
            for (state, count) in ops.ledger.count_labelled(ops.tenant.as_ref(), label).await? {
                *states.entry(state).or_default() += count;
            }
            return Ok(StateCounts { states });
        }
        for count in ops.ledger.state_counts().await? {
            if ops.tenant.as_ref().is_none_or(|tenant| *tenant == count.tenant) {
                *states.entry(count.state).or_default() += count.total;
            }
        }
        Ok(StateCounts { states })
    }
}

/// Evaluates the alerts now, whether or not a gateway is running.
#[derive(Clone, clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    /// How long a notification may be UNKNOWN or overdue before the check fails [default: as in the
    /// config, or 15m]
    #[arg(long, value_name = "DURATION")]
    pub unknown_older_than: Option<DurationParam>,
    /// Fail on any alert, and not only on those about stuck or contradicted notifications
    #[arg(long)]
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Checked")]
pub struct CheckReport {
    pub ok: bool,
    pub alerts: Vec<Alert>,
    /// The alerts whose queries failed, each with its error. If there are any, `ok` is false.
    #[serde(default)]
    pub unchecked: Vec<String>,
    #[serde(flatten)]
    pub counts: StateCounts,
}

impl Check {
    /// Whether this alert fails the check.
    pub fn fails_on(&self, alert: &Alert) -> bool {
        self.all || alert.kind.is_about_stuck_notifications()
    }
}

impl Operation for Check {
    type Output = CheckReport;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::get("/v1/check", "List the alerts that should be firing", STAFF)
    }

    async fn run(self, ops: &Ops) -> Result<CheckReport> {
        ops.require_all_tenants("`check`")?;
        let unknown_older_than = self.unknown_older_than.as_ref().map(|age| age.0);
        let Evaluation { mut alerts, firing, unchecked } =
            alerts::evaluate(&ops.config, &ops.ledger, unknown_older_than).await?;
        // Only a running gateway can tell that a source is down, so use the alerts that it stored.
        for stored in firing {
            if stored.alert.parse() == Ok(AlertKind::SourceDown) {
                alerts.push(alerts::source_down(&ops.config, &stored.about, stored.since));
            }
        }
        let ok = unchecked.is_empty() && !alerts.iter().any(|alert| self.fails_on(alert));
        let unchecked = unchecked.iter().map(ToString::to_string).collect();
        Ok(CheckReport { ok, alerts, unchecked, counts: Stats::default().run(ops).await? })
    }
}
