//! Reads a file of notifications a batch at a time, with a progress bar, and reports its bad rows.

use std::{
    fs::File,
    io::{self, Read},
    iter::{self, Peekable},
    path::Path,
};

use anyhow::Context as _;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::{
    generated_ids::fill_in_ids,
    submitter::{Row, Submission},
};
use crate::{
    cli::{
        client::Client,
        output::{escape_controls, plural, to_stderr, warn},
    },
    formats::json,
    intake::{
        Rejection,
        file::{Campaign, FileHints, FileItem, FileItems, read_notifications},
    },
    model::NotificationId,
};

const ROWS_PER_BATCH: usize = 1000;
/// A batch's weight counts each JSON value too, so this keeps it within all of the API's limits.
const WEIGHT_PER_BATCH: usize = 8 << 20;
/// Standard error names every bad row. `--json` lists only this many, to bound memory.
pub const MAX_LISTED: usize = 1000;
/// A problem may quote megabytes of its row, so `--json` keeps only the start of each text.
const MAX_PROBLEM_CHARACTERS: usize = 2048;

/// The counts that `--json` prints.
#[derive(Default, Serialize)]
pub struct Tally {
    pub accepted: u64,
    pub duplicates: u64,
    pub rejected: u64,
    problems: Vec<Problem>,
}

/// A row of the file that was rejected.
#[derive(Serialize)]
struct Problem {
    line: u64,
    id: Option<NotificationId>,
    field: Option<String>,
    detail: String,
}

pub struct RowReader {
    /// The file's name, for messages.
    pub name: String,
    pub tally: Tally,
    rows: Peekable<FileItems>,
    rows_read: u64,
    bar: ProgressBar,
    has_warned_of_ids: bool,
    /// Whether IDs have been made from the recipients, because the file has none.
    has_made_ids: bool,
}

impl RowReader {
    /// Reads standard input if `path` is `None`.
    pub fn open(
        path: Option<&Path>,
        sheet: Option<&str>,
        campaign: Campaign,
    ) -> anyhow::Result<Self> {
        let name = path.map_or("standard input".into(), |path| path.display().to_string());
        let (input, bar) = open_with_bar(path, &name)?;
        let extension = path.and_then(|path| path.extension()?.to_str());
        let file =
            read_notifications(bar.wrap_read(input), FileHints { extension, sheet }, campaign);
        let (mut rows, last_row) =
            file.inspect_err(|_| bar.finish_and_clear()).with_context(|| name.clone())?;
        // A workbook is read whole before its first row, so its progress is counted in rows.
        if let Some(last_row) = last_row {
            bar.set_length(last_row);
            let bar = bar.clone();
            rows = Box::new(
                rows.inspect(move |row| row.iter().for_each(|row| bar.set_position(row.line))),
            );
        }
        Ok(Self::new(name, rows, bar))
    }

    pub fn of_one(json: Vec<u8>) -> Self {
        let row = FileItem { line: 1, json: Ok(json), fragile_id: None };
        Self::new("the notification".into(), Box::new(iter::once(Ok(row))), ProgressBar::hidden())
    }

    fn new(name: String, rows: FileItems, bar: ProgressBar) -> Self {
        Self {
            name,
            tally: Tally::default(),
            rows: rows.peekable(),
            rows_read: 0,
            bar,
            has_warned_of_ids: false,
            has_made_ids: false,
        }
    }

    pub fn rows_read(&self) -> u64 {
        self.rows_read
    }

    /// The next rows, each with its line. `None` at the end of the file.
    ///
    /// A read error ends a batch, and the next call returns it. So the rows before it are still used.
    pub async fn next_batch(&mut self, client: &Client) -> anyhow::Result<Option<Vec<Row>>> {
        self.bar.set_message(plural(self.rows_read, "row"));
        let mut batch = Vec::new();
        let mut weight = 0;
        while batch.len() < ROWS_PER_BATCH
            && let Some(row) = self.rows.peek()
        {
            weight += match row {
                Ok(FileItem { json: Ok(json), .. }) => json::weight(json),
                Ok(FileItem { json: Err(rejection), .. }) => rejection.to_string().len(),
                Err(_) => WEIGHT_PER_BATCH + 1,
            };
            let Some(row) = self.rows.next_if(|_| batch.is_empty() || weight <= WEIGHT_PER_BATCH)
            else {
                break;
            };
            let FileItem { line, json, fragile_id } = row?;
            if let Some(id) = fragile_id {
                self.warn_of_fragile_id(line, &id);
            }
            batch.push((line, json.and_then(Submission::parse)));
        }
        self.rows_read += batch.len() as u64;
        self.has_made_ids |= fill_in_ids(&mut batch, client).await?;
        Ok(if batch.is_empty() { None } else { Some(batch) })
    }

    fn warn_of_fragile_id(&mut self, line: u64, id: &str) {
        if !std::mem::replace(&mut self.has_warned_of_ids, true) {
            self.warn(&format!(
                "a spreadsheet would change IDs such as {id:.40} on line {line}, and those rows would then \
                 be sent again. To correct this file, use a text editor, or import the IDs as text"
            ));
        }
    }

    pub fn warn(&self, text: &str) {
        self.bar.suspend(|| warn(text));
    }

    /// Prints a remark about one row on standard error.
    pub fn remark(&self, line: u64, text: &str) {
        let text = escape_controls(&format!("{}, line {line}: {text}", self.name));
        self.bar.suspend(|| to_stderr(&text));
    }

    pub fn reject(
        &mut self,
        line: u64,
        id: Option<NotificationId>,
        field: Option<String>,
        detail: String,
    ) {
        let is_conflict = self.has_made_ids && detail == Rejection::conflict().to_string();
        let detail = if is_conflict {
            "this recipient already has a different message in this campaign; remove the row".into()
        } else {
            detail
        };
        self.tally.rejected += 1;
        self.remark(line, &detail);
        if self.tally.problems.len() < MAX_LISTED {
            let shorten = |text: String| text.chars().take(MAX_PROBLEM_CHARACTERS).collect();
            self.tally.problems.push(Problem {
                line,
                id,
                field: field.map(shorten),
                detail: shorten(detail),
            });
        }
    }

    pub fn reject_invalid(&mut self, line: u64, rejection: Rejection) {
        let detail = rejection.to_string();
        self.reject(line, rejection.id, rejection.field, detail);
    }

    pub fn finish(&self) {
        self.bar.finish_and_clear();
    }
}

/// Returns the input with a progress bar, or with a spinner if the input's length is not known.
fn open_with_bar(path: Option<&Path>, name: &str) -> anyhow::Result<(Box<dyn Read>, ProgressBar)> {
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
