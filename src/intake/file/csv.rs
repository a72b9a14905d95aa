//! Reads notifications from CSV.

use std::{io, iter};

use super::{
    columns::Columns,
    item::{FileError, FileItem},
    table::{Cells, CsvReader},
    text::TextReader,
};
use crate::intake::{parse::parse, rejection::Rejection};

pub fn items(
    text: TextReader,
) -> Result<impl Iterator<Item = Result<FileItem, FileError>>, FileError> {
    let mut reader = CsvReader::new(text);
    let columns = read_header(&mut reader)?;
    let above = match &columns {
        Some(columns) => reject_rows_above_header(&reader, columns),
        None => Vec::new(),
    };
    let below = iter::from_fn(move || {
        next_item(&mut reader, columns.as_ref()?).map_err(FileError::from).transpose()
    });
    Ok(above.into_iter().map(Ok).chain(below))
}

/// Returns `None` if the file is empty.
fn read_header(reader: &mut CsvReader) -> Result<Option<Columns>, FileError> {
    if let Some((line, names)) = reader.find_header(Columns::is_header)? {
        return Columns::read(&names).map(Some).map_err(|why| FileError::Layout { line, why });
    }
    let Some(first) = reader.preamble.first() else { return Ok(None) };
    let why = "this is neither JSON nor CSV with a header that names `id` and `to`; start with a line such as id,to,body";
    Err(FileError::Layout { line: first.number, why: why.into() })
}

/// Sorting a spreadsheet can move its header down. A notification above the header is reported, so
/// that it is not skipped as if it were a title.
fn reject_rows_above_header(reader: &CsvReader, columns: &Columns) -> Vec<FileItem> {
    let why = "this row is above the header; move the header to the top, or remove the row";
    let mut rejected = Vec::new();
    for line in &reader.preamble {
        if let Some(cells) = reader.split_line(line)
            && let Ok(json) = columns.to_json(&cells)
            && parse(json.as_bytes()).is_ok()
        {
            rejected.push(FileItem::rejected(line.number, Rejection::malformed(why)));
        }
    }
    rejected
}

fn next_item(reader: &mut CsvReader, columns: &Columns) -> io::Result<Option<FileItem>> {
    while let Some((line, cells)) = reader.next_row()? {
        let json = match cells.and_then(decode) {
            // A file that joins two exports has the header twice.
            Ok(cells) if columns.is_repeated_header(&cells) => continue,
            Ok(cells) => columns.to_json(&cells),
            Err(rejection) => Err(rejection),
        };
        return Ok(Some(match json {
            Ok(json) => FileItem::parse(line, json.as_bytes()),
            Err(rejection) => FileItem::rejected(line, rejection),
        }));
    }
    Ok(None)
}

fn decode(cells: Cells) -> Result<Vec<String>, Rejection> {
    let decoded: Result<_, _> = cells.into_iter().map(String::from_utf8).collect();
    decoded
        .map_err(|_| Rejection::malformed("the row is not UTF-8; save the file as \"CSV UTF-8\""))
}
