//! `didsend statement`, which compares the ledger with a vendor's export of its messages.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context as _, bail};
use futures_util::TryStreamExt;
use serde_json::json;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use super::{
    client::{Client, RESPONSE_CUT_OFF, RemoteClient, upload_body},
    context::Context,
    exit_code::success_if,
    output::{JsonListWriter, escape_controls, plural},
};
use crate::ops::statements::{
    CompareStatement, Discrepancy, DiscrepancyKind, DiscrepancyReporter, StatementLine,
    StatementSummary,
};

#[derive(clap::Args)]
#[command(
    after_help = "Exits 0 if the whole export was read, even if there are discrepancies, and 1 \
                  if a row could not be read."
)]
pub struct Args {
    #[command(flatten)]
    statement: CompareStatement,
    /// The vendor's export, as CSV, .xlsx or JSON. For an `smtp` vendor, it may be a
    /// Postfix log. Use `-` for standard input
    file: PathBuf,
}

pub async fn run(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let Args { statement, file: path } = args;
    let file = if path == Path::new("-") {
        None
    } else {
        Some(File::open(&path).with_context(|| format!("{} cannot be opened", path.display()))?)
    };
    let mut out = BufWriter::new(io::stdout());
    let mut writer = JsonListWriter::new("discrepancies");
    let report = &mut |discrepancy: Discrepancy| {
        if context.output.json {
            writer.write_item(&mut out, json!(discrepancy))
        } else {
            writeln!(out, "{}", format_discrepancy(&discrepancy, context))
        }
    };
    let summary = match context.client().await? {
        Client::Local(ops) => {
            let input: Box<dyn Read + Send> = match file {
                Some(file) => Box::new(file),
                None => Box::new(io::stdin()),
            };
            statement.run(&ops, input, report).await?
        }
        Client::Remote(remote) => upload(&remote, &statement, file, report).await?,
    };
    if context.output.json {
        writer.finish(&mut out, "summary", json!(summary))?;
    } else {
        writeln!(out, "{}", format_summary(&summary, &statement))?;
    }
    out.flush()?;
    Ok(success_if(!summary.discrepancies.contains_key(&DiscrepancyKind::Unreadable)))
}

/// Streams the file, or standard input, to the gateway. The response has one line of JSON for each
/// discrepancy, and then a line with the summary.
async fn upload(
    remote: &RemoteClient,
    statement: &CompareStatement,
    file: Option<File>,
    report: DiscrepancyReporter<'_>,
) -> anyhow::Result<StatementSummary> {
    let response = remote
        .request(&CompareStatement::endpoint(), json!(statement), Some(upload_body(file)))
        .await?;
    let mut lines = StreamReader::new(response.bytes_stream().map_err(io::Error::other)).lines();
    while let Some(line) = lines.next_line().await.context(RESPONSE_CUT_OFF)? {
        match serde_json::from_str(&line).context(RESPONSE_CUT_OFF)? {
            StatementLine::Discrepancy(discrepancy) => report(discrepancy)?,
            StatementLine::Summary(summary) => return Ok(summary),
        }
    }
    bail!(RESPONSE_CUT_OFF)
}

fn format_discrepancy(discrepancy: &Discrepancy, context: &Context) -> String {
    let mut details = Vec::new();
    if let Some(id) = &discrepancy.id {
        details.push(context.id_with_tenant(id.as_str(), discrepancy.tenant.as_ref()));
    }
    details.extend(discrepancy.message_ids.iter().map(|id| format!("message {id}")));
    if let Some(line) = discrepancy.line {
        details.push(format!("line {line}"));
    }
    let kind = discrepancy.kind.to_string();
    let reference = discrepancy.reference.as_deref().unwrap_or("-");
    let details = details.join(", ");
    escape_controls(&format!("{kind:16}  {reference}  {details}: {}", discrepancy.text))
}

fn format_summary(summary: &StatementSummary, statement: &CompareStatement) -> String {
    let StatementSummary { rows, matched, discrepancies, applied, accepted_hints, notes } = summary;
    let counts: Vec<_> =
        discrepancies.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    let found = if counts.is_empty() { "no discrepancy".into() } else { counts.join(", ") };
    let mut lines = vec![format!(
        "Read {}, which matched {}: {found}.",
        plural(*rows, "row"),
        plural(*matched, "notification")
    )];
    lines.extend(notes.iter().cloned());
    if statement.accept_hints {
        lines.push(format!(
            "Resolved {} as sent, because of --accept-hints.",
            plural(*accepted_hints, "notification")
        ));
    }
    if statement.apply {
        lines.push(format!("Evidence was recorded for {}.", plural(*applied, "notification")));
    } else if !statement.accept_hints {
        lines.push(
            "Nothing was changed. To record this evidence in the ledger, run the command again \
             with --apply."
                .into(),
        );
    }
    lines.join("\n")
}
