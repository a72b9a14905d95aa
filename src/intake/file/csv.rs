//! Splits CSV into cells, strictly.
//!
//! The `csv` crate never reports bad quoting. With it, one stray quote would put the following
//! rows, other people's numbers and all, into the body of a message, and we would send it.

use std::{collections::VecDeque, io, iter};

use super::{
    FileError, Row,
    columns::Columns,
    text::{Line, Text},
};
use crate::intake::{Rejection, SIZE_LIMIT, parse};

const SEPARATORS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many lines of titles and notes may stand above the header.
const PREAMBLE_LIMIT: usize = 20;
/// Also bounds how far a broken quote is followed, and so how often a line is read again.
const CELL_LIMIT: usize = 1024;

pub fn rows(text: Text) -> Result<impl Iterator<Item = Result<Row, FileError>>, FileError> {
    let mut reader = Reader { text, unread: VecDeque::new(), separator: b',' };
    let mut preamble = Vec::new();
    let columns = reader.find_header(&mut preamble)?;
    // Sorting a sheet moves its header down, and the rows above it are no title.
    let is_notification = |line: &Line| {
        let cells = Record::split(&line.bytes, reader.separator).ok();
        let json = columns.as_ref().zip(cells).and_then(|(it, cells)| it.json(&cells).ok());
        json.is_some_and(|json| parse(json.as_bytes()).is_ok())
    };
    preamble.retain(is_notification);
    let strays = preamble.into_iter().map(|line| {
        let why = "this row is above the header; move the header to the top, or remove the row";
        Ok(Row { line: line.number, bytes: 0, parsed: Err(Rejection::malformed(why)) })
    });
    Ok(strays.chain(iter::from_fn(move || {
        reader.next_row(columns.as_ref()?).map_err(FileError::from).transpose()
    })))
}

struct Reader {
    text: Text,
    unread: VecDeque<Line>,
    separator: u8,
}

impl Reader {
    fn next_line(&mut self) -> io::Result<Option<Line>> {
        self.unread.pop_front().map_or_else(|| self.text.next_line(), |line| Ok(Some(line)))
    }

    /// `None` if the file is blank.
    fn find_header(&mut self, passed: &mut Vec<Line>) -> Result<Option<Columns>, FileError> {
        while let Some(line) = self.next_line()?.filter(|_| passed.len() <= PREAMBLE_LIMIT) {
            for separator in SEPARATORS {
                let names = Record::split(&line.bytes, separator);
                if let Some(names) = names.ok().filter(|names| Columns::is_header(names)) {
                    self.separator = separator;
                    let layout = |why| FileError::Layout { line: line.number, why };
                    return Columns::read(&names).map(Some).map_err(layout);
                }
            }
            let is_filler = |byte: &u8| byte.is_ascii_whitespace() || SEPARATORS.contains(byte);
            passed.extend((!line.bytes.iter().all(is_filler)).then_some(line));
        }
        let why = "this is neither JSON nor CSV with a header that names `id` and `to`; start with a line such as id,to,body";
        let layout = |line: &Line| FileError::Layout { line: line.number, why: why.into() };
        passed.first().map_or(Ok(None), |line| Err(layout(line)))
    }

    fn next_row(&mut self, columns: &Columns) -> io::Result<Option<Row>> {
        while let Some(first) = self.next_line()? {
            let json = match self.cells(&first)? {
                Ok(cells) if cells.iter().all(|cell| cell.trim().is_empty()) => continue,
                // Two exports joined together. The second header is no notification.
                Ok(cells) if columns.is_repeated_in(&cells) => continue,
                cells => cells.and_then(|cells| columns.json(&cells)),
            };
            let bytes = json.as_ref().map_or(0, String::len);
            let parsed = json.and_then(|json| parse(json.as_bytes()));
            return Ok(Some(Row { line: first.number, bytes, parsed }));
        }
        Ok(None)
    }

    /// If the quoting is broken, only `first` is lost: the lines after it are read again.
    fn cells(&mut self, first: &Line) -> io::Result<Result<Vec<String>, Rejection>> {
        let (mut record, mut followers) = (Record::default(), Vec::new());
        let mut split = record.push_line(&first.bytes, self.separator);
        while split.is_ok() && record.place == Place::Quoted {
            let Some(line) = self.next_line()? else { break };
            split = record.push_line(&line.bytes, self.separator);
            followers.push(line);
        }
        if split.is_err() || record.place == Place::Quoted {
            followers.into_iter().rev().for_each(|line| self.unread.push_front(line));
        }
        Ok(split.and_then(|()| record.into_cells()))
    }
}

#[derive(Default)]
struct Record {
    cells: Vec<Vec<u8>>,
    cell: Vec<u8>,
    place: Place,
    length: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Place {
    #[default]
    Start,
    Bare,
    Quoted,
    /// Just after a quote, which either closes the cell or is the first of two.
    AfterQuote,
    Closed,
}

impl Record {
    fn split(line: &[u8], separator: u8) -> Result<Vec<String>, Rejection> {
        let mut record = Self::default();
        record.push_line(line, separator)?;
        record.into_cells()
    }

    fn push_line(&mut self, line: &[u8], separator: u8) -> Result<(), Rejection> {
        self.length += line.len() + 1;
        if self.length > SIZE_LIMIT {
            return Err(if self.place == Place::Quoted {
                broken_quote()
            } else {
                Rejection::too_large()
            });
        }
        if self.place == Place::Quoted {
            self.cell.push(b'\n');
        }
        for &byte in line {
            self.place = match (self.place, byte) {
                (Place::Quoted, b'"') => Place::AfterQuote,
                (Place::Quoted, _) | (Place::AfterQuote, b'"') => self.take(byte, Place::Quoted),
                _ if byte == separator && self.cells.len() >= CELL_LIMIT => {
                    return Err(Rejection::malformed(format!(
                        "the row has over {CELL_LIMIT} cells"
                    )));
                }
                _ if byte == separator => {
                    self.end_cell();
                    Place::Start
                }
                (Place::Start, b' ') => Place::Start,
                (Place::Start, b'"') => Place::Quoted,
                (Place::Start | Place::Bare, _) => self.take(byte, Place::Bare),
                (Place::AfterQuote | Place::Closed, b' ') => Place::Closed,
                (Place::AfterQuote | Place::Closed, _) => return Err(broken_quote()),
            };
        }
        Ok(())
    }

    fn take(&mut self, byte: u8, next: Place) -> Place {
        self.cell.push(byte);
        next
    }

    /// Padding around a bare cell is layout. Quotes keep it.
    fn end_cell(&mut self) {
        if self.place == Place::Bare {
            self.cell.truncate(self.cell.trim_ascii_end().len());
        }
        self.cells.push(std::mem::take(&mut self.cell));
    }

    fn into_cells(mut self) -> Result<Vec<String>, Rejection> {
        if self.place == Place::Quoted {
            return Err(broken_quote());
        }
        self.end_cell();
        let not_text =
            |_| Rejection::malformed("the row is not UTF-8; save the file as \"CSV UTF-8\"");
        self.cells.into_iter().map(|cell| String::from_utf8(cell).map_err(not_text)).collect()
    }
}

fn broken_quote() -> Rejection {
    Rejection::malformed(
        "a quoted cell is not closed properly; close it, and write a quote inside it as \"\"",
    )
}
