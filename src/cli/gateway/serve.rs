//! `didsend serve`.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::{Context as _, bail};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::service::{LogArgs, Signals};
use crate::{
    api,
    api::Listeners,
    cli::Context,
    config::{Config, NO_VENDOR},
    console,
    engine::Gateway,
    ledger::Opening,
    ops::ledger::LedgerStatus,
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
    // Each call in flight and each client takes a descriptor, and the soft limit is often 1,024.
    drop(rlimit::increase_nofile_limit(u64::MAX));
    let config = Config::load(&context.config)?;
    if config.vendors.is_empty() {
        bail!("{}: vendors: {NO_VENDOR}", context.config.display());
    }
    for warning in &config.warnings {
        tracing::warn!("{}: {warning}", context.config.display());
    }
    let listeners = Listeners {
        api: bind("listen", config.listen).await?,
        metrics: bind_if_set("metrics_listen", config.metrics_listen).await?,
        callbacks: bind_if_set("callbacks_listen", config.callbacks_listen).await?,
    };
    let ledger = config.open_ledger(opening).await?;
    let standing = ledger.standing().await?;
    if standing.gap_if_live()?.is_some() {
        let LedgerStatus { standing, text } = standing.into();
        anyhow::ensure!(!standing.is_marking(), text);
        tracing::warn!("{text}");
    }
    let [metrics, callbacks] = [&listeners.metrics, &listeners.callbacks]
        .map(|listener| listener.as_ref()?.local_addr().ok().map(tracing::field::display));
    let address = listeners.api.local_addr()?;
    tracing::info!(%address, metrics, callbacks, version = env!("CARGO_PKG_VERSION"), "listening");

    let gateway = Gateway::new(config, ledger);
    tokio::select! {
        ended = api::serve(gateway.clone(), listeners, console::router()) => ended,
        () = signals.drain(&gateway.draining) => {
            bail!("stopped at once; any call that was in flight will be UNKNOWN")
        }
    }
}

async fn bind_if_set(
    key: &str,
    address: Option<SocketAddr>,
) -> anyhow::Result<Option<TcpListener>> {
    let Some(address) = address else { return Ok(None) };
    bind(key, address).await.map(Some)
}

async fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let advice = || {
        format!(
            "cannot listen on {address}; stop what is using it, or change `{key}` in the config"
        )
    };
    TcpListener::bind(address).await.with_context(advice)
}
