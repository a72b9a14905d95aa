//! `didsend send`. It only submits notifications; a running gateway sends them.
//!
//! These files use `intake` and `ops`, and `inspect` and `wait` from the folder above.
//!
//! - `flags`: the flags that describe a notification
//! - `single`: submits one notification that flags describe
//! - `file`: submits the notifications in a file, or on standard input
//! - `dry_run`: says what submitting would do
//! - `rows`: reads a file in batches, and reports its bad rows
//! - `generated_ids`: makes IDs for a file that has none
//! - `submitter`: submits to the ledger, or through a gateway

mod dry_run;
mod file;
mod flags;
mod generated_ids;
mod rows;
mod single;
mod submitter;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::bail;

use self::{
    flags::{SharedFlags, SingleFlags},
    rows::RowReader,
    submitter::Submitter,
};
use crate::{
    cli::{context::Context, exit_code::success_if},
    config::parse_duration,
    intake::file::Campaign,
    ops::parameters::parse_name_value,
};

#[derive(clap::Args)]
pub struct Args {
    /// Wait for the outcome, and exit 0 only if every notification is SENT. With --file, a
    /// suppressed recipient does not count as a failure
    #[arg(long)]
    wait: bool,
    /// The longest time that --wait waits
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_duration, requires = "wait")]
    timeout: Duration,
    /// Send nothing. Show the counts, the invalid rows, the suppressed recipients, and the first
    /// message
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten, next_help_heading = "A file")]
    file: FileFlags,
    #[command(flatten, next_help_heading = "One notification")]
    single: Option<SingleFlags>,
    #[command(
        flatten,
        next_help_heading = "For one notification, or as defaults for a file's rows"
    )]
    shared: SharedFlags,
}

#[derive(clap::Args)]
#[group(conflicts_with = "SingleFlags")]
struct FileFlags {
    /// A file of notifications, as CSV, .xlsx, JSON or JSON Lines. Use `-` or a pipe for standard input
    #[arg(long)]
    file: Option<PathBuf>,
    /// Read a notification's field from a column with another name, as in to=Email. Can be given
    /// more than once
    #[arg(long, value_name = "OURS=THEIRS", value_parser = parse_name_value)]
    column: Vec<(String, String)>,
    /// Put this text before each ID. If the file has no IDs, each ID is made from this text and the
    /// recipient
    #[arg(long, value_name = "TEXT")]
    id_prefix: Option<String>,
    /// The sheet to read, if the workbook has several
    #[arg(long, value_name = "NAME")]
    sheet: Option<String>,
}

pub async fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let Args { wait, timeout, dry_run, file, single, shared } = args;
    if file.file.is_none() && single.is_none() && io::stdin().is_terminal() {
        bail!("there is nothing to send; give --to and --body, or --file, or pipe a file in");
    }
    let submitter = Submitter::open(context, wait.then_some(timeout)).await?;
    let output = context.output;
    let rows = match single {
        Some(single) if !dry_run => {
            return Ok(success_if(
                single::send(&submitter, single.into_json(&shared)?, output).await?,
            ));
        }
        Some(single) => RowReader::of_one(single.into_json(&shared)?),
        None => {
            let campaign = Campaign {
                defaults: shared.to_fields(),
                columns: file.column,
                id_prefix: file.id_prefix,
            };
            let path = file.file.as_deref().filter(|path| *path != Path::new("-"));
            RowReader::open(path, file.sheet.as_deref(), campaign)?
        }
    };
    Ok(success_if(match dry_run {
        true => dry_run::run(&submitter, rows, output).await?,
        false => file::send(&submitter, rows, output).await?,
    }))
}
