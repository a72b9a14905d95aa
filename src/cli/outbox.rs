//! `didsend outbox` and `didsend relay`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context as _, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    Context,
    gateway::service::{LogArgs, StopSignals},
    output::plural,
};
use crate::{
    config::Config,
    engine,
    formats::config_values::{one_of, parse_duration},
    model::SourceName,
    sources::{
        ConfiguredSource,
        outbox::{
            config::OutboxConfig,
            table::{Outbox, OutboxLocation, OutboxTable},
        },
    },
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the table to create in your application's PostgreSQL database
    Sql {
        /// The table's name [default: didsend_outbox]
        #[arg(long, value_name = "NAME")]
        table: Option<OutboxTable>,
    },
    /// Unmark rows, so that they are taken again. Notifications that the ledger already holds are
    /// not sent twice
    Rewind(RewindArgs),
}

#[derive(clap::Args)]
pub struct RewindArgs {
    /// Unmark the rows that were marked at most this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, required_unless_present = "id")]
    since: Option<Duration>,
    /// Unmark the row with this ID
    #[arg(long, conflicts_with = "since")]
    id: Option<String>,
    /// Use this source's outbox [default: the relay's, or that of the only source with one]
    #[arg(long, value_name = "NAME")]
    source: Option<SourceName>,
}

pub async fn run(command: Command, context: &Context) -> anyhow::Result<()> {
    match command {
        Command::Sql { table } => {
            let sql = table.unwrap_or_default().definition();
            Ok(context.output.print(&json!({ "sql": sql }), || sql.trim_end().into())?)
        }
        Command::Rewind(args) => {
            anyhow::ensure!(
                context.tenant.is_none(),
                "a rewind covers every tenant; leave out --tenant"
            );
            let config = context.local_config()?;
            let mut outbox = Outbox::at(choose_outbox(&config, args.source.as_ref())?);
            let rows = outbox.rewind(args.since, args.id.as_deref()).await?;
            Ok(context.output.print(&json!({ "rewound": rows }), || {
                format!("{} will be taken again.", plural(rows as u64, "row"))
            })?)
        }
    }
}

/// The outbox of the named source. With no name, it is the relay's, or else that of the only source
/// that has an outbox.
fn choose_outbox<'a>(
    config: &'a Config,
    name: Option<&SourceName>,
) -> anyhow::Result<&'a OutboxLocation> {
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
        [] => bail!("the config has no such outbox; use one with [relay] or a source that has one"),
        _ => bail!(
            "several sources have an outbox; choose one with --source: {}",
            one_of(config.sources.iter().map(|source| &source.name))
        ),
    }
}

fn outbox_of(source: &ConfiguredSource) -> Option<&OutboxLocation> {
    match source.config_as::<OutboxConfig>() {
        Some(outbox) => Some(&outbox.location),
        None => source.config.referenced_outbox(),
    }
}

pub async fn relay(args: LogArgs, context: &Context) -> ExitCode {
    args.run(context, async {
        let signals = StopSignals::new()?;
        let config = Config::load(&context.config)?;
        let relay = config.relay.as_ref().with_context(|| {
            format!("{} has no [relay]; add one, as docs/outbox.md shows", context.config.display())
        })?;
        let stop = CancellationToken::new();
        tokio::select! {
            () = engine::relay::run(&config, relay, &stop) => Ok(()),
            () = signals.drain(&stop) => bail!("stopped at once; unmarked rows will be published again"),
        }
    })
    .await
}
