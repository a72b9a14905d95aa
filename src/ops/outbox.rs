//! Rewinds an outbox, so that its rows are taken again.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    context::Ops,
    error::{OpError, Result},
    operation::{EndpointSpec, Operation},
    parameters::DurationParam,
    principal::OPERATORS,
};
use crate::{
    config::{Config, one_of},
    model::SourceName,
    sources::{
        ConfiguredSource,
        outbox::{
            config::OutboxConfig,
            table::{Outbox, OutboxLocation},
        },
    },
};

#[derive(clap::Args, Serialize, Deserialize, JsonSchema)]
pub struct Rewind {
    /// Read again the rows that were marked as read within this time, such as 2h
    #[arg(long, value_name = "DURATION", required_unless_present = "id")]
    since: Option<DurationParam>,
    /// Read again the row with this ID
    #[arg(long, conflicts_with = "since")]
    id: Option<String>,
    /// Use this source's outbox [default: the relay's outbox, or the only source that has one]
    #[arg(long, value_name = "NAME")]
    source: Option<SourceName>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Rewound {
    /// How many rows will be taken again.
    pub rewound: u64,
}

impl Rewind {
    /// This needs no ledger, because a relay has none.
    pub async fn apply(&self, config: &Config) -> Result<Rewound> {
        if self.since.is_some() == self.id.is_some() {
            return Err(OpError::Invalid("give either `since` or `id`".into()));
        }
        let mut outbox = Outbox::at(choose_outbox(config, self.source.as_ref())?);
        let rows =
            outbox.rewind(self.since.as_ref().map(|since| since.0), self.id.as_deref()).await?;
        Ok(Rewound { rewound: rows as u64 })
    }
}

impl Operation for Rewind {
    type Output = Rewound;

    fn endpoint() -> EndpointSpec {
        EndpointSpec::post(
            "/v1/outbox/rewind",
            "Mark an outbox's rows as unread, so that didsend reads them again",
            OPERATORS,
        )
    }

    async fn run(self, ops: &Ops) -> Result<Rewound> {
        ops.require_all_tenants("a rewind")?;
        self.apply(&ops.config).await
    }
}

/// The outbox of the named source. With no name, it is the relay's, or else that of the only source
/// that has an outbox.
fn choose_outbox<'a>(config: &'a Config, name: Option<&SourceName>) -> Result<&'a OutboxLocation> {
    if let Some(relay) = &config.relay
        && name.is_none()
    {
        return Ok(&relay.outbox.location);
    }
    let sources =
        config.sources.iter().filter(|source| name.is_none_or(|name| *name == source.name));
    let outboxes: Vec<_> = sources.filter_map(outbox_of).collect();
    match outboxes[..] {
        [only] => Ok(only),
        [] => Err(OpError::NotFound(
            "the config has no such outbox; use a config that has [relay], or a source with an \
             outbox"
                .into(),
        )),
        _ => Err(OpError::Invalid(format!(
            "several sources have an outbox; choose one with --source: {}",
            one_of(config.sources.iter().map(|source| &source.name))
        ))),
    }
}

fn outbox_of(source: &ConfiguredSource) -> Option<&OutboxLocation> {
    match source.config_as::<OutboxConfig>() {
        Some(outbox) => Some(&outbox.location),
        None => source.config.referenced_outbox(),
    }
}
