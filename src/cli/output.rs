//! Prints text and tables for people, and JSON for scripts.
//!
//! Text from outside, such as an ID or a vendor's reply, must go through [`escape_controls`], so
//! that it cannot send commands to the terminal. Tables, warnings and errors do that themselves.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, Write},
};

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

use crate::model::State;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `value` with `--json`, and otherwise the text that `to_text` returns.
    pub fn print(self, value: &impl Serialize, to_text: impl FnOnce() -> String) -> io::Result<()> {
        let text = if self.json { serde_json::to_string(value)? } else { to_text() };
        writeln!(io::stdout(), "{text}")
    }

    /// Prints text that only people need, such as progress. With `--json` it prints nothing.
    pub fn print_text(self, text: &str) -> io::Result<()> {
        if self.json { Ok(()) } else { writeln!(io::stdout(), "{text}") }
    }

    pub fn error(self, text: &str) {
        if self.json {
            to_stderr(&serde_json::json!({ "error": text }).to_string());
        } else {
            to_stderr(&format!("error: {}", escape_controls(text)));
        }
    }
}

pub fn warn(text: &str) {
    to_stderr(&format!("warning: {}", escape_controls(text)));
}

/// Unlike `eprintln!`, this does not panic if standard error is closed.
pub fn to_stderr(line: &str) {
    drop(writeln!(io::stderr(), "{line}"));
}

/// Asks the user to confirm. Any answer but yes returns an error that starts with `if_declined`.
pub fn confirm(if_declined: &str) -> anyhow::Result<()> {
    to_stderr("Go ahead? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "{if_declined}; answer y, or pass --yes"
    );
    Ok(())
}

/// Escapes control characters, and the Unicode characters that change the direction of text.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Text of several lines, with any other control characters escaped.
pub fn show_text(text: &str) -> String {
    text.lines()
        .map(|line| escape_controls(&line.replace('\t', "    ")))
        .collect::<Vec<_>>()
        .join("\n")
}

/// Aligns the cells in columns. There are no borders, so that `grep` and `awk` work on the result.
pub fn table(rows: impl IntoIterator<Item: IntoIterator<Item = String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(NOTHING)
        .add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| escape_controls(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

/// Formats an indented table of names and values, leaving out the fields that have no value.
pub fn field_table(fields: impl IntoIterator<Item = (&'static str, Option<String>)>) -> String {
    table(fields.into_iter().filter_map(|(name, value)| Some([format!("  {name}"), value?])))
}

/// Returns `UNKNOWN (ada)` for the text `UNKNOWN` and the assignee `ada`.
pub fn with_assignee(text: String, assignee: Option<&str>) -> String {
    match assignee {
        Some(assignee) => format!("{text} ({assignee})"),
        None => text,
    }
}

/// Returns a sentence such as `980 SENT, 20 FAILED.`
pub fn format_counts(counts: &BTreeMap<State, u64>) -> String {
    let present = counts.iter().filter(|(_, count)| **count > 0);
    let parts: Vec<_> = present.map(|(state, count)| format!("{count} {state}")).collect();
    if parts.is_empty() { "There are no notifications.".into() } else { parts.join(", ") + "." }
}

/// Returns `1 row` or `2 rows`.
pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Writes `{"NAME":[item,item,...],"OTHER":value}` one item at a time, so that a list of any length
/// can be printed. Nothing is written before the first item, so an early error leaves no output.
pub struct JsonListWriter {
    name: &'static str,
    has_items: bool,
}

impl JsonListWriter {
    pub fn new(name: &'static str) -> Self {
        Self { name, has_items: false }
    }

    pub fn write_item(&mut self, out: &mut impl Write, json: impl Display) -> io::Result<()> {
        if self.has_items {
            return write!(out, ",{json}");
        }
        self.has_items = true;
        write!(out, "{{\"{}\":[{json}", self.name)
    }

    /// Ends the list, and then ends the object with one more member.
    pub fn finish(self, out: &mut impl Write, member: &str, json: impl Display) -> io::Result<()> {
        if !self.has_items {
            write!(out, "{{\"{}\":[", self.name)?;
        }
        writeln!(out, "],\"{member}\":{json}}}")
    }
}
