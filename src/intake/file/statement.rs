//! Reads a vendor's statement: its export of the messages that it handled. Only three cells of each
//! row are read, and the others are ignored.

use std::{
    collections::BTreeMap,
    io::{self, Read},
    iter,
};

use serde_json::value::RawValue;

pub use super::statement_row::{ExportLine, StatementCells};
use super::{
    format::{self, Format},
    item::FileError,
    json, postfix_log,
    spreadsheet::{is_rounded_number, normalize_name, strip_text_formula},
    table::{CsvReader, decode_lossy},
    text::TextReader,
};
use crate::{
    formats::json::{VALUE_LIMIT, check_limits},
    providers::storable_text,
};

const TEXT_LIMIT: usize = 255;

/// The export's names for three columns: our idempotency key, the vendor's message ID, and the
/// status.
pub type ColumnNames = [String; 3];

pub type ExportLines = Box<dyn Iterator<Item = Result<ExportLine, FileError>>>;

/// The rows of an open statement.
pub struct Statement {
    pub lines: ExportLines,
    /// A log may have gaps, and holds other people's mail too.
    pub is_log: bool,
}

/// `required` says which of the names the operator gave. A CSV's header must have those columns.
/// `may_be_log` is true for a vendor that is a mail server.
pub fn open(
    input: impl Read + 'static,
    names: ColumnNames,
    required: [bool; 3],
    may_be_log: bool,
) -> Result<Statement, FileError> {
    let (text, format, is_log) = format::open_and_inspect(input, None, |head| {
        may_be_log && postfix_log::is_log(head, &names[2])
    })?;
    let lines: ExportLines = match format {
        _ if is_log => {
            let mut log = postfix_log::LogReader::new(text);
            Box::new(iter::from_fn(move || log.next_row().map_err(FileError::from).transpose()))
        }
        Format::Csv => read_csv(text, &names, required)?,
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

fn read_csv(
    text: TextReader,
    names: &ColumnNames,
    required: [bool; 3],
) -> Result<ExportLines, FileError> {
    let mut reader = CsvReader::new(text);
    let header = Header::find(&mut reader, names, required)?;
    // Sorting a spreadsheet can move its header down, so the lines above it may be rows too.
    let mut above = Vec::new();
    for line in &reader.preamble {
        if let Some(cells) = reader.split_line(line)
            && cells.len() == header.names.len()
            && let Ok(cells) = header.read_row(&cells)
            && cells.status.is_some()
            && cells.reference.as_ref().is_some_and(|key| key.parse::<uuid::Uuid>().is_ok())
        {
            above.push(Ok(ExportLine { number: line.number, cells: Ok(cells) }));
        }
    }
    let below = iter::from_fn(move || {
        next_csv_row(&mut reader, &header).map_err(FileError::from).transpose()
    });
    Ok(Box::new(above.into_iter().chain(below)))
}

fn next_csv_row(reader: &mut CsvReader, header: &Header) -> io::Result<Option<ExportLine>> {
    while let Some((number, cells)) = reader.next_row()? {
        let cells = match cells.map(decode_lossy) {
            // A file that joins two exports has the header twice.
            Ok(cells) if header.is_repeated_in(&cells) => continue,
            Ok(cells) => header.read_row(&cells),
            Err(rejection) => Err(rejection.to_string()),
        };
        return Ok(Some(ExportLine { number, cells }));
    }
    Ok(None)
}

struct Header {
    /// The name of every column.
    names: Vec<String>,
    /// The index of each of the three columns that are read, in the order of [`ColumnNames`].
    indexes: [Option<usize>; 3],
}

impl Header {
    /// Reads up to the first line that names the status, the key or the message ID, and every
    /// required column.
    fn find(
        reader: &mut CsvReader,
        wanted: &ColumnNames,
        required: [bool; 3],
    ) -> Result<Self, FileError> {
        let is_header = |names: &[String]| {
            let found = wanted.each_ref().map(|name| !indexes_of(name, names).is_empty());
            let [has_reference, has_message_id, has_status] = found;
            let has_required =
                found.iter().zip(required).all(|(found, required)| *found || !required);
            (has_reference || has_message_id) && has_status && has_required
        };
        let Some((line, names)) = reader.find_header(is_header)? else {
            let Some(first) = reader.preamble.first() else {
                return Err(FileError::Layout {
                    line: 1,
                    why: "it is empty, with no header".into(),
                });
            };
            let [reference, message_id, status] = wanted;
            let conjunction = if required[0] || required[1] { "and" } else { "or" };
            let why = format!(
                "no header has the column `{status}`, with `{reference}` {conjunction} `{message_id}`; name the export's own, as with --column \"reference=Client Ref\""
            );
            return Err(FileError::Layout { line: first.number, why });
        };
        if let Some(repeated) = wanted.iter().find(|name| indexes_of(name, &names).len() > 1) {
            let why = format!("two columns are named `{repeated}`; keep one");
            return Err(FileError::Layout { line, why });
        }
        let indexes = wanted.each_ref().map(|name| indexes_of(name, &names).first().copied());
        Ok(Self { names, indexes })
    }

    /// Whether a row's status cell holds the name of the status column.
    fn is_repeated_in(&self, cells: &[String]) -> bool {
        let [_, _, status] = self.indexes;
        status.is_some_and(|index| cells.get(index) == self.names.get(index))
    }

    fn read_row(&self, cells: &[String]) -> Result<StatementCells, String> {
        if cells.iter().skip(self.names.len()).any(|cell| !cell.trim().is_empty()) {
            let why =
                "it has more cells than the header; if one holds the separator, put it in quotes";
            return Err(why.into());
        }
        Ok(StatementCells::new(self.indexes.map(|index| cells.get(index?).cloned())))
    }
}

/// The indexes of the columns that are named `wanted`.
fn indexes_of(wanted: &str, names: &[String]) -> Vec<usize> {
    let wanted = normalize_name(wanted);
    (0..names.len()).filter(|&index| normalize_name(names[index].trim()) == wanted).collect()
}

type Members<'a> = BTreeMap<String, &'a RawValue>;

fn read_json_row(json: &[u8], names: &ColumnNames) -> Result<StatementCells, String> {
    check_limits(json, VALUE_LIMIT).map_err(|why| format!("a row {why}"))?;
    let members: Members =
        serde_json::from_slice(json).map_err(|_| "it is not a whole JSON object")?;
    Ok(StatementCells::new(names.each_ref().map(|name| member_text(&members, name))))
}

/// A name with dots, such as `metadata.didsend`, reaches into a nested object.
fn member_text(members: &Members, name: &str) -> Option<String> {
    let find = |name: &str| {
        let (_, value) =
            members.iter().find(|(key, _)| normalize_name(key) == normalize_name(name))?;
        Some(value.get())
    };
    match find(name) {
        // A number stays as it was written, however long it is.
        Some(raw) if raw.starts_with(|c: char| c.is_ascii_digit()) => Some(raw.into()),
        Some(raw) => serde_json::from_str(raw).ok(),
        None => {
            let (outer, inner) = name.split_once('.')?;
            member_text(&serde_json::from_str(find(outer)?).ok()?, inner)
        }
    }
}

impl StatementCells {
    fn new(cells: [Option<String>; 3]) -> Self {
        // A leading apostrophe tells a spreadsheet that the cell is text.
        let clean = |cell: String| {
            storable_text(strip_text_formula(&cell).trim_start_matches('\''), TEXT_LIMIT)
        };
        let [reference, message_id, status] =
            cells.map(|cell| cell.map(clean).filter(|text| !text.is_empty()));
        // An ID that a spreadsheet has rounded is dropped. It would look like a second message.
        Self {
            reference,
            message_id: message_id.filter(|id| !is_rounded_number(id)),
            status,
            ..Self::default()
        }
    }
}
