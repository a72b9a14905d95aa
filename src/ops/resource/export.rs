//! Writes a list as JSON Lines, or as CSV that is safe to open in a spreadsheet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::traits::Listable;
use crate::intake::file::is_changed_by_spreadsheets;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "Format")]
pub enum ExportFormat {
    Csv,
    Jsonl,
}

impl ExportFormat {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Jsonl => "application/x-ndjson",
        }
    }

    /// The start of the file. CSV begins with a byte-order mark, so that Excel reads it as UTF-8.
    pub fn header<L: Listable>(self) -> String {
        match self {
            Self::Csv => format!(
                "\u{feff}{}\r\n",
                L::EXPORT_COLUMNS.split_whitespace().collect::<Vec<_>>().join(",")
            ),
            Self::Jsonl => String::new(),
        }
    }

    /// One line for each item.
    pub fn lines<L: Listable>(self, items: &[L::Item]) -> String {
        let line = |item: Value| match self {
            Self::Jsonl => format!("{item}\n"),
            Self::Csv => csv_line(&item, L::EXPORT_COLUMNS),
        };
        items.iter().map(|item| line(json!(item))).collect()
    }
}

fn csv_line(item: &Value, columns: &str) -> String {
    let field = |column: &str| column.split('.').fold(item, |value, name| &value[name]);
    let cells: Vec<_> = columns.split_whitespace().map(|column| csv_cell(field(column))).collect();
    cells.join(",") + "\r\n"
}

/// Quotes a value for CSV. An apostrophe is put before any text that a spreadsheet would run as a
/// formula, or would damage by reading it as a number.
fn csv_cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::Number(_) | Value::Bool(_) => return value.to_string(),
        Value::String(text) => text.clone(),
        nested => nested.to_string(),
    };
    // As a number, this text would lose its leading zeros, or be rounded or rewritten.
    let is_fragile_number = is_changed_by_spreadsheets(&text);
    // In a locale that separates cells with semicolons, a spreadsheet ignores our quotes and starts
    // a new cell after each of these characters. So every piece is guarded on its own.
    let pieces = text.split_inclusive([';', '\t', '\r', '\n']).map(|piece| {
        let is_formula =
            piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '\t', '\r']);
        format!("{}{piece}", if is_formula || is_fragile_number { "'" } else { "" })
    });
    format!("\"{}\"", pieces.collect::<String>().replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheet_runs_no_cell_as_a_formula_and_loses_no_digit() {
        let cells = [
            "=1+1",
            " @cmd",
            "+15550100",
            "a;=2",
            "x\n-3",
            "007",
            "447700900123",
            "1e5",
            "1042",
            "say \"hi\", ok",
        ];
        assert_eq!(
            cells.map(|text| csv_cell(&json!(text))).join(" "),
            "\"'=1+1\" \"' @cmd\" \"'+15550100\" \"a;'=2\" \"x\n'-3\" \"'007\" \"'447700900123\" \"'1e5\" \"1042\" \"say \"\"hi\"\", ok\""
        );
    }
}
