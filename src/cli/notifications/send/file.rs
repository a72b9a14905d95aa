//! `didsend send --file`: submits the notifications in a file of any length, a batch at a time.

use std::{
    fs::File,
    io::{self, Read},
    iter::Peekable,
    path::Path,
};

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::submitter::Submitter;
use crate::{
    cli::{
        notifications::wait::StateCounts,
        output::{Output, escape_controls, format_counts, plural, to_stderr, warn},
    },
    intake::{
        self, IntakeOutcome, Rejection,
        file::{FileItems, read_notifications},
    },
    model::{Notification, NotificationId, Seq, State},
};

const ROWS_PER_COMMIT: usize = 1000;
const BYTES_PER_COMMIT: usize = 8 << 20;
/// Standard error names every bad row. `--json` lists only this many, to bound memory.
const MAX_JSON_PROBLEMS: usize = 1000;
/// A problem may quote megabytes of its row, so `--json` keeps only the start of each text.
const MAX_PROBLEM_CHARACTERS: usize = 2048;

/// What `--json` prints.
#[derive(Default, Serialize)]
struct Summary {
    accepted: u64,
    duplicates: u64,
    rejected: u64,
    problems: Vec<Problem>,
    /// The states when the wait ended. It is present only with `--wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    states: Option<StateCounts>,
}

impl Summary {
    fn total(&self) -> u64 {
        self.accepted + self.duplicates + self.rejected
    }
}

/// A row of the file that was rejected.
#[derive(Serialize)]
struct Problem {
    line: u64,
    id: Option<NotificationId>,
    field: Option<String>,
    detail: String,
}

/// Reads standard input if `path` is `None`. Returns true if no row was rejected and, with
/// `--wait`, every notification is SENT.
pub async fn send(
    submitter: &Submitter,
    path: Option<&Path>,
    output: Output,
) -> anyhow::Result<bool> {
    let name = path.map_or("standard input".into(), |path| path.display().to_string());
    let (input, bar) = open(path, &name)?;
    let extension = path.and_then(|path| path.extension()?.to_str());
    let rows = read_notifications(bar.wrap_read(input), extension).with_context(|| name.clone())?;
    let mut import = Import {
        submitter,
        name: &name,
        bar: &bar,
        summary: Summary::default(),
        seqs_to_wait_for: Vec::new(),
        has_warned_of_limits: false,
    };
    // An error is returned only after the summary, because the earlier batches are committed.
    let result = import.submit_all(rows).await;
    bar.finish_and_clear();

    let Import { mut summary, seqs_to_wait_for, .. } = import;
    let Summary { accepted, duplicates, rejected, .. } = summary;
    if summary.total() == 0 && result.is_ok() {
        warn(&format!("{name} holds no notifications"));
    }
    output.print_text(&format!(
        "{}: {accepted} accepted, {duplicates} already there, {rejected} refused.",
        plural(summary.total(), "row")
    ))?;
    if rejected > 0 {
        output.print_text(
            "Correct the refused rows and send the file again: the others will not go twice.",
        )?;
    }
    if result.is_ok() {
        summary.states = submitter.wait_if_asked(seqs_to_wait_for).await?;
    }
    if output.json || summary.states.is_some() {
        output
            .print(&summary, || summary.states.as_ref().map(format_counts).unwrap_or_default())?;
    }
    result
        .with_context(|| format!("{name} was not read to its end; sending it again is harmless"))?;
    Ok(rejected == 0 && summary.states.iter().flatten().all(|(state, _)| *state == State::Sent))
}

/// Returns the input with a progress bar, or with a spinner if the input's length is not known.
fn open(path: Option<&Path>, name: &str) -> anyhow::Result<(Box<dyn Read>, ProgressBar)> {
    let Some(path) = path else { return Ok((Box::new(io::stdin()), ProgressBar::new_spinner())) };
    let file = File::open(path).with_context(|| format!("{name} cannot be opened"))?;
    let bar = match file.metadata() {
        Ok(metadata) if metadata.is_file() => {
            let style = ProgressStyle::with_template("{bar:40} {percent}% {msg}")?;
            ProgressBar::new(metadata.len()).with_style(style)
        }
        _ => ProgressBar::new_spinner(),
    };
    Ok((Box::new(file), bar))
}

/// The rows of one commit.
#[derive(Default)]
struct RowBatch {
    items: Vec<Result<Notification, Rejection>>,
    /// The line on which each item starts.
    lines: Vec<u64>,
}

impl RowBatch {
    /// A read error ends the batch, and the next call returns it. So the rows before the error are
    /// still submitted.
    fn read(rows: &mut Peekable<FileItems>) -> anyhow::Result<Self> {
        let mut batch = Self::default();
        let mut bytes = 0;
        while batch.items.len() < ROWS_PER_COMMIT && bytes < BYTES_PER_COMMIT {
            let Some(row) = rows.next_if(|row| row.is_ok() || batch.items.is_empty()) else {
                break;
            };
            let row = row?;
            batch.lines.push(row.line);
            batch.items.push(row.parsed);
            bytes += row.weight;
        }
        Ok(batch)
    }
}

/// The submission of one file, while it is under way.
struct Import<'a> {
    submitter: &'a Submitter,
    /// The file's name, for messages.
    name: &'a str,
    bar: &'a ProgressBar,
    summary: Summary,
    /// This stays empty without `--wait`, so that memory does not grow with the file.
    seqs_to_wait_for: Vec<Seq>,
    has_warned_of_limits: bool,
}

impl Import<'_> {
    async fn submit_all(&mut self, rows: FileItems) -> anyhow::Result<()> {
        let mut rows = rows.peekable();
        while rows.peek().is_some() {
            let batch = RowBatch::read(&mut rows)?;
            let outcomes = self.submit_within_limits(batch.items).await?;
            for (line, outcome) in batch.lines.into_iter().zip(outcomes) {
                self.record(line, outcome);
            }
            self.bar.set_message(plural(self.summary.total(), "row"));
        }
        Ok(())
    }

    /// If the tenant's limits defer some items, waits and submits those again until none is left.
    async fn submit_within_limits(
        &mut self,
        items: Vec<Result<Notification, Rejection>>,
    ) -> anyhow::Result<Vec<IntakeOutcome>> {
        // With no limits nothing is deferred, so the items need not be cloned.
        if !self.submitter.has_tenant_limits() {
            return self.submitter.submit(items).await;
        }
        let mut outcomes: Vec<_> = items.iter().map(|_| None).collect();
        loop {
            let remaining = outcomes.iter().zip(&items).filter(|(outcome, _)| outcome.is_none());
            let remaining = remaining.map(|(_, item)| item.clone()).collect();
            let latest = self.submitter.submit(remaining).await?;
            let Some(backpressure) = intake::merge_outcomes(&mut outcomes, latest) else {
                return Ok(outcomes.into_iter().flatten().collect());
            };
            if !self.has_warned_of_limits {
                self.has_warned_of_limits = true;
                let warning = format!("{backpressure}, so the rest goes in as that allows");
                self.bar.suspend(|| warn(&warning));
            }
            tokio::time::sleep(backpressure.retry_after()).await;
        }
    }

    fn record(&mut self, line: u64, outcome: IntakeOutcome) {
        match outcome {
            IntakeOutcome::New(record) => {
                self.summary.accepted += 1;
                self.keep_for_wait(record.seq);
            }
            IntakeOutcome::Duplicate(_, seq) => {
                self.summary.duplicates += 1;
                self.keep_for_wait(seq);
            }
            IntakeOutcome::Deferred(id, why) => {
                self.record_rejection(line, Rejection::malformed(why.to_string()).with_id(&id));
            }
            IntakeOutcome::Rejected(rejection) => self.record_rejection(line, rejection),
        }
    }

    fn keep_for_wait(&mut self, seq: Seq) {
        if self.submitter.wait_timeout.is_some() {
            self.seqs_to_wait_for.push(seq);
        }
    }

    fn record_rejection(&mut self, line: u64, rejection: Rejection) {
        self.summary.rejected += 1;
        let detail = rejection.to_string();
        let text = escape_controls(&format!("{}, line {line}: {detail}", self.name));
        self.bar.suspend(|| to_stderr(&text));
        if self.summary.problems.len() < MAX_JSON_PROBLEMS {
            let shorten = |text: String| text.chars().take(MAX_PROBLEM_CHARACTERS).collect();
            let field = rejection.field.map(shorten);
            let problem = Problem { line, id: rejection.id, field, detail: shorten(detail) };
            self.summary.problems.push(problem);
        }
    }
}
