//! Reads notifications out of CSV.

use std::{io, iter};

use super::{
    FileError, Row,
    columns::Columns,
    table::Table,
    text::{Line, Text},
};
use crate::intake::{Rejection, parse};

pub fn rows(text: Text) -> Result<impl Iterator<Item = Result<Row, FileError>>, FileError> {
    let mut table = Table::new(text);
    let columns = match (table.find_header(Columns::is_header)?, table.preamble.first()) {
        (Some((line, names)), _) => {
            Some(Columns::read(&names).map_err(|why| FileError::Layout { line, why })?)
        }
        (None, None) => None,
        (None, Some(first)) => {
            let why = "this is neither JSON nor CSV with a header that names `id` and `to`; start with a line such as id,to,body";
            return Err(FileError::Layout { line: first.number, why: why.into() });
        }
    };
    // Sorting a sheet moves its header down, and the rows above it are no title.
    let is_notification = |line: &&Line| {
        let json =
            columns.as_ref().zip(table.split(line)).and_then(|(it, cells)| it.json(&cells).ok());
        json.is_some_and(|json| parse(json.as_bytes()).is_ok())
    };
    let strays = table.preamble.iter().filter(is_notification).map(|line| {
        let why = "this row is above the header; move the header to the top, or remove the row";
        Ok(Row { line: line.number, bytes: 0, parsed: Err(Rejection::malformed(why)) })
    });
    let strays: Vec<_> = strays.collect();
    Ok(strays.into_iter().chain(iter::from_fn(move || {
        next_row(&mut table, columns.as_ref()?).map_err(FileError::from).transpose()
    })))
}

fn next_row(table: &mut Table, columns: &Columns) -> io::Result<Option<Row>> {
    let not_text = |_| Rejection::malformed("the row is not UTF-8; save the file as \"CSV UTF-8\"");
    while let Some((line, cells)) = table.next_row()? {
        let cells = cells.and_then(|cells| {
            cells
                .into_iter()
                .map(|cell| String::from_utf8(cell).map_err(not_text))
                .collect::<Result<Vec<_>, _>>()
        });
        let json = match cells {
            // Two exports joined together. The second header is no notification.
            Ok(cells) if columns.is_repeated_in(&cells) => continue,
            cells => cells.and_then(|cells| columns.json(&cells)),
        };
        let bytes = json.as_ref().map_or(0, |json| crate::formats::json::weight(json.as_bytes()));
        return Ok(Some(Row { line, bytes, parsed: json.and_then(|json| parse(json.as_bytes())) }));
    }
    Ok(None)
}
