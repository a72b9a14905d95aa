//! Streams notifications, a vendor's statement or a suppression list out of JSON, JSON Lines, CSV or
//! a workbook.
//!
//! These files may use the rest of `intake`, and what `intake` may use.
//!
//! - `format`: detects a file's encoding and format.
//! - `item`: what reading a file yields: items, and errors of the whole file.
//! - `text`: reads bytes and lines.
//! - `json`: splits JSON into items.
//! - `table`: splits CSV into rows and cells.
//! - `workbook`: turns an `.xlsx` file into CSV.
//! - `campaign`: what the command line adds to each row.
//! - `suppressions`: reads a list of addresses to suppress.
//! - `spreadsheet`: the things that spreadsheets do to names and cells.
//! - `columns`: turns a CSV row into a notification's JSON.
//! - `csv`: reads notifications from CSV.
//! - `statement`: reads a vendor's statement. `postfix_log`: reads a Postfix log as one.
//! - `statement_columns`: the columns that a statement is read by.
//! - `statement_row`: what both of those yield.

mod campaign;
mod columns;
mod csv;
mod format;
mod item;
mod json;
mod postfix_log;
mod spreadsheet;
pub mod statement;
mod statement_columns;
mod statement_row;
pub mod suppressions;
mod table;
mod text;
mod workbook;

use std::io::Read;

use self::format::Format;
pub use self::{
    campaign::{Campaign, ID_PLACEHOLDER},
    format::FileHints,
    item::{FileError, FileItem},
    spreadsheet::is_changed_by_spreadsheets,
};

pub type FileItems = Box<dyn Iterator<Item = Result<FileItem, FileError>>>;

/// Also returns the number of the last row, if the file is a workbook.
pub fn read_notifications(
    input: impl Read + 'static,
    hints: FileHints,
    campaign: Campaign,
) -> Result<(FileItems, Option<u64>), FileError> {
    let (text, format) = format::open(input, hints)?;
    let last_row = text.last_row;
    let items: FileItems = match (text, format) {
        (text, Format::Csv) => Box::new(csv::items(text, campaign)?),
        _ if !campaign.columns.is_empty() => {
            let why = "this is JSON, which has no columns; leave out --column".into();
            return Err(FileError::Layout { line: 1, why });
        }
        (text, format) => {
            let to_item = move |(line, json)| FileItem::new(line, Ok(campaign.apply(json, false)));
            Box::new(json::items(text, &format).map(move |item| item.map(&to_item)))
        }
    };
    Ok((items, last_row))
}
