//! A list as JSON Lines, or as CSV that is safe to open in a spreadsheet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Listed;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Csv,
    Jsonl,
}

impl Format {
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Csv => "text/csv; charset=utf-8",
            Self::Jsonl => "application/x-ndjson",
        }
    }

    /// Without the byte-order mark, Excel would not read it as UTF-8.
    pub fn header<L: Listed>(self) -> String {
        match self {
            Self::Csv => format!(
                "\u{feff}{}\r\n",
                L::COLUMNS.split_whitespace().collect::<Vec<_>>().join(",")
            ),
            Self::Jsonl => String::new(),
        }
    }

    pub fn rows<L: Listed>(self, items: &[L::Item]) -> String {
        let row = |item: Value| match self {
            Self::Jsonl => format!("{item}\n"),
            Self::Csv => {
                let at =
                    |column: &str| cell(column.split('.').fold(&item, |value, name| &value[name]));
                L::COLUMNS.split_whitespace().map(at).collect::<Vec<_>>().join(",") + "\r\n"
            }
        };
        items.iter().map(|item| row(json!(item))).collect()
    }
}

/// An apostrophe keeps a spreadsheet from running a formula, dropping zeros, or rounding an ID.
fn cell(value: &Value) -> String {
    let text = match value {
        Value::Null => return String::new(),
        Value::Number(_) | Value::Bool(_) => return value.to_string(),
        Value::String(text) => text.clone(),
        nested => nested.to_string(),
    };
    let is_fragile = text.parse::<f64>().is_ok()
        && (text.starts_with('0') || text.len() > 11 || text.contains(['e', 'E']));
    // Where the usual separator is a semicolon, the quotes are ignored and a cell starts after each.
    let pieces = text.split_inclusive([';', '\t', '\r', '\n']).map(|piece| {
        let is_formula =
            piece.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '\t', '\r']);
        format!("{}{piece}", if is_formula || is_fragile { "'" } else { "" })
    });
    format!("\"{}\"", pieces.collect::<String>().replace('"', "\"\""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_is_a_formula_or_loses_a_digit() {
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
            cells.map(|text| cell(&json!(text))).join(" "),
            "\"'=1+1\" \"' @cmd\" \"'+15550100\" \"a;'=2\" \"x\n'-3\" \"'007\" \"'447700900123\" \"'1e5\" \"1042\" \"say \"\"hi\"\", ok\""
        );
    }
}
