//! `didsend outbox` and `didsend relay`.

use std::process::ExitCode;

use anyhow::{Context as _, bail};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{
    Context,
    gateway::service::{LogArgs, StopSignals},
    output::plural,
};
use crate::{config::Config, engine, ops::outbox::Rewind, sources::outbox::table::OutboxTable};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the table to create in your application's PostgreSQL database
    Sql {
        /// The table's name [default: didsend_outbox]
        #[arg(long, value_name = "NAME")]
        table: Option<OutboxTable>,
    },
    /// Mark outbox rows as unread, so that didsend reads them again. Notifications that the ledger
    /// already holds are not sent twice
    Rewind(Rewind),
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
            let report = match context.url {
                Some(_) => context.client().await?.run(args).await?,
                None => args.apply(&context.local_config()?).await?,
            };
            Ok(context.output.print(&report, || {
                format!("{} will be read again.", plural(report.rewound, "row"))
            })?)
        }
    }
}

pub async fn relay(args: LogArgs, context: &Context) -> ExitCode {
    args.run(context, async {
        let signals = StopSignals::new()?;
        let config = Config::load(&context.config)?;
        let relay = config.relay.as_ref().with_context(|| {
            format!("{} has no [relay]; add one, as docs/reference/outbox.md shows", context.config.display())
        })?;
        let stop = CancellationToken::new();
        tokio::select! {
            () = engine::relay::run(&config, relay, &stop) => Ok(()),
            () = signals.drain(&stop) => bail!("stopped at once; unmarked rows will be published again"),
        }
    })
    .await
}
