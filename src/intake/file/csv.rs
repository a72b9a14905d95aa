//! Reads notifications from CSV.

use std::iter;

use super::{
    campaign::Campaign,
    columns::Columns,
    item::{FileError, FileItem},
    table::{Cells, CsvReader},
    text::TextReader,
};
use crate::{
    intake::{parse::parse, rejection::Rejection},
    model::is_address_or_number,
};

pub fn items(
    text: TextReader,
    campaign: Campaign,
) -> Result<impl Iterator<Item = Result<FileItem, FileError>>, FileError> {
    let mut reader = CsvReader::new(text);
    let mut columns = read_header(&mut reader, &campaign)?;
    let above = match &columns {
        Some(columns) => reject_rows_above_header(&reader, columns, &campaign),
        None => Vec::new(),
    };
    let below =
        iter::from_fn(move || next_item(&mut reader, columns.as_mut()?, &campaign).transpose());
    Ok(above.into_iter().map(Ok).chain(below))
}

/// Returns `None` if the file is empty.
fn read_header(reader: &mut CsvReader, campaign: &Campaign) -> Result<Option<Columns>, FileError> {
    if let Some((line, names)) = reader.find_header(|names| Columns::is_header(names, campaign))? {
        return Columns::read(&names, campaign)
            .map(Some)
            .map_err(|why| FileError::Layout { line, why });
    }
    let Some(first) = reader.preamble.first() else { return Ok(None) };
    let why = match campaign.columns.iter().find(|(ours, _)| ours.trim().eq_ignore_ascii_case("to")) {
        Some((_, theirs)) => format!("no header has the column `{theirs}`; check its spelling in --column"),
        None => "this is neither JSON nor CSV with a header that names `id` and `to`; start with a line \
                 such as id,to,body, or name the recipients' column, as with --column to=Email".into(),
    };
    Err(FileError::Layout { line: first.number, why })
}

/// Sorting a spreadsheet can move its header down. A notification above the header is reported, so
/// that it is not skipped as if it were a title.
fn reject_rows_above_header(
    reader: &CsvReader,
    columns: &Columns,
    campaign: &Campaign,
) -> Vec<FileItem> {
    let why = "this row is above the header; move the header to the top, or remove the row";
    let mut rejected = Vec::new();
    for line in &reader.preamble {
        if let Some(cells) = reader.split_line(line)
            && let Ok(json) = columns.to_json(&cells)
            && let Ok(notification) = parse(&campaign.apply(json, columns.has_ids()))
            // With a template and no IDs, any title would pass for a row that has only a recipient.
            && (columns.has_ids() || is_address_or_number(notification.message.to.first()))
        {
            rejected.push(FileItem::new(line.number, Err(Rejection::malformed(why))));
        }
    }
    rejected
}

fn next_item(
    reader: &mut CsvReader,
    columns: &mut Columns,
    campaign: &Campaign,
) -> Result<Option<FileItem>, FileError> {
    while let Some((line, cells)) = reader.next_row()? {
        let cells = match cells.and_then(decode) {
            Ok(cells) => cells,
            Err(rejection) => return Ok(Some(FileItem::new(line, Err(rejection)))),
        };
        // A file that joins two exports has a second header, whose columns may be in another order.
        if columns.is_another_header(&cells) {
            *columns =
                Columns::read(&cells, campaign).map_err(|why| FileError::Layout { line, why })?;
            continue;
        }
        let json = columns.to_json(&cells).map(|json| campaign.apply(json, columns.has_ids()));
        return Ok(Some(FileItem { line, json, fragile_id: columns.fragile_id(&cells) }));
    }
    Ok(None)
}

fn decode(cells: Cells) -> Result<Vec<String>, Rejection> {
    let decoded: Result<_, _> = cells.into_iter().map(String::from_utf8).collect();
    decoded
        .map_err(|_| Rejection::malformed("the row is not UTF-8; save the file as \"CSV UTF-8\""))
}
