//! `didsend serve`.

use std::{
    io::{self, IsTerminal},
    net::SocketAddr,
    process::ExitCode,
};

use anyhow::{Context as _, anyhow};
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
};
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::Context;
use crate::{api, config::Config, engine::Gateway, ledger::Opening};

#[derive(clap::Args)]
pub struct Args {
    /// How to write the log, which goes to standard error. --json means json too
    #[arg(long, value_enum, env = "DIDSEND_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info, or debug for a line on every call
    #[arg(long, value_name = "LEVEL", env = "DIDSEND_LOG_LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub async fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    // Only our own lines: a library's may hold a URL or a query, and so a recipient or a secret.
    let log =
        tracing_subscriber::registry().with(Targets::new().with_target("didsend", args.log_level));
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    if context.output.json || args.log_format == LogFormat::Json {
        log.with(lines.json().flatten_event(true)).init();
    } else {
        log.with(lines.with_ansi(io::stderr().is_terminal())).init();
    }
    Ok(match serve(context).await {
        Ok(()) => {
            tracing::info!("stopped");
            ExitCode::SUCCESS
        }
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    })
}

async fn serve(context: &Context) -> anyhow::Result<()> {
    let mut signals = Signals::new()?;
    // Uncaught, a limit on file size would kill us with outcomes unrecorded. Caught, it is a
    // failed write like any other.
    const SIGXFSZ: i32 = 25;
    let _caught = signal(SignalKind::from_raw(SIGXFSZ))?;
    let config = Config::load(&context.config)?;
    for warning in &config.warnings {
        tracing::warn!("{}: {warning}", context.config.display());
    }
    let listener = bind("listen", config.listen).await?;
    let metrics_listener = match config.metrics_listen {
        Some(address) => Some(bind("metrics_listen", address).await?),
        None => None,
    };
    let ledger = config.open_ledger(Opening::Migrate).await?;
    let metrics = metrics_listener.as_ref().map(TcpListener::local_addr).transpose()?;
    let (address, metrics) = (listener.local_addr()?, metrics.map(tracing::field::display));
    tracing::info!(%address, metrics, version = env!("CARGO_PKG_VERSION"), "listening");

    let gateway = Gateway::new(config, ledger);
    let stop = async {
        signals.next().await;
        gateway.draining.cancel();
        tracing::info!("draining: calls in flight will finish; a second signal stops at once");
        signals.next().await;
        Err(anyhow!("stopped at once; any call that was in flight will be UNKNOWN"))
    };
    tokio::select! {
        ended = api::serve(gateway.clone(), listener, metrics_listener) => ended,
        forced = stop => forced,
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

/// Ctrl-C and SIGTERM, caught from the moment this is made.
pub struct Signals(Signal, Signal);

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
