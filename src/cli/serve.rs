//! `didsend serve`.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::{Context as _, bail};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::{
    Context,
    service::{LogArgs, Signals},
};
use crate::{
    api,
    config::{Config, NO_VENDOR},
    engine::Gateway,
    ledger::Opening,
};

#[derive(clap::Args)]
pub struct Args {
    /// Never create or upgrade the ledger; leave that to `didsend migrate`
    #[arg(long)]
    no_migrate: bool,
    #[command(flatten)]
    log: LogArgs,
}

pub async fn run(args: Args, context: &Context) -> ExitCode {
    let opening = if args.no_migrate { Opening::Existing } else { Opening::Migrate };
    args.log.run(context, serve(context, opening)).await
}

async fn serve(context: &Context, opening: Opening) -> anyhow::Result<()> {
    let signals = Signals::new()?;
    // Uncaught, a limit on file size would kill us with outcomes unrecorded. Caught, it is a
    // failed write like any other.
    const SIGXFSZ: i32 = 25;
    let _caught = signal(SignalKind::from_raw(SIGXFSZ))?;
    let config = Config::load(&context.config)?;
    if config.vendors.is_empty() {
        bail!("{}: vendors: {NO_VENDOR}", context.config.display());
    }
    for warning in &config.warnings {
        tracing::warn!("{}: {warning}", context.config.display());
    }
    let listener = bind("listen", config.listen).await?;
    let metrics_listener = match config.metrics_listen {
        Some(address) => Some(bind("metrics_listen", address).await?),
        None => None,
    };
    let ledger = config.open_ledger(opening).await?;
    let metrics = metrics_listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let (address, metrics) = (listener.local_addr()?, metrics.map(tracing::field::display));
    tracing::info!(%address, metrics, version = env!("CARGO_PKG_VERSION"), "listening");

    let gateway = Gateway::new(config, ledger);
    tokio::select! {
        ended = api::serve(gateway.clone(), listener, metrics_listener) => ended,
        () = signals.drain(&gateway.draining) => {
            bail!("stopped at once; any call that was in flight will be UNKNOWN")
        }
    }
}

async fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let advice = || {
        format!(
            "cannot listen on {address}; stop what is using it, or change `{key}` in the config"
        )
    };
    TcpListener::bind(address).await.with_context(advice)
}
