//! What the long-running commands share: the log, and the signals that stop them.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::cli::Context;

#[derive(clap::Args)]
pub struct LogArgs {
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

impl LogArgs {
    /// Runs a service to its end, which goes to the log too.
    pub async fn run(
        self,
        context: &Context,
        service: impl Future<Output = anyhow::Result<()>>,
    ) -> ExitCode {
        // Only our own lines: a library's may hold a URL or a query, and so a recipient or a secret.
        let log = tracing_subscriber::registry()
            .with(Targets::new().with_target("didsend", self.log_level));
        let lines =
            fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
        if context.output.json || self.log_format == LogFormat::Json {
            log.with(lines.json().flatten_event(true)).init();
        } else {
            log.with(lines.with_ansi(io::stderr().is_terminal())).init();
        }
        match service.await {
            Ok(()) => {
                tracing::info!("stopped");
                ExitCode::SUCCESS
            }
            Err(error) => {
                tracing::error!("{error:#}");
                ExitCode::FAILURE
            }
        }
    }
}

/// Ctrl-C and SIGTERM, caught from the moment this is made.
pub struct Signals(Signal, Signal);

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    /// Cancels `draining` at the first signal, and returns at the second.
    pub async fn drain(mut self, draining: &CancellationToken) {
        self.next().await;
        draining.cancel();
        tracing::info!("draining: work in flight will finish; a second signal stops at once");
        self.next().await;
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
