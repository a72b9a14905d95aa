//! Streams notifications, or a vendor's statement, out of JSON, JSON Lines or CSV, in bounded
//! memory.
//!
//! These files may use the rest of `intake`, and what `intake` may use.
//!
//! - `format`: detects a file's encoding and format.
//! - `item`: what reading a file yields: items, and errors of the whole file.
//! - `text`: reads bytes and lines.
//! - `json`: splits JSON into items.
//! - `table`: splits CSV into rows and cells.
//! - `spreadsheet`: the things that spreadsheets do to names and cells.
//! - `columns`: turns a CSV row into a notification's JSON.
//! - `csv`: reads notifications from CSV.
//! - `statement`: reads a vendor's statement. `postfix_log`: reads a Postfix log as one.
//! - `statement_row`: what both of those yield.

mod columns;
mod csv;
mod format;
mod item;
mod json;
mod postfix_log;
mod spreadsheet;
pub mod statement;
mod statement_row;
mod table;
mod text;

use std::io::Read;

use self::format::Format;
pub use self::item::{FileError, FileItem};

pub type FileItems = Box<dyn Iterator<Item = Result<FileItem, FileError>>>;

/// `extension` is that of the file's name, if the input is a file.
pub fn read_notifications(
    input: impl Read + 'static,
    extension: Option<&str>,
) -> Result<FileItems, FileError> {
    let parse = |(line, json): json::JsonItem| FileItem::parse(line, &json);
    Ok(match format::open(input, extension)? {
        (text, Format::Csv) => Box::new(csv::items(text)?),
        (text, format) => Box::new(json::items(text, &format).map(move |item| item.map(parse))),
    })
}
