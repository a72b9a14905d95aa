//! `didsend statement`.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context as _, bail};
use futures_util::TryStreamExt;
use reqwest::Body;
use serde_json::json;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::{
    Context,
    client::{CUT_OFF, Desk, Remote},
    output::{harmless, plural},
};
use crate::ops::statements::{Discrepancy, Kind, Reporter, Statement, StatementLine, Summary};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 once the whole export is read, whatever it shows, and 1 if a row cannot be."
)]
pub struct Args {
    #[command(flatten)]
    statement: Statement,
    /// The export, as CSV, JSON Lines or a JSON array; `-` for standard input
    file: PathBuf,
}

pub async fn run(Args { statement, file }: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let opened = (file != Path::new("-")).then(|| File::open(&file)).transpose();
    let file = opened.with_context(|| format!("{} cannot be opened", file.display()))?;
    let (mut out, mut start) = (BufWriter::new(io::stdout()), "{\"discrepancies\":[");
    let report = &mut |it: Discrepancy| match context.output.json {
        true => write!(out, "{}{}", std::mem::replace(&mut start, ","), json!(it)),
        false => writeln!(out, "{}", line(&it, context)),
    };
    let summary = match context.desk().await? {
        Desk::Local(ops) => {
            let input = file.map_or_else(
                || Box::new(io::stdin()) as Box<dyn Read + Send>,
                |file| Box::new(file),
            );
            statement.run(&ops, input, report).await?
        }
        Desk::Remote(remote) => upload(&remote, &statement, file, report).await?,
    };
    match context.output.json {
        true => {
            writeln!(out, "{}],\"summary\":{}}}", start.trim_start_matches(','), json!(summary))?
        }
        false => writeln!(out, "{}", sum_up(&summary, statement.apply))?,
    }
    out.flush()?;
    Ok(if summary.discrepancies.contains_key(&Kind::Unreadable) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

async fn upload(
    remote: &Remote,
    statement: &Statement,
    file: Option<File>,
    report: Reporter<'_>,
) -> anyhow::Result<Summary> {
    let body = match file {
        Some(file) => Body::from(tokio::fs::File::from_std(file)),
        None => Body::wrap_stream(ReaderStream::new(tokio::io::stdin())),
    };
    let response = remote.call(&Statement::offering(), json!(statement), Some(body)).await?;
    let mut lines = StreamReader::new(response.bytes_stream().map_err(io::Error::other)).lines();
    while let Some(line) = lines.next_line().await.context(CUT_OFF)? {
        match serde_json::from_str(&line).context(CUT_OFF)? {
            StatementLine::Discrepancy(discrepancy) => report(discrepancy)?,
            StatementLine::Summary(summary) => return Ok(summary),
        }
    }
    bail!(CUT_OFF)
}

fn line(it: &Discrepancy, context: &Context) -> String {
    let id = it.id.as_ref().map(|id| context.named(id.as_str(), it.tenant.as_ref()));
    let details = id
        .into_iter()
        .chain(it.message_ids.iter().map(|id| format!("message {id}")))
        .chain(it.line.map(|line| format!("line {line}")));
    let (kind, reference) = (it.kind.to_string(), it.reference.as_deref().unwrap_or("-"));
    harmless(&format!(
        "{kind:16}  {reference}  {}: {}",
        details.collect::<Vec<_>>().join(", "),
        it.text
    ))
}

fn sum_up(
    Summary { rows, matched, discrepancies, applied, remarks }: &Summary,
    was_applied: bool,
) -> String {
    let counts: Vec<_> =
        discrepancies.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let found = if counts.is_empty() { "no discrepancy".into() } else { counts.join(", ") };
    let outcome = match was_applied {
        true => format!("Evidence was recorded for {}.", plural(*applied, "notification")),
        false => "Nothing was changed; --apply records the evidence.".into(),
    };
    let head = format!(
        "Read {}, about {} of ours: {found}.",
        plural(*rows, "row"),
        plural(*matched, "notification")
    );
    [head]
        .into_iter()
        .chain(remarks.iter().cloned())
        .chain([outcome])
        .collect::<Vec<_>>()
        .join("\n")
}
