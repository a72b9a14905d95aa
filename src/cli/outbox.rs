//! `didsend outbox` and `didsend relay`.

use std::{process::ExitCode, time::Duration};

use anyhow::{Context as _, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    Context,
    gateway::service::{LogArgs, Signals},
    output::plural,
};
use crate::{
    config::{Config, SourceKind, one_of, parse_duration},
    engine,
    model::SourceName,
    sources::outbox::table::{Location, Outbox, Table},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the table to create in your application's PostgreSQL database
    Sql {
        /// Its name, if not didsend_outbox
        #[arg(long, value_name = "NAME")]
        table: Option<Table>,
    },
    /// Have marked rows taken again. Those that the ledger holds already are not sent twice
    Rewind(RewindArgs),
}

#[derive(clap::Args)]
pub struct RewindArgs {
    /// The rows marked at most this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, required_unless_present = "id")]
    since: Option<Duration>,
    /// The row with this ID
    #[arg(long, conflicts_with = "since")]
    id: Option<String>,
    /// This source's outbox [default: the relay's, or that of the only source with one]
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
            let mut outbox = Outbox::at(location(&config, args.source.as_ref())?);
            let rows = outbox.rewind(args.since, args.id.as_deref()).await?;
            Ok(context.output.print(&json!({ "rewound": rows }), || {
                format!("{} will be taken again.", plural(rows as u64, "row"))
            })?)
        }
    }
}

fn location<'a>(config: &'a Config, name: Option<&SourceName>) -> anyhow::Result<&'a Location> {
    let named = config.sources.iter().filter(|source| name.is_none_or(|it| *it == source.name));
    let drained = named.filter_map(|source| match &source.kind {
        SourceKind::Outbox { location, .. } => Some(location),
        SourceKind::Amqp(queue) => queue.outbox.as_ref(),
    });
    match (config.relay.as_ref().filter(|_| name.is_none()), &*drained.collect::<Vec<_>>()) {
        (Some(relay), _) => Ok(&relay.outbox),
        (None, [only]) => Ok(only),
        (None, []) => {
            bail!("the config has no such outbox; use one with [relay] or a source that has one")
        }
        (None, _) => bail!(
            "several sources have an outbox; choose one with --source: {}",
            one_of(config.sources.iter().map(|it| &it.name))
        ),
    }
}

pub async fn relay(args: LogArgs, context: &Context) -> ExitCode {
    args.run(context, async {
        let (signals, config) = (Signals::new()?, Config::load(&context.config)?);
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
