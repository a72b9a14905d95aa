//! The life of the process: parse the arguments, run one command, and report how it ended.

use std::{io, process::ExitCode, time::Duration};

use anyhow::Context as _;
use clap::Parser;
use tokio::runtime::Runtime;

use super::{
    args::{Cli, Command},
    context::Context,
    exit_code::CANNOT_TELL,
    output::Output,
};

/// How long SQLite gets to close its file cleanly at exit. Nothing is lost if it needs longer.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);

/// Passes the command in this process's arguments to `run_command`, and prints any error.
///
/// A monitor takes exit code 2 from `check` to mean a problem in the ledger. So when `check` itself
/// fails, it exits 3, even for a usage error, for which clap would exit 2.
pub fn run(
    run_command: impl AsyncFnOnce(Command, &Context) -> anyhow::Result<ExitCode>,
) -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if error.use_stderr() && std::env::args_os().any(|word| word == "check") => {
            drop(error.print());
            return CANNOT_TELL.into();
        }
        Err(error) => error.exit(),
    };
    let is_check = matches!(cli.command, Command::Check(_));
    let context = Context {
        config: cli.config,
        tenant: cli.tenant,
        url: cli.url,
        token: cli.token.filter(|token| !token.is_empty()),
        output: Output { json: cli.json },
    };
    match block_on(run_command(cli.command, &context)) {
        Ok(code) => code,
        Err(error) => {
            // A broken pipe only means that the reader, such as `head`, has seen enough.
            if !is_broken_pipe(&error) {
                context.output.error(&format!("{error:#}"));
            }
            if is_check { CANNOT_TELL.into() } else { ExitCode::FAILURE }
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    let runtime = Runtime::new().context("the runtime cannot start")?;
    let result = runtime.block_on(command);
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    result
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
