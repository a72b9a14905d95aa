//! What the long-running commands share: logging, and the signals that stop them.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::cli::context::Context;

#[derive(clap::Args)]
pub struct LogArgs {
    /// The format of the log, which goes to standard error. --json also selects json
    #[arg(long, value_enum, env = "DIDSEND_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug. debug logs a line for every call
    #[arg(long, value_name = "LEVEL", env = "DIDSEND_LOG_LEVEL", default_value = "info")]
    log_level: Level,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogArgs {
    /// Sets up logging, runs the service until it ends, and logs how it ended.
    pub async fn run(
        self,
        context: &Context,
        service: impl Future<Output = anyhow::Result<()>>,
    ) -> ExitCode {
        // Log only didsend's own events. A library's events may contain a URL or a query, and
        // with it a recipient or a secret.
        let subscriber = tracing_subscriber::registry()
            .with(Targets::new().with_target("didsend", self.log_level));
        let layer =
            fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
        if context.output.json || self.log_format == LogFormat::Json {
            subscriber.with(layer.json().flatten_event(true)).init();
        } else {
            subscriber.with(layer.with_ansi(io::stderr().is_terminal())).init();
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

/// Catches Ctrl-C and SIGTERM, from the moment it is created.
pub struct StopSignals {
    interrupt: Signal,
    terminate: Signal,
}

impl StopSignals {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Cancels `draining` at the first signal, and returns at the second.
    pub async fn drain(mut self, draining: &CancellationToken) {
        self.next().await;
        draining.cancel();
        tracing::info!("draining: work in flight will finish; a second signal stops at once");
        self.next().await;
    }

    /// Waits for either signal.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }
}
