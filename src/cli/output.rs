//! Tables for people, JSON for scripts. No one's text can drive the terminal.

use std::io::{self, Write};

use comfy_table::{Table, presets::NOTHING};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    pub fn print(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> io::Result<()> {
        let text = if self.json { serde_json::to_string(value)? } else { for_people() };
        writeln!(io::stdout(), "{text}")
    }

    /// Progress and the like, which a script does not want.
    pub fn narrate(self, text: &str) -> io::Result<()> {
        if self.json { Ok(()) } else { writeln!(io::stdout(), "{text}") }
    }

    pub fn error(self, text: &str) {
        if self.json {
            to_stderr(&serde_json::json!({ "error": text }).to_string());
        } else {
            to_stderr(&format!("error: {}", harmless(text)));
        }
    }
}

pub fn warn(text: &str) {
    to_stderr(&format!("warning: {}", harmless(text)));
}

/// Unlike `eprintln!`, it does not panic if no one is reading.
pub fn to_stderr(line: &str) {
    drop(writeln!(io::stderr(), "{line}"));
}

/// Anything but a yes is an error that starts with `otherwise`.
pub fn confirm(otherwise: &str) -> anyhow::Result<()> {
    to_stderr("Go ahead? [y/N]");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    anyhow::ensure!(
        ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
        "{otherwise}; answer y, or pass --yes"
    );
    Ok(())
}

/// Spells out control characters, and those that reorder a line.
pub fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Columns with no rules between them, so that `grep` and `awk` work.
pub fn table(rows: impl IntoIterator<Item: IntoIterator<Item = String>>) -> String {
    let mut table = Table::new();
    table
        .load_style(NOTHING)
        .add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| harmless(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}

pub fn plural(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
