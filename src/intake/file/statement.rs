//! Reads a vendor's statement: its export of the messages that it handled. Only five cells of each
//! row are read, and the others are ignored.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    iter,
};

use serde_json::value::RawValue;

use super::{
    format::{self, FileHints, Format},
    item::FileError,
    json, postfix_log,
    spreadsheet::normalize_name,
    table::{CsvReader, decode_lossy},
    text::TextReader,
};
pub use super::{
    statement_columns::{COLUMNS, ColumnNames},
    statement_row::{ExportLine, StatementCells},
};
use crate::formats::json::{VALUE_LIMIT, check_limits};

pub type ExportLines = Box<dyn Iterator<Item = Result<ExportLine, FileError>>>;

/// The rows of an open statement.
pub struct Statement {
    pub lines: ExportLines,
    /// A log may have gaps, and holds other people's mail too.
    pub is_log: bool,
}

/// `may_be_log` is true for a vendor that is a mail server.
pub fn open(
    input: impl Read + 'static,
    names: ColumnNames,
    may_be_log: bool,
) -> Result<Statement, FileError> {
    let is_log = |head: &[u8]| may_be_log && postfix_log::is_log(head, names.shown(2));
    let (text, format, is_log) = format::open_and_inspect(input, FileHints::default(), is_log)?;
    let lines: ExportLines = match format {
        _ if is_log => {
            let mut log = postfix_log::LogReader::new(text);
            Box::new(iter::from_fn(move || log.next_row().map_err(FileError::from).transpose()))
        }
        Format::Csv => read_csv(text, names)?,
        format => {
            let to_line = move |(number, json): json::JsonItem| ExportLine {
                number,
                cells: read_json_row(&json, &names),
            };
            Box::new(json::items(text, &format).map(move |item| item.map(&to_line)))
        }
    };
    Ok(Statement { lines, is_log })
}

fn read_csv(text: TextReader, wanted: ColumnNames) -> Result<ExportLines, FileError> {
    let mut reader = CsvReader::new(text);
    let mut header = Header::find(&mut reader, wanted)?;
    // Sorting a spreadsheet can move its header down, so the lines above it may be rows too.
    let mut above = Vec::new();
    for line in &reader.preamble {
        if let Some(cells) = reader.split_line(line)
            && cells.len() == header.width
            && let Ok(cells) = header.read_row(&cells)
            && cells.status.is_some()
            && (cells.recipient.is_some()
                || cells.reference.as_ref().is_some_and(|key| key.parse::<uuid::Uuid>().is_ok()))
        {
            above.push(Ok(ExportLine { number: line.number, cells: Ok(cells) }));
        }
    }
    let below = iter::from_fn(move || {
        next_csv_row(&mut reader, &mut header).map_err(FileError::from).transpose()
    });
    Ok(Box::new(above.into_iter().chain(below)))
}

fn next_csv_row(reader: &mut CsvReader, header: &mut Header) -> io::Result<Option<ExportLine>> {
    while let Some((number, cells)) = reader.next_row()? {
        let cells = match cells.map(decode_lossy) {
            Ok(cells) => match header.repeated_in(&cells) {
                Some(second) => {
                    *header = second;
                    continue;
                }
                None => header.read_row(&cells),
            },
            Err(rejection) => Err(rejection.to_string()),
        };
        return Ok(Some(ExportLine { number, cells }));
    }
    Ok(None)
}

struct Header {
    wanted: ColumnNames,
    width: usize,
    /// Where each of [`COLUMNS`] is: a cell, and the name within it if that cell holds JSON.
    places: [Option<(usize, Option<String>)>; 5],
    /// The status column's name, as the file spells it.
    status_name: String,
}

impl Header {
    /// `None` unless the names include the status, the key or the message ID, and every required
    /// column.
    fn of(names: &[String], wanted: &ColumnNames) -> Option<Self> {
        let place = |name: &String| match indexes_of(name, names).first() {
            Some(&index) => Some((index, None)),
            None => {
                let (outer, inner) = name.split_once('.')?;
                Some((*indexes_of(outer, names).first()?, Some(inner.to_owned())))
            }
        };
        // A whole column is preferred to a member of one that might not be JSON.
        let places = wanted
            .names
            .each_ref()
            .map(|names| names.iter().filter_map(place).min_by_key(|(_, member)| member.is_some()));
        let [reference, message_id, Some((status, _)), ..] = &places else { return None };
        let has_required = places
            .iter()
            .zip(wanted.is_required)
            .all(|(place, required)| place.is_some() || !required);
        if (reference.is_none() && message_id.is_none()) || !has_required {
            return None;
        }
        Some(Self {
            wanted: wanted.clone(),
            width: names.len(),
            status_name: names[*status].trim().into(),
            places,
        })
    }

    fn find(reader: &mut CsvReader, wanted: ColumnNames) -> Result<Self, FileError> {
        let found = reader.find_header(|names| Self::of(names, &wanted).is_some())?;
        let Some((line, names, header)) = found.and_then(|(line, names)| {
            Self::of(&names, &wanted).map(|header| (line, names, header))
        }) else {
            let Some(first) = reader.preamble.first() else {
                return Err(FileError::Layout {
                    line: 1,
                    why: "it is empty, with no header".into(),
                });
            };
            let [reference, message_id, status] = [0, 1, 2].map(|index| wanted.shown(index));
            let conjunction =
                if wanted.is_required[0] || wanted.is_required[1] { "and" } else { "or" };
            let others: String = [3, 4]
                .into_iter()
                .filter(|&index| wanted.is_required[index])
                .map(|index| format!(" and `{}`", wanted.shown(index)))
                .collect();
            let why = format!(
                "no header has the column `{status}`, with `{reference}` {conjunction} `{message_id}`{others}; name the export's own, as with --column \"reference=Client Ref\""
            );
            return Err(FileError::Layout { line: first.number, why });
        };
        let mut used = header.places[..3].iter().flatten().map(|(index, _)| &names[*index]);
        if let Some(repeated) = used.find(|name| indexes_of(name, &names).len() > 1) {
            let why = format!("two columns are named `{}`; keep one", repeated.trim());
            return Err(FileError::Layout { line, why });
        }
        Ok(header)
    }

    /// A file that joins two exports has a second header, whose columns may be in another order.
    fn repeated_in(&self, cells: &[String]) -> Option<Self> {
        let has_name = cells.iter().any(|cell| cell.trim().eq_ignore_ascii_case(&self.status_name));
        if has_name { Self::of(cells, &self.wanted) } else { None }
    }

    fn read_row(&self, cells: &[String]) -> Result<StatementCells, String> {
        if cells.iter().skip(self.width).any(|cell| !cell.trim().is_empty()) {
            let why =
                "it has more cells than the header; if one holds the separator, put it in quotes";
            return Err(why.into());
        }
        let read = |place: &Option<(usize, Option<String>)>| match place.as_ref()? {
            (index, None) => cells.get(*index).cloned(),
            (index, Some(member)) => {
                member_text(&parse_members(cells.get(*index)?.as_bytes()).ok()?, member)
            }
        };
        Ok(self.wanted.read_cells(self.places.each_ref().map(read)))
    }
}

/// The indexes of the columns that are named `wanted`.
fn indexes_of(wanted: &str, names: &[String]) -> Vec<usize> {
    let wanted = normalize_name(wanted.trim());
    (0..names.len()).filter(|&index| normalize_name(names[index].trim()) == wanted).collect()
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

fn parse_members(json: &[u8]) -> Result<Members<'_>, String> {
    check_limits(json, VALUE_LIMIT).map_err(|why| format!("a row {why}"))?;
    serde_json::from_slice(json).map_err(|_| "it is not a whole JSON object".into())
}

fn read_json_row(json: &[u8], wanted: &ColumnNames) -> Result<StatementCells, String> {
    let members = parse_members(json)?;
    let read = |names: &Vec<String>| names.iter().find_map(|name| member_text(&members, name));
    Ok(wanted.read_cells(wanted.names.each_ref().map(read)))
}

/// A name with dots, such as `metadata.didsend`, reaches into a nested object.
fn member_text(members: &Members, name: &str) -> Option<String> {
    let find = |name: &str| {
        let name = normalize_name(name);
        members.iter().find(|(key, _)| normalize_name(key) == name).map(|(_, value)| value.get())
    };
    match find(name) {
        // A number stays as it was written, however long it is.
        Some(raw) if raw.starts_with(|c: char| c.is_ascii_digit()) => Some(raw.into()),
        // Some vendors put a single value in a list.
        Some(raw) if raw.starts_with('[') => {
            serde_json::from_str::<[String; 1]>(raw).ok().map(|[only]| only)
        }
        Some(raw) => serde_json::from_str(raw).ok(),
        None => {
            let (outer, inner) = name.split_once('.')?;
            member_text(&serde_json::from_str(find(outer)?).ok()?, inner)
        }
    }
}
