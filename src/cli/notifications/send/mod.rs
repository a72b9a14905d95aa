//! `didsend send`. It only writes notifications to the ledger; a running gateway sends them.
//!
//! These files use `intake` and `ops`, and `inspect` and `wait` from the folder above.
//!
//! - `single`: submits one notification that flags describe
//! - `file`: submits the notifications in a file, or on standard input
//! - `submitter`: the ledger and tenant that both submit to

mod file;
mod single;
mod submitter;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::bail;

use self::{single::NotificationFlags, submitter::Submitter};
use crate::{
    cli::{context::Context, exit_code::success_if},
    config::parse_duration,
};

#[derive(clap::Args)]
pub struct Args {
    /// A file of notifications, as JSON, JSON Lines or CSV. Use `-` or a pipe for standard input
    #[arg(long, conflicts_with = "NotificationFlags")]
    file: Option<PathBuf>,
    /// Wait for the outcome, and exit 0 only if everything is SENT
    #[arg(long)]
    wait: bool,
    /// The longest time that --wait waits
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "10m",
        value_parser = parse_duration,
        requires = "wait"
    )]
    timeout: Duration,
    #[command(flatten, next_help_heading = "One notification")]
    flags: Option<NotificationFlags>,
}

pub async fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    if args.file.is_none() && args.flags.is_none() && io::stdin().is_terminal() {
        bail!("there is nothing to send; give --to and --body, or --file, or pipe a file in");
    }
    let wait_timeout = if args.wait { Some(args.timeout) } else { None };
    let submitter = Submitter::open(context, wait_timeout).await?;
    let has_succeeded = match args.flags {
        Some(flags) => single::send(&submitter, flags, context.output).await?,
        None => {
            let path = args.file.as_deref().filter(|path| *path != Path::new("-"));
            file::send(&submitter, path, context.output).await?
        }
    };
    Ok(success_if(has_succeeded))
}
