//! `didsend serve`, which opens the ledger and the listeners, and runs the gateway until a signal
//! stops it. SIGHUP reloads the config.

use std::{net::SocketAddr, process::ExitCode};

use anyhow::{Context as _, bail};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use super::service::{LogArgs, StopSignals};
use crate::{
    api::{self, Listeners},
    cli::{context::Context, upgrade},
    config::{Config, NO_VENDOR},
    console,
    engine::{ConfigWatch, Gateway, traces::TraceExport},
    ledger::OpenMode,
    ops::ledger::LedgerStatus,
};

#[derive(clap::Args)]
pub struct Args {
    /// Do not create or upgrade the ledger. Run `didsend migrate` for that
    #[arg(long)]
    no_migrate: bool,
    #[command(flatten)]
    log: LogArgs,
}

pub async fn run(args: Args, context: &Context) -> ExitCode {
    let open_mode = if args.no_migrate { OpenMode::Existing } else { OpenMode::Migrate };
    args.log.run(context, serve(context, open_mode)).await
}

async fn serve(context: &Context, open_mode: OpenMode) -> anyhow::Result<()> {
    let mut signals = StopSignals::new()?;
    // Reaching the file size limit raises SIGXFSZ, which would kill the process before it had
    // recorded its verdicts. With the signal caught, the write just fails like any other.
    const SIGXFSZ: i32 = 25;
    let _file_size_signal = signal(SignalKind::from_raw(SIGXFSZ))?;
    // Each call in flight and each client needs a file descriptor, and the soft limit is often
    // only 1,024.
    drop(rlimit::increase_nofile_limit(u64::MAX));
    let sighup = signal(SignalKind::hangup())?;
    let (config, files) = Config::load_with_files(&context.config);
    let config = config?;
    if config.vendors.is_empty() {
        bail!("{}: vendors: {NO_VENDOR}", context.config.display());
    }
    for warning in &config.warnings {
        tracing::warn!("{}: {warning}", context.config.display());
    }
    // A platform may set these variables for every program, so a mistake in them stops no sending.
    let _trace_export =
        TraceExport::start().inspect_err(|error| tracing::warn!("tracing is off: {error:#}"));
    let listeners = Listeners {
        api: bind("listen", config.listen).await?,
        metrics: bind_if_set("metrics_listen", config.metrics_listen).await?,
        callbacks: bind_if_set("callbacks_listen", config.callbacks_listen).await?,
    };
    if open_mode == OpenMode::Migrate {
        tokio::select! {
            result = upgrade::with_log(&config.database) => result?,
            // The upgrade goes on from the same point at the next start.
            () = signals.next() => return Ok(()),
        }
    }
    let ledger = config.open_ledger(open_mode).await?;
    let mode = ledger.mode().await?;
    // During a recovery the gateway starts with a warning. It refuses to start while `ledger
    // restored` has not finished putting the open notifications in doubt.
    if mode.ensure_writable()?.is_some() {
        let LedgerStatus { mode, text } = mode.into();
        anyhow::ensure!(!mode.is_marking(), text);
        tracing::warn!("{text}");
    }
    let [metrics, callbacks] = [&listeners.metrics, &listeners.callbacks]
        .map(|listener| listener.as_ref()?.local_addr().ok().map(tracing::field::display));
    let address = listeners.api.local_addr()?;
    tracing::info!(%address, metrics, callbacks, version = env!("CARGO_PKG_VERSION"), "listening");

    let gateway = Gateway::new(config, ledger);
    let config_watch = ConfigWatch { path: context.config.clone(), files, sighup };
    tokio::select! {
        Err(error) = config_watch.run(&gateway) => Err(error.context("the config cannot be reloaded")),
        result = api::serve(gateway.clone(), listeners, console::router()) => result,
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
