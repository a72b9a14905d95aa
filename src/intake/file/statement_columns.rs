//! Which of a statement's columns are read, and what they may be called.

use super::{
    spreadsheet::{damage_to_number, is_rounded_number, parse_time, strip_text_formula},
    statement_row::StatementCells,
};
use crate::{
    model::is_address_or_number,
    providers::{ExportLayout, storable_text},
};

const TEXT_LIMIT: usize = 255;

/// The columns that are read, under the names that `--column` knows them by.
pub const COLUMNS: [&str; 5] = ["reference", "message_id", "status", "to", "time"];

/// The names that each of [`COLUMNS`] may have in one file, with the preferred name first.
#[derive(Clone)]
pub struct ColumnNames {
    pub(super) names: [Vec<String>; 5],
    /// Whether the operator gave the name, so that the file must have it.
    pub(super) is_required: [bool; 5],
    is_utc: bool,
}

impl ColumnNames {
    pub fn of(layout: &ExportLayout) -> Self {
        // SendGrid's own `message_id` is longer than the ID that it gave us, so the vendor's name wins.
        let names = [
            [&["reference"], layout.reference].concat(),
            [layout.message_id, &["message_id"]].concat(),
            [layout.status, &["status"]].concat(),
            [&["to", "recipient"], layout.to].concat(),
            [layout.time, &["time"]].concat(),
        ];
        let names = names.map(|names| names.into_iter().map(String::from).collect());
        Self { names, is_required: [false; 5], is_utc: layout.is_utc }
    }

    /// `index` is the column's position in [`COLUMNS`].
    pub fn rename(&mut self, index: usize, name: &str) {
        self.names[index] = vec![name.into()];
        self.is_required[index] = true;
    }

    /// Our own name for a column, unless the operator has given another.
    pub(super) fn shown(&self, index: usize) -> &str {
        if self.is_required[index] { &self.names[index][0] } else { COLUMNS[index] }
    }

    pub(super) fn read_cells(&self, cells: [Option<String>; 5]) -> StatementCells {
        // A leading apostrophe tells a spreadsheet that the cell is text.
        let clean = |cell: String| {
            storable_text(strip_text_formula(&cell).trim_start_matches('\''), TEXT_LIMIT)
        };
        let [reference, message_id, status, to, time] =
            cells.map(|cell| cell.map(clean).filter(|text| !text.is_empty()));
        StatementCells {
            reference,
            // An ID that a spreadsheet has rounded is dropped. It would look like a second message.
            message_id: message_id.filter(|id| !is_rounded_number(id)),
            status,
            recipient: to.filter(|to| is_address_or_number(to) && damage_to_number(to).is_none()),
            time: time.and_then(|time| parse_time(&time, self.is_utc)),
            is_only_hint: false,
        }
    }
}
